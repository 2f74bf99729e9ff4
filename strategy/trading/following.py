"""Moving a position along the tape.

It reads from its own clock onwards, so it ends the same way whether it is shown a tick at a time
or a month at once. Stretches in which nothing can happen are passed over, and whatever is left
goes to `execution`, at the finest data that there is.
"""

from collections.abc import Sequence
from typing import Any

from pennant.strategy.tape import Tape, Ticks
from pennant.strategy.times import floor
from pennant.strategy.trading.account import Fill
from pennant.strategy.trading.execution import Execution, Proceeds
from pennant.strategy.trading.position import Position
from pennant.strategy.trading.quiet import QuietRun, is_idle, on_path, stays_inside

_FEW_BARS, _BARS_AHEAD, _MOST_BARS, _FEW_TICKS = 6, 192, 2048, 12


def follow(position: Position, tape: Tape, until: int, proceeds: Proceeds) -> list[Fill]:
    """Read the trades before `until`, and the bars that close by it."""
    if (
        (run := tape.notes.get(id(position)))
        and run.advance(until)
        and position.watch.clock >= until
    ):
        return []
    follower = _Follower(position, tape, proceeds)
    follower.read(tape, until)
    if position.closed_at is not None:
        tape.notes.pop(id(position), None)
    return follower.execution.fills


class _Follower:
    def __init__(self, position: Position, tape: Tape, proceeds: Proceeds) -> None:
        self.execution = Execution(position, proceeds)
        self._position, self._watch, self._bar = position, position.watch, tape.market.bar
        self._symbols, self._runs = position.symbols, tape.notes

    def read(self, tape: Tape, until: int) -> None:
        position, watch, bar = self._position, self._watch, tape.market.bar
        while position.closed_at is None and watch.clock < until:
            if self._skip_bars(tape, until):
                continue
            close = floor(watch.clock, bar) + bar
            stop, by_candle = min(close, until), False
            candles = tape.candles(self._symbols, close) if stop == close else None
            if candles and watch.clock == close - bar and self._skip_bar(tape, close, candles):
                pass
            elif finer := tape.finer(self._symbols, close):
                self.read(finer, stop)
                if watch.clock < stop or position.closed_at is not None:
                    return
                by_candle = finer.is_candle(self._symbols, close)
            elif by_candle := tape.is_candle(self._symbols, close):
                if not candles:
                    return
                self.execution.on_candle(close - bar, close, candles)
            else:
                ticks = [tape.ticks(symbol, watch.clock, stop) for symbol in self._symbols]
                self._read_ticks(tape, ticks, stop)
            self.execution.on_clock(stop, close if by_candle else 0)
            watch.clock = stop
            if stop == close and bar == self._bar:
                self._close_bar(close, by_candle)

    def _close_bar(self, close: int, by_candle: bool) -> None:
        position, watch = self._position, self._watch
        if position.entry_time is None or position.closed_at is not None:
            return
        if not by_candle:
            self.execution.check_lines(close, [leg.quote.printed for leg in position.legs])
        now = position.return_at([leg.quote.last for leg in position.legs])
        watch.peak = max(watch.peak, now)
        if on_path((close - position.entry_time) // self._bar):
            watch.path.append((close, now))

    def _read_ticks(self, tape: Tape, ticks: Sequence[Ticks], stop: int) -> None:
        """Halve the span until nothing can happen in it, or it holds only a few trades."""
        position, count = self._position, sum(len(one.times) for one in ticks)
        if not count or position.closed_at is not None:
            return
        close = floor(stop - 1, self._bar) + self._bar
        if count > _FEW_TICKS:
            traded = [
                (leg, t.prices) for leg, t in zip(position.legs, ticks, strict=True) if len(t.times)
            ]
            ranges = {leg.symbol: (prices.min(), prices.max()) for leg, prices in traded}
            if self._is_quiet(tape, stop, [ranges.get(symbol) for symbol in self._symbols]):
                for leg, prices in traded:
                    leg.quote.last, leg.quote.believed_at = prices.item(-1), close
                return
            busiest = max(ticks, key=lambda one: len(one.times)).times
            if (middle := int(busiest[len(busiest) // 2])) > busiest[0]:
                self._read_ticks(tape, [one.within(0, middle) for one in ticks], middle)
                self._read_ticks(tape, [one.within(middle, stop) for one in ticks], stop)
                return
        merged = [
            (time, index, price)
            for index, one in enumerate(ticks)
            for time, price in zip(one.times.tolist(), one.prices.tolist(), strict=True)
        ]
        merged.sort(key=lambda tick: tick[0])  # Stable, so ties go by symbol and then by id.
        for time, index, price in merged:
            self.execution.on_clock(time)
            if position.closed_at is not None:
                return
            self.execution.on_tick(close, time, position.legs[index], price)

    def _skip_bar(self, tape: Tape, close: int, candles: Sequence[Any]) -> bool:
        if any(candle and (candle.suspect or candle.step != 1) for candle in candles):
            return False
        ranges = [candle and (candle.low, candle.high) for candle in candles]
        if not self._is_quiet(tape, close, ranges):
            return False
        for leg, candle in zip(self._position.legs, candles, strict=True):
            if candle:
                leg.quote.last, leg.quote.believed_at = candle.close, self._close_of(close)
        return True

    def _skip_bars(self, tape: Tape, until: int) -> bool:
        """Pass over the quiet bars that come next, if there are any."""
        position, clock, bar = self._position, self._watch.clock, tape.market.bar
        own, run = bar == self._bar, self._runs.get(id(position))
        # Lines that change at every close would waste a look ahead.
        ahead = _BARS_AHEAD * bar if own and (not run or run.lines == position.lines) else 0
        if not own:
            # A shared book is moved on by faster strategies too. The own bar's close must be read.
            ahead = self._close_of(clock + 1) - bar - clock
        last = min(max(until, clock + ahead), clock + _MOST_BARS * bar)
        if clock % bar or until - clock < bar or (not own and last - clock < _FEW_BARS * bar):
            return False
        if not is_idle(position, clock + 2 * bar):
            return False
        if run and run.blocked and run.bar == bar and clock == run.start + run.count * bar:
            return False
        self._runs[id(position)] = run = QuietRun.find(position, tape, last, self._bar)
        run.advance(until)
        return bool(run.done)

    def _is_quiet(
        self, tape: Tape, through: int, seen: Sequence[tuple[float, float] | None]
    ) -> bool:
        position = self._position
        if not is_idle(position, through):
            return False
        lasts = zip((leg.quote.last for leg in position.legs), seen, strict=True)
        ranges = [(min(x, ends[0]), max(x, ends[1])) if ends else (x, x) for x, ends in lasts]
        return bool(stays_inside(position, tape, through, ranges, self._watch.peak))

    def _close_of(self, time: int) -> int:
        return -floor(-time, self._bar)
