"""Moving a position along the tape.

It reads from its own clock onwards, so it ends the same way whether it is shown a tick at a time
or a month at once. Stretches in which nothing can happen are passed over, and whatever is left
goes to `execution`, at the finest data that there is.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pennant.strategy.data.clean_bars import CleanBars
from pennant.strategy.data.tape import Candle, Tape, Ticks
from pennant.strategy.times import floor
from pennant.strategy.trading.account import Fill
from pennant.strategy.trading.execution import Execution, Proceeds
from pennant.strategy.trading.position import Position
from pennant.strategy.trading.quiet import QuietRun, is_idle, on_path, stays_inside

_FEW_BARS, _BARS_AHEAD, _MOST_BARS, _FEW_TICKS = 6, 96, 2048, 12


@dataclass
class _Notes:
    """What following a position has shown so far."""

    position: Position
    """It is kept so that no later position can have its `id`."""
    quiet_since: int
    clean: CleanBars
    run: QuietRun | None = None


def follow(position: Position, tape: Tape, until: int, proceeds: Proceeds) -> list[Fill]:
    """Read the trades before `until`, and the bars that close by it."""
    if position.watch.clock >= until:
        return []
    if (notes := tape.notes.get(id(position))) is None:
        clean = CleanBars.of(tape, position.symbols)
        notes = tape.notes[id(position)] = _Notes(position, position.watch.clock, clean)
    if notes.run and notes.run.advance(until) and position.watch.clock >= until:
        return []
    follower = _Follower(position, tape, proceeds, notes)
    follower.read(tape, until)
    if position.closed_at is not None:
        del tape.notes[id(position)]
    return follower.execution.fills


class _Follower:
    def __init__(self, position: Position, tape: Tape, proceeds: Proceeds, notes: _Notes) -> None:
        self.execution = Execution(position, proceeds)
        self._position, self._watch, self._bar = position, position.watch, tape.market.bar
        self._symbols, self._notes, self._tape = position.symbols, notes, tape
        self._clean = notes.clean

    def read(self, tape: Tape, until: int) -> None:
        position, watch, bar = self._position, self._watch, tape.market.bar
        while position.closed_at is None and watch.clock < until:
            idle = is_idle(position, watch.clock)
            if idle and (self._skip_clean(tape, until) or self._skip_bars(tape, until)):
                continue
            close = floor(watch.clock, bar) + bar
            stop, by_candle = min(close, until), False
            candles = idle and stop - watch.clock == bar and tape.candles(self._symbols, close)
            if not (candles and self._skip_bar(tape, close, candles)):
                self._notes.quiet_since = stop
                if (read := self._read_bar(tape, stop, close)) is None:
                    return
                by_candle = read
            self.execution.on_clock(stop, close if by_candle else 0)
            watch.clock = stop
            if stop == close and bar == self._bar:
                self._close_bar(close, by_candle)

    def _read_bar(self, tape: Tape, stop: int, close: int) -> bool | None:
        """Whether it was read from candles, and not ticks. None if that is as far as it can go."""
        position, watch, symbols = self._position, self._watch, self._symbols
        clean = self._clean.inside(tape, close) if tape is self._tape else None
        if finer := clean or tape.finer(symbols, close):
            self.read(finer, stop)
            ended = watch.clock < stop or position.closed_at is not None
            return None if ended else bool(clean) or finer.is_candle(symbols, close)
        if not tape.is_candle(symbols, close):
            self._read_ticks(tape, [tape.ticks(one, watch.clock, stop) for one in symbols], stop)
            return False
        if stop < close or not (candles := tape.candles(symbols, close)):
            return None
        self.execution.on_candle(close - tape.market.bar, close, candles)
        return True

    def _close_bar(self, close: int, by_candle: bool) -> None:
        position, watch = self._position, self._watch
        if position.entry_time is None or position.closed_at is not None:
            return
        if not by_candle:
            self.execution.check_lines(close, [leg.quote.printed for leg in position.legs])
        prices = position.last_prices
        now = position.return_at(prices)
        watch.peak = max(watch.peak, now)
        if on_path((close - position.entry_time) // self._bar):
            watch.path.append(
                (close, position.gross_return_at(prices) if position.resized else now)
            )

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

    def _skip_bar(self, tape: Tape, close: int, candles: Sequence[Candle | None]) -> bool:
        if any(candle and (candle.suspect or candle.step != 1) for candle in candles):
            return False
        ranges = [candle and (candle.low, candle.high) for candle in candles]
        if not self._is_quiet(tape, close, ranges):
            return False
        for leg, candle in zip(self._position.legs, candles, strict=True):
            if candle:
                leg.quote.last, leg.quote.believed_at = candle.close, self._close_of(close)
        return True

    def _skip_clean(self, tape: Tape, until: int) -> bool:
        """Pass over what is left of a clean bar, or as much as `until` allows, if it is quiet."""
        position, clock, clean = self._position, self._watch.clock, self._clean
        close = clock - clock % self._bar + self._bar
        if not (clean.is_known(close) and is_idle(position, close)):
            return False
        if not (finer := clean.inside(self._tape, close)):
            return False
        market = finer.market
        stop = min(close, until - until % market.bar)
        if stop <= clock or clock % market.bar:
            return False
        if position.lines.has_levels:
            candles = self._tape.candles(self._symbols, close) or ()
            if not self._is_quiet(finer, close, [one and (one.low, one.high) for one in candles]):
                return False
        row, closes = (stop - market.first) // market.bar, market.columns["close"]
        for leg in position.legs:
            leg.quote.last = closes.item(row, market.symbols.index(leg.symbol))
            leg.quote.believed_at = close
        self._watch.clock = self._notes.quiet_since = stop
        if stop == close and tape is self._tape:
            self._close_bar(close, by_candle=True)
        return True

    def _skip_bars(self, tape: Tape, until: int) -> bool:
        """Pass over the quiet bars that come next, if there are any."""
        position, notes, clock, bar = (
            self._position,
            self._notes,
            self._watch.clock,
            tape.market.bar,
        )
        if clock % bar or until - clock < bar or not is_idle(position, clock + 2 * bar):
            return False
        if bar != self._bar and self._skip_as_one(tape, floor(until, bar)):
            return True
        last, run = min(until, clock + _MOST_BARS * bar), notes.run
        if run and run.lines != position.lines:
            notes.quiet_since, notes.run = clock, None
        if last - clock < _FEW_BARS * bar:
            # Looking ahead pays only for a position that is left alone.
            if bar != self._bar or clock - notes.quiet_since < _FEW_BARS * bar:
                return False
            last = clock + _BARS_AHEAD * bar
        if run and run.blocked and run.bar == bar and clock == run.start + run.count * bar:
            return False
        notes.run = run = QuietRun.find(position, tape, last, self._bar)
        run.advance(until)
        return bool(run.done)

    def _skip_as_one(self, tape: Tape, until: int) -> bool:
        """The same for shorter bars, if they are quiet even when taken as one candle."""
        candles = tape.merged(self._symbols, self._watch.clock, until)
        if not (candles and self._skip_bar(tape, until, candles)):
            return False
        self._watch.clock = until
        return True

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
