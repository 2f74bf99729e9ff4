"""Ways to run the service: in the test's own process, or as a user does."""

import re
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import httpx

from pennant.service.config.loading import ConfigSource
from pennant.service.journal.journal import Journal
from pennant.service.live.exchange import Exchange
from pennant.service.replay.source import Replay
from pennant.service.serve import Service
from pennant.strategy.times import SECOND, from_datetime
from tests import warm_start
from tests.service.backtests.markets import run_backtest
from tests.virtual_time import PATIENCE, alongside, is_virtual, wait_for

ALONE = ("strategies.trend.enabled=false", "strategies.dip.enabled=false")
# A rule that is cheap to fit and buys whenever it is flat.
EAGER = (
    "model.recipe=volatility",
    "model.min_history=1h",
    "guard.enabled=false",
    "rule.up_multiple=0",
    "rule.drop_multiple=100",
    "compute.workers=1",
    "default_strategy=threshold",
    *ALONE,
)


def of_threshold(*assignments):
    """The assignments, with those of a strategy's own settings for threshold alone."""
    own = r"(data|model|portfolio|rule|exit|sizing|spo|guard|cooldown|brake|filter|gates)\b"
    return tuple(
        f"strategies.threshold.{one}" if re.match(own, one) else one for one in assignments
    )


def as_options(assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


def backtest(store, assignments, start, end):
    config = ConfigSource(assignments=tuple(assignments)).load()
    return run_backtest(
        store, config.symbols, config.settings_of("threshold"), config.compute, start, end
    )


def signals_of(trades):
    """A backtest's trades as the events that they should be."""
    return [
        row
        for trade in trades
        for row in (
            ("buy", trade.signal_time, trade.weights, None),
            ("sell", trade.sell_signal_time, trade.weights, trade.reason),
        )
    ]


def signals_in(events):
    return [(e.action, e.time, e.weights, e.reason if e.action == "sell" else None) for e in events]


class Running:
    """The service without its API. `replay` is (start, end, speed); without it, it is live."""

    def __init__(self, store, assignments, replay=None, fresh=False, lead="threshold"):
        origin = ConfigSource(assignments=tuple(assignments))
        config = origin.load()
        if replay:
            source = Replay(store, config, *replay)
            self.journal = source.open_journal(config, fresh)
        else:
            assert config.feed.rest_url.startswith("http://127.0.0.1")
            source = Exchange(store, config)
            self.journal = Journal(store.root / "journals" / "live.sqlite")
        self.service = Service(source, store, self.journal, origin, config)
        self.snapshots, self.first_signals = (
            self.service.snapshots,
            self.service.snapshots.signals(lead),
        )
        self._error, self._lead = None, lead

    def __enter__(self):
        async def run():
            try:
                await self.service.run()
            except Exception as error:
                self._error = error

        self._running = ExitStack()
        self._running.enter_context(alongside(run()))
        return self

    def __exit__(self, kind, *_):
        self._running.close()
        self.journal.close()
        if self._error and not kind:
            raise self._error

    def wait(self, condition, strategy=None):
        """The first signals that meet the condition."""

        def met():
            if self._error:
                raise self._error
            signals = self.snapshots.signals(strategy or self._lead)
            return signals if condition(signals) else None

        try:
            return wait_for(met)
        except AssertionError as error:
            error.add_note(self.snapshots.signals(strategy or self._lead).model_dump_json(indent=1))
            raise

    def finish(self):
        self.wait(lambda signals: signals.status == "finished")
        return self.events()

    def events(self, strategy=None):
        return self.snapshots.events(0, 10**6, strategy or self._lead)

    def reach(self, time):
        """Wait until the live feed has delivered the trades before `time`."""
        return self.wait(
            lambda s: (
                s.feed_lag_seconds is not None
                and from_datetime(s.as_of) - s.feed_lag_seconds * SECOND >= time
            )
        )

    def decided(self, strategy="threshold"):
        with closing(sqlite3.connect(self.journal.path)) as db:
            query = "SELECT max(time) FROM decisions WHERE strategy = ?"
            return db.execute(query, (strategy,)).fetchone()[0]

    def causes(self):
        return [span.cause for span in self.journal.spans()]


class Command:
    """`pennant ...` in a process of its own, on a free port.

    A `warm` one skips the imports, and so do its first `warm_workers` workers.
    """

    def __init__(self, log: Path, *words, warm=False, warm_workers=0, **options):
        assert not is_virtual(), "another process needs the real_clock fixture"
        self._log = log
        program = Path(sys.executable).with_name("pennant")
        words = [*map(str, words), "--port", "0"]
        with log.open("w") as file:
            if warm:
                self.process = warm_start.command(words, file, warm_workers)
            else:
                self.process = subprocess.Popen(
                    [program, *words], stdout=file, stderr=file, **options
                )
        self.client = httpx.Client(timeout=60, trust_env=False, verify=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.client.close()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def url(self):
        def logged():
            found = re.search(r"http://127\.0\.0\.1:\d+", self.log)
            assert found or self.process.poll() is None, self.log
            return found

        self._url = getattr(self, "_url", None) or wait_for(logged)[0]
        return self._url

    def get(self, path, **query):
        return self.client.get(self.url + path, params=query)

    def wait(self, condition, seconds=PATIENCE, **asked):
        def met():
            time.sleep(0.05)
            return signals if condition(signals := self.get("/signals", **asked).json()) else None

        return wait_for(met, seconds)

    def events(self, strategy="threshold"):
        events, path = [], "/signals/history"
        while page := self.get(path, after=len(events), strategy=strategy).json()["events"]:
            events += page
        return events
