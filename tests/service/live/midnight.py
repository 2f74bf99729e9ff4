"""The whole service with the portfolio, on virtual time, in a simulated market round a midnight.

Every coin has been rising, so `trend` holds the three of the universe and `dip` bids for them. The
market falls by a quarter before midnight: the bids fill, and at midnight both must sell it all.
"""

import asyncio
import random
import time
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pytest

from pennant.service.alerts.detector import AlertDetector, Reported
from pennant.service.config.loading import ConfigSource
from pennant.service.feeds import merge
from pennant.service.journal.journal import Journal
from pennant.service.live import edits, recorder, retention
from pennant.service.live import loop as live_loop
from pennant.service.live.exchange import Exchange
from pennant.service.live.state_store import StateStore
from pennant.service.live.warm_up import WarmUp
from pennant.service.serve import Service
from pennant.strategy.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, parse_time
from tests.service.live.virtual import FEED, Print, VirtualExchange
from tests.virtual_time import virtual_clock

MIDNIGHT = parse_time("2025-03-12")
MEMBERS = A, B, C = "BTCUSDT", "ETHUSDT", "SOLUSDT"
OUTSIDER = "DOGEUSDT"
"""It is ranked, but is too quiet to be chosen."""
_SMALL = "universe: {top: 3, window: 3d, min_age: 5d}"
SETTINGS = (
    *FEED,
    f"symbols={','.join([*MEMBERS, OUTSIDER])}",
    "strategies.threshold.enabled=false",
    f"strategies.trend={{{_SMALL}, rule.options.model: false}}",
    "strategies.trend.rule.options.lookbacks=[2, 3]",
    "strategies.trend.rule.options.risk_bars=10",
    f"strategies.dip={{{_SMALL}, rule.options.model: false}}",
)
PERPETUALS = ("feed.market=perpetual", "strategies.neutral.enabled=false")


class Pace(NamedTuple):
    """The seconds between the service's chores. An event is shown at once, whatever the pulse."""

    pulse: float
    heartbeat: float = 1
    recording: float = 30


CLOSE = Pace(pulse=1)
"""For a test that judges every reply, or how soon an edit shows."""
SPARSE = Pace(pulse=4)
"""For one that needs the feed's usual timing, or is about what is recorded through faults."""
CALM = Pace(pulse=4, heartbeat=2.5, recording=90)
"""For one in which minutes pass with a sound feed."""


def prints(symbol, midnight, fall, halt, every, chance, until):
    """One each hour, and then one about `every` so many seconds. The fall takes half a minute."""
    times = list(range(midnight - 40 * DAY + MINUTE, midnight - 10 * MINUTE, HOUR))
    moment = midnight - 10 * MINUTE
    while (moment := moment + chance.randint(every * 500, every * 1500) * MILLISECOND) < until:
        times.append(moment)
    times = np.array([moment for moment in times if not halt[0] <= moment < halt[1]])
    days = (times - midnight) / DAY
    prices = 100 * np.exp(0.01 * days + 0.002 * np.sin(days))
    # A fall is believed only if the coin has moved before, and there is volume to show for it.
    prices *= 1 + 0.02 * (times % (2 * HOUR) == MINUTE)
    fallen = np.clip((times - fall) / (30 * SECOND), 0, 1) if fall else 0 * times
    prices *= 1 - 0.25 * fallen
    sizes = (1e3 if symbol == OUTSIDER else 1e6) * (1 + 99 * (fallen > 0))
    rows = zip(times.tolist(), prices.round(4).tolist(), sizes.tolist(), strict=True)
    return [
        Print(symbol, n, at, price, at, [0], size=size)
        for n, (at, price, size) in enumerate(rows, 1)
    ]


def slow_to_warm_up(monkeypatch, name, seconds):
    warm_up = WarmUp.run

    async def run(self, runner, time):
        await asyncio.sleep(seconds * (runner.strategy.name == name))
        await warm_up(self, runner, time)

    monkeypatch.setattr(WarmUp, "run", run)


class Night:
    """Times are given in seconds from midnight. `replies` has `/portfolio` as it was polled."""

    def __init__(
        self, store, start=-200, fall=-110, halts=None, midnight=MIDNIGHT, pace=CLOSE, **market
    ):
        self.store, self.midnight, self.start, self.pace = store, midnight, start, pace
        self.halts = {symbol: tuple(map(self.at, span)) for symbol, span in (halts or {}).items()}
        chance, until = random.Random(market.get("seed", 0)), self.at(market.get("until", 600))
        self.trades = {
            symbol: prints(
                symbol,
                midnight,
                fall and self.at(fall),
                self.halts.get(symbol, (0, 0)),
                market.get("every", 5),
                chance,
                until,
            )
            for symbol in (*MEMBERS, OUTSIDER)
        }
        self.funding = market.get("funding")
        """By symbol, its payments. With these, the market is one of perpetuals."""
        self.replies, self.alerts, self.seen, self.watchers = [], [], {}, []
        self._reported, self._running, self._read_at = Reported(), None, None

    def at(self, seconds):
        return self.midnight + int(seconds * SECOND)

    @property
    def now(self):
        return (time.time_ns() - self.midnight) / SECOND

    @property
    def portfolio(self):
        return self.snapshots.portfolio()

    def play(self, script):
        async def whole():
            publishing = asyncio.create_task(self.exchange.publish())
            try:
                await script()
            finally:
                await self.stop()
                publishing.cancel()

        with pytest.MonkeyPatch.context() as patch:
            # Replies that differ only in their prices would be most of the cost.
            patch.setattr(live_loop, "_PULSE_SECONDS", pulse := self.pace.pulse)
            # So would deliveries with no trade in them. One with a trade waits a step at most.
            patch.setattr(merge, "_IDLE_SECONDS", self.pace.heartbeat)
            patch.setattr(merge, "_STEP_SECONDS", 0.1)
            patch.setattr(recorder, "_EVERY_SECONDS", self.pace.recording)
            patch.setattr(edits, "_POLL_SECONDS", pulse * edits._POLL_SECONDS)
            patch.setattr(retention, "_PAUSE_SECONDS", 60)  # No ticks are pruned here.
            self.exchange = VirtualExchange(patch, self.trades, self.halts, funding=self.funding)
            with virtual_clock(self.at(self.start)) as self._loop:
                asyncio.run(whole())
        assert not self.exchange.truth.violations

    def serve(self, *settings):
        market = PERPETUALS if self.funding else ()
        heartbeat = f"feed.heartbeat={self.pace.heartbeat}s"
        origin = ConfigSource(assignments=(*SETTINGS, *market, heartbeat, *settings))
        config, self._journal = origin.load(), Journal(self.journal_path)
        service = Service(Exchange(self.store, config), self.store, self._journal, origin, config)
        self.snapshots, post = service.snapshots, service.snapshots.post

        def post_and_look(snapshot):
            """A status that lasts only an instant could be polled too."""
            post(snapshot)
            self._read_at = None
            if snapshot.accounts["portfolio"].health.status != self.replies[-1].status:
                self.replies.append(self.portfolio)

        self.snapshots.post = post_and_look
        self._detector = AlertDetector(self.snapshots, self._reported, time.monotonic())
        self._running, self._read_at = asyncio.create_task(service.run()), None
        self._poll()

    @cached_property
    def journal_path(self):
        return self.store.root / "journals" / "live.sqlite"

    async def stop(self, killed=False):
        """A process that is killed makes no last entry."""
        if not (running := self._running):
            return
        with pytest.MonkeyPatch.context() as patch, suppress(asyncio.CancelledError):
            if killed:
                patch.setattr(StateStore, "commit", lambda *_, **__: None)
            running.cancel()
            await running
        self._running = None
        self._journal.close()

    def lose_journal(self):
        for path in self.journal_path.parent.glob("live.*"):
            path.unlink()
        self.seen = {}

    def skip_to(self, seconds):
        """Let a long time pass at no cost, while the service is stopped."""
        self._loop.elapsed += self.at(seconds) - time.time_ns()

    async def until(self, seconds, step=0.5):
        while self.now < seconds:
            await asyncio.sleep(step)
            self._poll()

    async def wait(self, condition, within=60, step=0.5):
        """The first reply that meets the condition."""
        deadline = self.now + within
        portfolio = self.portfolio
        while not condition(portfolio):
            assert self.now < deadline, portfolio.model_dump_json(indent=1, exclude={"positions"})
            await self.until(self.now + step / 2, step)
            portfolio = self.replies[-1]
        return portfolio

    async def invested(self, within=60):
        def whole(reply):
            return reply.status == "ok" and len(reply.orders) == len(reply.target_weights) == 3

        return await self.wait(whole, within)

    def published(self, action, strategy):
        """By coin, when a client first saw such an event of the portfolio."""
        found = {}
        for event, moment in self.seen.values():
            for coin in (
                event.weights if (event.action, event.strategy) == (action, strategy) else ()
            ):
                found.setdefault(coin, moment)
        return found

    def assert_nothing_false_is_stored(self):
        """Whatever the store says that it has all the ticks or bars of, it has."""
        truth, start, end = self.exchange.truth, self.at(-600), self.at(self.ended)
        for symbol in self.trades:
            missing = self.store.missing(symbol, start, end, ticks=True)
            stored = set(self.store.ticks(symbol, start, end)["id"])
            for trade in self.trades[symbol]:
                if start <= trade.time < end and trade.id not in stored:
                    assert any(a <= trade.time < b for a, b in missing), trade
            volumes = self.store.bars(symbol, MINUTE, start, end).set_index("time")["volume"]
            for bar in truth.bars(symbol, start, end // MINUTE * MINUTE).itertuples():
                if not self.store.missing(symbol, bar.time.value, bar.time.value + MINUTE):
                    assert volumes[bar.time] == bar.volume, (symbol, bar)

    def _poll(self):
        self.ended = self.now
        if not self._running:
            return
        if self._running.done():
            self._running.result()
        if self._read_at is not None and self.now < self._read_at + 1:
            return  # Nothing has been posted since, and the reply has hardly aged.
        self._read_at = self.now
        self.replies.append(reply := self.portfolio)
        for event in self.snapshots.events(len(self.seen), 1000, "portfolio"):
            self.seen[event.id] = event, self.now
        self.alerts += [(self.now, text) for text in self._detector.look(time.monotonic())]
        for watcher in self.watchers:
            watcher(reply)
