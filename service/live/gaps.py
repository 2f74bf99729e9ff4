"""Spans of an open position whose trades cannot be had, and the candles that stand in for them."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pennant.service.concurrency import run_all
from pennant.service.store.frames import no_bars
from pennant.strategy.data.market import Market
from pennant.strategy.data.tape import Tape
from pennant.strategy.deferred import pd
from pennant.strategy.times import MINUTE, SECOND, ceil, floor, iso
from pennant.strategy.trading.position import Position

log = logging.getLogger(__name__)

Candles = Callable[[Sequence[str], int, int], Awaitable[Mapping[str, "pd.DataFrame"]]]
"""Fetches these coins' minutes. It leaves out a coin whose request failed."""

_PATIENCE_SECONDS = 3
"""How long positions wait at a gap for its candles. Later trades are checked meanwhile."""
_RETRY_SECONDS = 5
_NO_CLOSES = Market((), 2**62, 0, {}, np.empty((0, 0), bool))


def trades_only(tape: Tape) -> Tape:
    """The tape without its closes, at which a line would be tested against an old price."""
    return Tape(_NO_CLOSES, tape.source)


def _with_candles(tape: Tape, minutes: Market) -> Tape:
    """A trailing stop must still move only at the closes of its strategy's own bars."""
    if tape.market.bar > MINUTE and not tape.market.bar % MINUTE:
        return replace(tape, shorter=lambda *_: [minutes])
    return Tape(minutes, tape.source)


@dataclass
class Gap:
    start: int
    end: int
    symbols: set[str]
    """Every coin of the positions that it touches: a candle is read for all of them or for none."""
    wait_until: float = field(default_factory=lambda: time.monotonic() + _PATIENCE_SECONDS)
    candles: Market | None = None
    mended: int = 0
    """The candles reach to here."""
    bars: dict[str, pd.DataFrame] = field(default_factory=dict)
    retry_at: float | None = None
    """When to ask again, on the monotonic clock, while some coin's candles are lacking."""

    @property
    def whole(self) -> bool:
        return self.mended >= self.end and self.retry_at is None


class Gaps:
    def __init__(self, followed: Sequence[str]) -> None:
        self._followed = followed
        self._lost: list[tuple[str, int, int]] = []
        self._gaps: list[Gap] = []
        self._news = asyncio.Event()

    def lose(self, symbol: str, start: int, end: int) -> None:
        self._lost.append((symbol, start, end))

    def claim(self, positions: Sequence[Position]) -> None:
        """Make gaps of the lost spans that touch these positions."""
        for lost in self._lost[:]:
            symbol, start, end = lost
            if touched := [p for p in positions if symbol in p.weights and p.signal_time < end]:
                self._lost.remove(lost)
                start = max(start, min(position.signal_time for position in touched))
                self._add(Gap(start, end, {coin for p in touched for coin in p.weights}))

    def forget_before(self, decided: int, needed: int) -> None:
        self._lost = [lost for lost in self._lost if lost[2] > decided]
        self._gaps = [gap for gap in self._gaps if ceil(gap.end, MINUTE) > needed]

    def passable(self, until: int) -> int:
        """How far towards `until` positions may go now."""
        now = time.monotonic()
        return min([until, *(gap.start for gap in self._gaps if now < gap.wait_until)])

    def awaits_candles(self, symbols: Sequence[str], before: int) -> bool:
        """Whether a gap of one of these coins that began before this time still lacks candles."""
        lacking = (gap for gap in self._gaps if gap.start < before and not gap.whole)
        return any(not gap.symbols.isdisjoint(symbols) for gap in lacking)

    def stretches(self, tape: Tape, until: int) -> Iterator[tuple[Tape, int]]:
        """The tapes to follow, in turn, and how far each."""
        for gap in self._gaps:
            yield tape, min(gap.start, until)
            if gap.candles:
                yield _with_candles(tape, gap.candles), min(gap.mended, floor(until, MINUTE))
            yield trades_only(tape), min(gap.end, until)
        yield tape, until

    async def mend(
        self, candles: Candles, now: Callable[[], int], mended: Callable[[Gap], None]
    ) -> None:
        """Fetch each gap's candles, for ever. Those of its last minute come once that has ended."""

        async def try_one(gap: Gap) -> None:
            if await self._fetch(gap, candles, now()):
                mended(gap)

        while True:
            self._news.clear()
            await run_all(try_one(gap) for gap in self._gaps if not gap.whole)
            if all(gap.whole for gap in self._gaps):
                await self._news.wait()
            elif not self._news.is_set():
                await asyncio.sleep(0.25)

    async def _fetch(self, gap: Gap, candles: Candles, now: int) -> bool:
        """Returns whether there are more of them than before."""
        # The clock is only an estimate, and a minute that has not ended would be left out.
        start, end = (
            floor(gap.start, MINUTE),
            min(ceil(gap.end, MINUTE), floor(now - SECOND, MINUTE)),
        )
        due = time.monotonic() > gap.retry_at if gap.retry_at else end > max(start, gap.mended)
        more = False
        if due:
            found = await candles(sorted(gap.symbols), start, end)
            if (lacking := gap.symbols - found.keys()) and not gap.retry_at:
                log.warning("No candles yet of %s at %s", ", ".join(lacking), iso(gap.start))
            gap.retry_at = time.monotonic() + _RETRY_SECONDS if lacking else None
            if more := bool(found.keys() - gap.bars.keys() or (found and end > gap.mended)):
                gap.bars |= found
                bars = {symbol: gap.bars.get(symbol, no_bars()) for symbol in self._followed}
                market = await asyncio.to_thread(Market.from_bars, bars, MINUTE)
                gap.candles, gap.mended = replace(market, candle=market.traded), end
        gap.wait_until = 0
        return more

    def _add(self, new: Gap) -> None:
        apart = []
        for gap in self._gaps:
            if ceil(gap.end, MINUTE) <= new.start or ceil(new.end, MINUTE) <= gap.start:
                apart.append(gap)
            else:
                ends = min(gap.start, new.start), max(gap.end, new.end)
                new = Gap(*ends, gap.symbols | new.symbols)
        self._gaps = sorted([*apart, new], key=lambda gap: gap.start)
        self._news.set()
