"""`pennant follow` on virtual time, between a scripted service and a stand-in exchange.

ccxt signs and reads every request as usual. Only the sockets are replaced by calls.
"""

import argparse
import asyncio
import json
import sqlite3
import time
from collections import defaultdict
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, wraps
from inspect import signature
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import urlsplit

import pytest

from pennant.service.schemas import market_kind
from pennant.strategy.times import from_datetime
from tests import virtual_time
from tests.following.binance import Binance
from tests.following.follower import START
from tests.following.kraken import Kraken
from tests.following.replies import Service
from tests.standin.http import Reply
from tests.standin.quick_ccxt import names_to_alias

ccxt = pytest.importorskip("ccxt.async_support")
from pennant.follower import command, session  # noqa: E402
from pennant.follower.status import Tracker  # noqa: E402
from pennant.service.config.loading import ConfigSource  # noqa: E402

LATENCY, TIMEOUT = 0.05, 10
_process = ContextVar("process", default=None)


class World:
    def __init__(self, service, venue):
        self.service, self.venue, self.spot = service, venue, venue.spot
        self.alerts, self.lag, self._turns = [], 0, count()
        self.task, self._tasks = None, set()
        self._config = _config(venue.market)
        service.market = market_kind("live", self._config.feed.perpetual)

    @property
    def now(self):
        return datetime.fromtimestamp(self.venue.now(), UTC)

    async def start(self, *words, budget=1000, trade=True, seconds=20):
        """Start the follower with these further words, and let it run for a while."""
        parser = argparse.ArgumentParser()
        command.add_arguments(parser)
        own = ["--budget", str(budget), "--exchange", self.venue.name, *["--trade"] * trade]
        urls = ["--pennant", self.service.url, "--exchange-url", self.venue.api]
        args = parser.parse_args(
            [*own, *urls, *words], argparse.Namespace(data=Path("pennant-data"))
        )
        keys = {"EXCHANGE_KEY": self.venue.key, "EXCHANGE_SECRET": self.venue.secret}
        with patch.dict("os.environ", keys):
            options = command._options(args, self._config)
        self._stop = asyncio.Event()

        async def process():
            _process.set(self)
            await session.follow(options, self._stop)

        self.task = asyncio.create_task(process())
        await self.wait(seconds)

    async def wait(self, seconds):
        """Let time pass. It raises whatever has ended the follower."""
        await asyncio.sleep(seconds)
        if self.task and self.task.done():
            task, self.task = self.task, None
            task.result()

    async def idle(self, seconds):
        """Wait for a long timer to run out. Until near the end, rounds are half a minute apart."""
        status = self._tracker.status
        usual, status.every = status.every, 30
        await self.wait(seconds - 35)
        status.every = usual
        await self.wait(35)

    async def stop(self):
        self._stop.set()
        task, self.task = self.task, None
        await task

    async def kill(self):
        """As by SIGKILL: a request that is on its way still arrives."""
        tasks, self.task = [self.task, *self._tasks], None
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def held(self, symbol):
        return float(self.spot.total[symbol[:-4]])

    def move(self, symbol, price):
        self.spot.prices[symbol] = Decimal(str(price))

    def placed(self, side=None):
        mine = (order for order in self.spot.orders if order.id.startswith("pennant"))
        return [order for order in mine if side in (None, order.side)]

    def told(self, words):
        return sum(alert.count(words) for alert in self.alerts)

    def new_tracker(self, *terms):
        self._tracker = Tracker(*terms)
        return self._tracker

    def new_task(self, loop, work, **options):
        task = asyncio.Task(work, loop=loop, **options)
        if _process.get():
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return task

    async def fetch(self, api, url, method="GET", headers=None, body=None):
        assert url.startswith(self.venue.url), url
        parts, answers = urlsplit(url), []
        request = method, parts.path, parts.query + (body or ""), headers

        def arrive():
            answer = self.venue.answer(*request)
            # A time-out inside the exchange is answered only once its own ten seconds are up.
            if self.venue.pair_in(*request[1:3]) not in self.venue.failing:
                answers.append(answer)

        there = LATENCY + self.lag + next(self._turns) * 1e-7
        asyncio.get_running_loop().call_later(there, arrive)
        await asyncio.sleep(waited := there + LATENCY if there < TIMEOUT else TIMEOUT)
        if not answers or there >= TIMEOUT:
            await asyncio.sleep(TIMEOUT - waited)
            raise ccxt.RequestTimeout(url)
        ((status, text, replied),) = answers
        parsed = json.loads(text) if text[0] in "[{" else None
        replied = {name: str(value) for name, value in replied.items()}
        api.handle_errors(status, "", url, method, replied, text, parsed, headers, body)
        return parsed


@cache
def _config(market):
    config = ConfigSource().load()
    return config.model_copy(update={"feed": config.feed.model_copy(update={"market": market})})


class _Chat:
    """A target that takes every alert at once."""

    name = "alert 1"

    def __init__(self, alerts):
        self._alerts = alerts

    def first_message(self, title, text):
        return text

    async def send(self, title, text, seconds):
        self._alerts.append(text.replace("‗", "_"))


def _connect(*arguments, connect=sqlite3.connect, **options):
    """A kill here loses no write, so none has to wait for the disk."""
    file = connect(*arguments, **options)
    with suppress(sqlite3.OperationalError):  # It is locked.
        file.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
    return file


def run(story, kind, prices, **held):
    """Run `story(world)`, and give the world as it then is."""
    service, venue = Service(), kind(kind.account(prices, **held))
    with service.socket, venue.socket:  # They are called, so neither needs its thread.
        world = World(service, venue)

        async def fetch(api, *request):
            return await world.fetch(api, *request)

        def client(base_url, **_):
            def get(target):
                assert base_url == service.url
                path, _, query = target.partition("?")
                status, body, _ = service.answer("GET", path, query, defaultdict(str))
                return Reply(status, body.encode())

            return SimpleNamespace(get=get, close=lambda: None)

        async def whole():
            asyncio.get_running_loop().set_task_factory(world.new_task)
            try:
                await story(world)
            finally:
                if world.task:
                    await world.kill()

        with (
            patch("httpx.Client", client),
            patch("sqlite3.connect", _connect),
            patch.object(ccxt.Exchange, "fetch", fetch),
            patch.object(ccxt.Exchange, "__dir__", names_to_alias),
            patch.object(session, "Tracker", world.new_tracker),
            patch.object(session, "targets", lambda *_: [_Chat(world.alerts)]),
        ):
            virtual_time.run(whole(), from_datetime(START) + 10**9)
    return world


def on(*kinds, coins=("AAA", "BBB"), **held):
    """Make a test of `async def story(world, ...)` for each exchange. Every coin costs 100."""

    def decorate(story):
        @pytest.mark.parametrize("world", kinds or (Binance, Kraken))
        @wraps(story)
        def test(world, **more):
            prices = {f"{coin}USDT": 100 for coin in coins}
            ended = run(lambda made: story(made, **more), world, prices, **{"USDT": 5000} | held)
            assert not ended.venue.excesses

        test.__signature__ = signature(story)
        del test.__wrapped__
        return test

    return decorate


def seconds_since(moment):
    return time.time() - moment.timestamp()
