"""Moving a position along the tape.

It reads from its own clock onwards, so it ends the same way whether it is shown a tick at a time
or a month at once. Stretches in which nothing can happen are passed over, and whatever is left
goes to `execution`, at the finest data that there is.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pennant.strategy.data.clean_bars import CleanBars
from pennant.strategy.data.tape import Candle, Tape, Ticks
from pennant.strategy.times import ceil, floor
from pennant.strategy.trading.account import Fill
from pennant.strategy.trading.execution import Execution, Proceeds
from pennant.strategy.trading.position import Position
from pennant.strategy.trading.quiet import QuietRun, Trades, calm_until, is_idle, is_quiet, on_path

_FEW_BARS, _BARS_AHEAD, _MOST_BARS = 6, 96, 2048
_FEW_TICKS, _MOST_TICKS = 6, 4096


@dataclass(slots=True)
class _Notes:
    """What following a position has shown so far."""

    position: Position
    """It is kept so that no later position can have its `id`."""
    quiet_since: int
    clean: CleanBars
    run: QuietRun | None = None

    def skip_clean(self, tape: Tape, until: int, closes_bar: bool = True) -> bool:
        """Pass over what is left of a clean bar, or as much as `until` allows, if it is quiet."""
        position, bar = self.position, tape.market.bar
        clock = position.watch.clock
        close = clock - clock % bar + bar
        if not (self.clean.is_known(close) and is_idle(position, close)):
            return False
        if not (finer := self.clean.inside(tape, close)):
            return False
        market = finer.market
        stop = close if close <= until else until - until % market.bar
        if stop <= clock or clock % market.bar:
            return False
        if position.lines.has_levels:
            candles = tape.candles(position.symbols, close) or ()
            if not is_quiet(position, finer, close, [c and (c.low, c.high) for c in candles]):
                return False
        row, closes = (stop - market.first) // market.bar, market.columns["close"]
        for leg in position.legs:
            leg.quote.last = closes.item(row, market.symbols.index(leg.symbol))
            leg.quote.believed_at = close
        position.watch.clock = self.quiet_since = stop
        if stop == close and closes_bar:
            _note_close(position, close, bar)
        return True


def _note_close(position: Position, close: int, bar: int) -> None:
    """Bring an open position's peak and path up to one of its strategy's closes."""
    assert position.entry_time is not None
    watch, prices = position.watch, position.last_prices
    now = position.return_at(prices)
    if now > watch.peak:
        watch.peak = now
    if on_path((close - position.entry_time) // bar):
        watch.path.append((close, position.gross_return_at(prices) if position.resized else now))


def follow(position: Position, tape: Tape, until: int, proceeds: Proceeds) -> list[Fill]:
    """Read the trades before `until`, and the bars that close by it."""
    if position.watch.clock >= until:
        return []
    if (notes := tape.notes.get(id(position))) is None:
        clean = CleanBars.of(tape, position.symbols)
        notes = tape.notes[id(position)] = _Notes(position, position.watch.clock, clean)
    if notes.run and notes.run.advance(until) and position.watch.clock >= until:
        return []
    if tape.shorter and notes.skip_clean(tape, until) and position.watch.clock >= until:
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

    def read(self, tape: Tape, until: int) -> None:
        position, watch, bar = self._position, self._watch, tape.market.bar
        while position.closed_at is None and watch.clock < until:
            idle, is_own = is_idle(position, watch.clock), tape is self._tape
            if idle and self._notes.skip_clean(self._tape, until, closes_bar=is_own):
                continue
            if idle and self._skip_bars(tape, until):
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
        clean = self._notes.clean.inside(tape, close) if tape is self._tape else None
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
        position = self._position
        if position.entry_time is None or position.closed_at is not None:
            return
        if not by_candle:
            self.execution.check_lines(close, [leg.quote.printed for leg in position.legs])
        _note_close(position, close, self._bar)

    def _read_ticks(self, tape: Tape, ticks: Sequence[Ticks], stop: int) -> None:
        """Give `execution` the trades in order, but for those at which nothing can happen."""
        position, count = self._position, sum(len(one.times) for one in ticks)
        if not count or position.closed_at is not None:
            return
        close, trades, done = floor(stop - 1, self._bar) + self._bar, Trades.merged(ticks), 0
        while done < count:
            if count - done > _FEW_TICKS:
                calm = int(trades.times.searchsorted(calm_until(position, stop))) - done
                if calm > _FEW_TICKS:
                    ahead = trades.part(done, min(calm, _MOST_TICKS))
                    done += ahead.skip_quiet(position, tape, close)
            for time, index, price in zip(
                *(x.tolist() for x in trades.part(done, _FEW_TICKS)), strict=True
            ):
                self.execution.on_clock(time)
                if position.closed_at is not None:
                    return
                self.execution.on_tick(close, time, position.legs[index], price)
            done += _FEW_TICKS

    def _skip_bar(self, tape: Tape, close: int, candles: Sequence[Candle | None]) -> bool:
        if any(candle and (candle.suspect or candle.step != 1) for candle in candles):
            return False
        ranges = [candle and (candle.low, candle.high) for candle in candles]
        if not is_quiet(self._position, tape, close, ranges):
            return False
        for leg, candle in zip(self._position.legs, candles, strict=True):
            if candle:
                leg.quote.last, leg.quote.believed_at = candle.close, ceil(close, self._bar)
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
