"""Stored history, delivered as if it were happening."""

import asyncio
import hashlib
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from pennant.service.config.schema import Config
from pennant.service.history import check_range, choose_symbols, load_market
from pennant.service.live.journal import Journal, discard
from pennant.service.live.source import Delivery
from pennant.service.live.ticks import Ticks, from_frames, within
from pennant.service.live.trader import Trader
from pennant.service.progress import Progress
from pennant.service.schemas import MarketKind
from pennant.service.store import Store
from pennant.strategy.forecasting.walk_forward import fit_time
from pennant.strategy.market import Market
from pennant.strategy.symbols import SIMULATED_PREFIX
from pennant.strategy.times import DAY, HOUR, MINUTE, SECOND, ceil, floor, to_datetime

HURRY = 10
_READ_SPAN = 6 * HOUR
_STEP_SECONDS = 0.05
_KEPT_JOURNALS = 20


class Replay:
    """`speed` is market time per wall time, or None for as fast as it goes.

    `for_show` hurries through the waits, and rests at each sell before a buy can replace it.
    """

    warning: str | None = None

    def __init__(
        self,
        store: Store,
        config: Config,
        start: int,
        end: int,
        speed: float | None,
        for_show: bool = False,
    ) -> None:
        self._store, self.start, self._end = store, start, end
        self._speed, self._for_show = speed, for_show
        self._wall, self._last_sell = time.monotonic(), 0
        self.end: int | None = end
        self.symbols = self._check(config)
        simulated = any(symbol.startswith(SIMULATED_PREFIX) for symbol in self.symbols)
        self.market: MarketKind = "simulated" if simulated else "replay"

    def open_journal(self, config: Config, fresh: bool = False) -> Journal:
        """One for each range, settings and data, so that a replay resumes only as itself."""
        store = self._store
        lacking = [store.missing(s, 0, self._end, t) for s in self.symbols for t in (False, True)]
        facts = self.start, self._end, self.symbols, lacking, store.side_revision()
        text = f"{facts}{config.strategy.model_dump_json()}{version('pennant-signals')}"
        digest = hashlib.sha256(text.encode()).hexdigest()[:12]
        path = store.root / "journals" / f"replay-{to_datetime(self.start):%Y%m%d}-{digest}.sqlite"
        journal = Journal(path, fresh)
        if any(span.cause == "settings" for span in journal.spans()):  # It was edited midway.
            journal.close()
            journal = Journal(path, fresh=True)
        others = sorted(path.parent.glob("replay-*.sqlite"), key=_modified, reverse=True)
        for old in others[_KEPT_JOURNALS:]:
            discard(old)
        return journal

    async def choose(self, config: Config) -> tuple[str, ...]:
        return await asyncio.to_thread(self._check, config)

    async def open(
        self, config: Config, followed: Sequence[str], trader: Trader, progress: Progress
    ) -> tuple[int, int]:
        ledger = trader.ledger
        self._followed, self._ledger, self._bar = followed, ledger, config.data.bar
        self._last_fit = fit_time(config, floor(self._end - 1, self._bar))
        self._valid_for = config.signals.valid_for
        since = floor(ledger.decided or self.start - 1, self._bar)
        return since, max(self.start, ledger.followed)

    async def fetch(self, symbols: Sequence[str], start: int, end: int, progress: Progress) -> None:
        """The store is all that there is."""

    async def candles(
        self, symbols: Sequence[str], start: int, end: int
    ) -> Mapping[str, pd.DataFrame]:
        return {
            s: await asyncio.to_thread(self._store.bars, s, MINUTE, start, end) for s in symbols
        }

    async def refilled(self, closed: int) -> bool:
        return False

    async def deliveries(self, since: int) -> AsyncGenerator[Delivery]:
        bar, until, clock = self._bar, since, max(since, self.start, self._ledger.followed)
        span, step = ceil(_READ_SPAN, bar), ceil(HOUR, bar)
        while until < self._end:
            stop = min(floor(until, span) + span, self._end)
            ticks, bars = await asyncio.to_thread(self._read, until, stop)
            while until < stop:
                if self._speed is None:
                    clock = floor(clock, step) + step
                    await asyncio.sleep(0)
                else:
                    clock += min(await self._passing(self._speed), step)
                reached = min(clock, stop)
                if reached % bar and bars.between(reached, reached + bar).candle.any():
                    reached = max(
                        until, floor(reached, bar)
                    )  # A candle is known only at its close.
                closed = bars.between(until + 1, reached + 1)
                candles = closed if closed.candle.any() else None
                yield Delivery(within(ticks, until, reached), reached, min(clock, stop), candles)
                until = stop if clock >= stop else reached

    def fit_horizon(self, closed: int) -> int:
        return min(floor(closed, DAY) + 2 * DAY - 1, self._last_fit)

    async def store_through(self, time: int) -> None:
        """It came from there."""

    async def close(self) -> None:
        """Nothing is held open."""

    async def _passing(self, speed: float) -> int:
        """Wait a moment, and return the market time that has passed since the last call."""
        if self._for_show and self._ledger.bare_sold_at > self._last_sell:
            self._last_sell = self._ledger.bare_sold_at
            await asyncio.sleep(self._valid_for / SECOND / speed)
            self._wall = time.monotonic()
        await asyncio.sleep(_STEP_SECONDS)
        # Time spent waiting for a fit is not made up for: that would skip past signals.
        passed, self._wall = min(time.monotonic() - self._wall, 0.25), time.monotonic()
        if self._for_show and not self._ledger.bare_held:
            # A buy may lie anywhere in the step, and must have most of its time left after it.
            return min(int(passed * speed * HURRY * SECOND), self._valid_for // 4)
        return int(passed * speed * SECOND)

    def _check(self, config: Config) -> tuple[str, ...]:
        symbols = choose_symbols(self._store, config.symbols)
        config.check_runnable(len(symbols))
        check_range(self._store, symbols, config, self.start, self._end)
        for symbol in symbols:  # Raises if the stored candles are too coarse for data.bar.
            self._store.bars(symbol, config.data.bar, self.start, self.start + _READ_SPAN)
        return symbols

    def _read(self, start: int, end: int) -> tuple[Ticks, Market]:
        ticks = from_frames([self._store.ticks(symbol, start, end) for symbol in self._followed])
        return ticks, load_market(
            self._store, self._followed, self._bar, start + 1, end + self._bar
        )


def _modified(path: Path) -> float:
    return path.stat().st_mtime
