"""Stretches of the tape in which nothing can happen to a position."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.data.anomalies import MARKS
from pennant.strategy.data.tape import Tape, Ticks
from pennant.strategy.trading.execution import ROUNDING
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position
from pennant.strategy.trading.quote import SMALL_RATIO

_WHOLE_PATH = 256


def on_path(age: Any) -> Any:
    """Whether the path keeps the close of this age in bars: all at first, then ever fewer."""
    doublings = age // _WHOLE_PATH
    bits = doublings.bit_length() if isinstance(doublings, int) else np.frexp(doublings)[1]
    return age % (1 << bits) == 0


def is_idle(position: Position, through: int) -> bool:
    """Whether only a line could make anything happen, up to that time."""
    if position.entry_time is None or position.sell or position.watch.overdue:
        return False
    for leg in position.legs:
        if leg.order or leg.quote.doubted or leg.quote.ceiling:
            return False
    due = position.lines.due(position.entry_time)
    return due is None or due > through


def calm_until(position: Position, end: int) -> int:
    """The time, `end` at most, before which only a line or a suspect price can affect it."""
    legs, costs = position.legs, position.costs
    if position.watch.overdue or any(leg.quote.doubted or leg.quote.ceiling for leg in legs):
        return 0
    if position.sell:
        return min(position.sell.time + costs.sell_latency, end)
    waits = [leg.order.time + costs.latency for leg in legs if leg.order]
    if position.entry_time is not None:
        waits += filter(None, [position.lines.due(position.entry_time)])
    return min([*waits, end]) if waits or position.entry_time is not None else 0


def stays_inside(
    position: Position, tape: Tape, through: Any, ranges: Sequence[tuple[Any, Any]], peak: Any
) -> Any:
    """Whether no mix of prices in the coins' ranges is on a line, or could hide a suspect jump."""
    inside: Any = True
    if position.lines.has_levels and position.entry_time is not None and not position.sell:
        upper, lower = position.lines.tightest(through - position.entry_time, peak)
        worst, best = [], []
        for leg, ends in zip(position.legs, ranges, strict=True):
            worst.append(ends[leg.short])
            best.append(ends[not leg.short])
        inside = position.return_at(worst) > lower + 2 * ROUNDING
        inside &= position.return_at(best) < upper - 2 * ROUNDING
    for low, high in ranges if tape.source or tape.shorter else ():
        inside &= high < low * SMALL_RATIO
    return inside


def is_quiet(
    position: Position, tape: Tape, through: int, seen: Sequence[tuple[float, float] | None]
) -> bool:
    """Whether nothing can happen by `through`, given the lowest and highest price of each coin."""
    if not is_idle(position, through):
        return False
    lasts = zip(position.last_prices, seen, strict=True)
    ranges = [(min(x, ends[0]), max(x, ends[1])) if ends else (x, x) for x, ends in lasts]
    return bool(stays_inside(position, tape, through, ranges, position.watch.peak))


class Trades(NamedTuple):
    """The ticks of all a position's coins, in order of time."""

    times: Ints
    legs: Ints
    """Which of its legs each belongs to."""
    prices: Floats

    @classmethod
    def merged(cls, ticks: Sequence[Ticks]) -> "Trades":
        """From each leg's ticks. Ties go by symbol and then by id."""
        if len(ticks) == 1:
            return cls(ticks[0].times, np.zeros_like(ticks[0].times), ticks[0].prices)
        legs = np.repeat(np.arange(len(ticks)), [len(one.times) for one in ticks])
        times, prices, _ = map(np.concatenate, zip(*ticks, strict=True))
        order = times.argsort(kind="stable")
        return cls(times[order], legs[order], prices[order])

    def part(self, first: int, count: int) -> "Trades":
        rows = slice(first, first + count)
        return Trades(self.times[rows], self.legs[rows], self.prices[rows])

    def skip_quiet(self, position: Position, tape: Tape, close: int) -> int:
        """Move a position past the quiet trades that come first, and say how many they are.

        All are before `calm_until`, and in the bar that ends at `close`.
        """
        steps, latest, ranges = np.arange(1, len(self.times) + 1), [], []
        for index, leg in enumerate(position.legs):
            latest.append(np.maximum.accumulate(steps * (self.legs == index)))
            after = np.concatenate([[leg.quote.last], self.prices])[latest[-1]]
            before = np.concatenate([[leg.quote.last], after[:-1]])
            ranges.append((np.minimum(before, after), np.maximum(before, after)))
        quiet = stays_inside(position, tape, self.times, ranges, position.watch.peak)
        count = len(self.times) if np.all(quiet) else int(quiet.argmin())
        for leg, seen in zip(position.legs, latest, strict=True):
            if count and (step := seen.item(count - 1)):
                leg.quote.last, leg.quote.believed_at = self.prices.item(step - 1), close
        return count


@dataclass
class QuietRun:
    """The quiet bars ahead of a position, found in one go and handed out as their time comes."""

    position: Position
    lines: Lines
    stake: float
    """It holds while the position keeps these two, and is given no order."""
    start: int
    bar: int
    quotes: list[tuple[list[float], list[int]]] = field(default_factory=list)
    """For each coin, its price after each bar, and the close that showed it."""
    peaks: list[float] = field(default_factory=list)
    path: list[tuple[int, float] | None] = field(default_factory=list)
    count: int = 0
    done: int = 0
    blocked: bool = False
    """Whether the bar after them is known not to be quiet."""

    @classmethod
    def find(cls, position: Position, tape: Tape, last: int, own_bar: int) -> "QuietRun":
        """From an idle position's clock to the close `last`. `own_bar` is its strategy's."""
        market, watch, bar = tape.market, position.watch, tape.market.bar
        run = cls(position, position.lines, position.stake, watch.clock, bar)
        assert position.entry_time is not None
        if (due := position.lines.due(position.entry_time)) is not None:
            last = min(last, due - 1)
        low = (watch.clock + bar - market.first) // bar
        high = min((last - market.first) // bar + 1, len(market))
        if low < 0 or high - low < 2 or "low" not in market.columns:
            return run
        columns, steps = market.columns, np.arange(high - low + 1)
        times, quiet = watch.clock + bar * steps, np.ones(high - low, bool)
        ranges, closes, shown = [], [], []
        for leg in position.legs:
            cells = slice(low, high), market.symbols.index(leg.symbol)
            prices = np.concatenate([[leg.quote.last], columns["close"][cells]])
            latest = np.maximum.accumulate(steps * (prices > 0))
            prices, seen = prices[latest], -(-times[latest] // own_bar) * own_bar
            closes.append(prices[1:])
            shown.append(np.where(latest, seen, leg.quote.believed_at)[1:])
            before = prices[:-1]
            ranges.append(
                (np.fmin(columns["low"][cells], before), np.fmax(columns["high"][cells], before))
            )
            for name in MARKS & columns.keys():
                quiet &= np.isnan(columns[name][cells])
        returns, times = position.return_at(closes), times[1:]
        peaks = np.maximum.accumulate(np.maximum(returns, watch.peak))
        quiet &= stays_inside(position, tape, times, ranges, peaks)
        run.blocked = not quiet.all()
        run.count = count = int(quiet.argmin()) if run.blocked else len(quiet)
        run.quotes = [
            (prices[:count].tolist(), seen[:count].tolist())
            for prices, seen in zip(closes, shown, strict=True)
        ]
        if bar == own_bar:
            run.peaks, run.path = peaks[:count].tolist(), [None] * count
            if position.resized:
                returns = position.gross_return_at(closes)
            for row in on_path((times[:count] - position.entry_time) // bar).nonzero()[0].tolist():
                run.path[row] = times.item(row), returns.item(row)
        return run

    def advance(self, until: int) -> bool:
        """Move the position through the bars that close by `until`. False if it no longer holds."""
        position, done, bar = self.position, self.done, self.bar
        watch, count = position.watch, (until - self.start) // bar
        if (
            watch.clock != self.start + done * bar
            or position.stake != self.stake
            or position.sell
            or (position.lines is not self.lines and position.lines != self.lines)
        ):
            return False
        for leg in position.legs:
            if leg.order:
                return False
        if count > self.count:
            count = self.count
        if count > done:
            row = count - 1
            for leg, (prices, shown) in zip(position.legs, self.quotes):  # noqa: B905
                leg.quote.last, leg.quote.believed_at = prices[row], shown[row]
            watch.clock, self.done = self.start + count * bar, count
            if self.peaks:
                watch.peak = self.peaks[row]
                watch.path += filter(None, self.path[done:count])
        return True
