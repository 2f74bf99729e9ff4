"""Moving a position along the tape.

It reads from its own clock onwards, so it ends the same way whether it is shown a tick at a time
or a month at once. Stretches in which nothing can happen are passed over, and whatever is left
goes to `execution`, at the finest data that there is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pennant.strategy.arrays import carry_forward
from pennant.strategy.tape import Tape, Ticks
from pennant.strategy.times import floor
from pennant.strategy.trading.account import Fill
from pennant.strategy.trading.execution import ROUNDING, Execution
from pennant.strategy.trading.position import Position
from pennant.strategy.trading.quote import SMALL_RATIO

_FEW_BARS, _MOST_BARS, _FEW_TICKS = 6, 2048, 12
_WHOLE_PATH = 256
"""After this many bars the path keeps every second close, after twice as many every fourth."""


def follow(position: Position, tape: Tape, until: int) -> list[Fill]:
    """Read the trades before `until`, and the bars that close by it."""
    follower = _Follower(position, tape.market.bar)
    follower.read(tape, until)
    return follower.execution.fills


class _Follower:
    def __init__(self, position: Position, bar: int) -> None:
        self.execution = Execution(position)
        self._position, self._watch, self._bar = position, position.watch, bar
        self._symbols = position.symbols

    def read(self, tape: Tape, until: int) -> None:
        position, watch, bar = self._position, self._watch, tape.market.bar
        while position.closed_at is None and watch.clock < until:
            if until - watch.clock >= _FEW_BARS * bar and self._skip_bars(tape, until):
                continue
            close = floor(watch.clock, bar) + bar
            stop, by_candle = min(close, until), False
            candles = tape.candles(self._symbols, close) if stop == close else None
            if candles and watch.clock == close - bar and self._skip_bar(close, candles):
                pass
            elif finer := tape.finer(self._symbols, close):
                self.read(finer, stop)
                if watch.clock < stop:
                    return
                by_candle = finer.is_candle(self._symbols, close)
            elif by_candle := tape.is_candle(self._symbols, close):
                if not candles:
                    return
                self.execution.on_candle(close - bar, close, candles)
            else:
                self._read_ticks([tape.ticks(s, watch.clock, stop) for s in self._symbols], stop)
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
        age = (close - position.entry_time) // self._bar
        if not age % (1 << (age // _WHOLE_PATH).bit_length()):
            watch.path.append((close, now))

    def _read_ticks(self, ticks: Sequence[Ticks], stop: int) -> None:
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
            if self._is_quiet(stop, [ranges.get(symbol) for symbol in self._symbols]):
                for leg, prices in traded:
                    leg.quote.last, leg.quote.believed_at = prices.item(-1), close
                return
            busiest = max(ticks, key=lambda one: len(one.times)).times
            if (middle := int(busiest[len(busiest) // 2])) > busiest[0]:
                self._read_ticks([one.within(0, middle) for one in ticks], middle)
                self._read_ticks([one.within(middle, stop) for one in ticks], stop)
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

    def _skip_bar(self, close: int, candles: Sequence[Any]) -> bool:
        if any(candle and (candle.suspect or candle.step != 1) for candle in candles):
            return False
        if not self._is_quiet(close, [candle and (candle.low, candle.high) for candle in candles]):
            return False
        for leg, candle in zip(self._position.legs, candles, strict=True):
            if candle:
                leg.quote.last, leg.quote.believed_at = candle.close, self._close_of(close)
        return True

    def _skip_bars(self, tape: Tape, until: int) -> bool:
        """Pass over the quiet bars that come next, if there are any."""
        position, watch, market = self._position, self._watch, tape.market
        if watch.clock % market.bar or not self._is_idle(watch.clock + market.bar):
            return False
        assert position.entry_time is not None
        due = position.lines.due(position.entry_time)
        last = min(
            until, market.end - 1, watch.clock + _MOST_BARS * market.bar, (due or until + 1) - 1
        )
        if watch.clock + market.bar < market.first or last < watch.clock + 2 * market.bar:
            return False
        bars = market.between(watch.clock + 1, last + 1)
        coins = [market.symbols.index(symbol) for symbol in self._symbols]
        closes = np.vstack([[leg.quote.last for leg in position.legs], bars["close"][:, coins]])
        traded = ~np.isnan(closes[1:])
        closes = closes if traded.all() else carry_forward(closes, len(closes))
        lows, highs = (
            np.fmin(bars["low"][:, coins], closes[:-1]),
            np.fmax(bars["high"][:, coins], closes[:-1]),
        )
        returns, times = position.return_at(closes[1:].T), bars.times
        peaks = np.maximum.accumulate(np.maximum(returns, watch.peak))
        quiet = self._stays_inside(times, lows.T, highs.T, peaks)
        for name in {"suspect", "step"} & bars.columns.keys():
            quiet &= np.isnan(bars[name][:, coins]).all(axis=1)
        if not (count := len(quiet) if quiet.all() else int(quiet.argmin())):
            return False
        for leg, price, seen in zip(
            position.legs, closes[count].tolist(), traded[:count].T, strict=True
        ):
            if seen.any():
                at = int(times[count - 1 - seen[::-1].argmax()])
                leg.quote.last, leg.quote.believed_at = price, self._close_of(at)
        watch.clock = int(times[count - 1])
        if market.bar == self._bar:
            watch.peak = float(peaks[count - 1])
            ages = (times[:count] - position.entry_time) // self._bar
            kept = np.flatnonzero(ages % (1 << np.frexp(ages // _WHOLE_PATH)[1]) == 0)
            watch.path += zip(times[kept].tolist(), returns[kept].tolist(), strict=True)
        return True

    def _is_idle(self, through: int) -> bool:
        """Whether only a line could make anything happen, up to that time."""
        position = self._position
        if position.entry_time is None or position.sell or self._watch.overdue:
            return False
        due = position.lines.due(position.entry_time)
        waiting = any(leg.order or leg.quote.doubted for leg in position.legs)
        return not waiting and (due is None or due > through)

    def _is_quiet(self, through: int, ranges: Sequence[tuple[float, float] | None]) -> bool:
        if not self._is_idle(through):
            return False
        lows, highs = [], []
        for leg, seen in zip(self._position.legs, ranges, strict=True):
            lows.append(min(leg.quote.last, seen[0]) if seen else leg.quote.last)
            highs.append(max(leg.quote.last, seen[1]) if seen else leg.quote.last)
        return bool(self._stays_inside(through, lows, highs, self._watch.peak))

    def _stays_inside(self, through: Any, lows: Any, highs: Any, peak: Any) -> Any:
        """Whether no mix of prices in these ranges is on a line, or is a suspect jump."""
        position = self._position
        upper, lower = position.lines.at(through - position.entry_time, peak)
        inside = position.return_at(lows) > lower + 2 * ROUNDING
        inside &= position.return_at(highs) < upper - 2 * ROUNDING
        for low, high in zip(lows, highs, strict=True):
            inside &= high < low * SMALL_RATIO
        return inside

    def _close_of(self, time: int) -> int:
        return -floor(-time, self._bar)
