"""Resting limit orders to buy, and the rules by which they fill."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import compress, count
from typing import NamedTuple

import numpy as np

from pennant.strategy.arrays import Bools, Floats
from pennant.strategy.data.anomalies import LOW, OPEN
from pennant.strategy.data.tape import Candle, Tape
from pennant.strategy.dropped import Dropped
from pennant.strategy.plugins.plan import Bids
from pennant.strategy.settings import CostSettings
from pennant.strategy.times import floor
from pennant.strategy.trading.leg import Leg
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position, Watch
from pennant.strategy.trading.quote import Quote
from pennant.strategy.trading.sizing import DUST, NEARLY_ALL, Instruction

_NEW_UNITS = 4


class Touch(NamedTuple):
    """A bar in which the market traded through a bid, or in which a new series began below it."""

    close: int
    coin: int
    units: float
    """The most that the bid can get of it, in the units of an account that began with 1."""
    candle: Candle


class BidTerms(NamedTuple):
    """What it takes to turn a fill into a position."""

    half_spreads: Floats
    lines: Lines
    line_scales: Floats | None
    costs: CostSettings
    account_size: float
    equity: float
    """The account's, when the bids were decided on."""
    impacts: Floats | None = None
    """For the sale of what fills. A resting bid itself has no market impact."""


@dataclass(slots=True)
class RestingBids:
    """One strategy's bids. Each array has an entry for every one of `symbols`."""

    time: int
    """When they were decided on."""
    valid_until: int
    symbols: tuple[str, ...]
    prices: Floats
    """NaN where there is no bid."""
    cash: Floats
    """What is left to spend at each, fee included."""
    terms: BidTerms
    clock: int
    ready: int
    """When they reached the market."""
    shortfall: float = 0.0
    """Cash that sales must bring in first. Until then, none of the bids rests."""
    opened: dict[str, int] = field(default_factory=dict)
    """The position that each coin's fills add to."""
    missed: list[Dropped] = field(default_factory=list)
    """Where the market reached a bid that could not fill. The engine takes them as they come."""

    @classmethod
    def place(
        cls, instruction: Instruction, equity: float, scale: float, free_cash: float, room: float
    ) -> "RestingBids | None":
        """None if there is no bid below the market, or if a gate or the exit refuses.

        `room` is what the strategy's holdings leave of its capital. The rest is other strategies'.
        """
        bids, symbols, settings = instruction.plan.bids, instruction.symbols, instruction.settings
        assert bids
        placed, prices, weights, total = _sound(bids, instruction)
        if instruction.dropped and prices is not bids.prices:
            _tell_unplaced(instruction, bids.prices, bids.weights, placed)
        if not (wanted := total * equity * scale):
            return None
        if room < NEARLY_ALL * wanted:
            instruction.drop("bid", compress(symbols, placed), "no_cash")
        if room < DUST * equity:
            return None
        if wanted > room + DUST * equity:
            scale, wanted = scale * room / wanted, room
        if instruction.may_open and not instruction.may_open(
            {symbols[coin]: weights.item(coin) for coin in placed.nonzero()[0].tolist()}
        ):
            return None
        if (lines := instruction.lines({})) is None:
            return None
        time, shortfall = instruction.time, max(wanted - free_cash, 0.0)
        if shortfall <= DUST * equity:
            scale, shortfall = scale * (1 - shortfall / wanted), 0.0
        spreads, costs = instruction.half_spreads(), settings.costs
        size, impacts = settings.account.size, instruction.impacts()
        terms = BidTerms(spreads, lines, bids.line_scales, costs, size, equity, impacts)
        # Bids that are placed late, as after a start, still end at a close.
        until = floor(time, settings.data.bar) + bids.bars * settings.data.bar
        cash = weights * (equity * scale)
        return cls(time, until, symbols, prices, cash, terms, time, time + costs.latency, shortfall)

    def copy(self) -> "RestingBids":
        return replace(self, cash=self.cash.copy(), opened=dict(self.opened), missed=self.missed[:])

    def position(self, strategy: str, touch: Touch) -> Position:
        """An empty one, for a first fill."""
        coin, close, terms = touch.coin, touch.close, self.terms
        quote = Quote(self.prices.item(coin), close)
        leg = Leg(self.symbols[coin], 0.0, terms.half_spreads.item(coin), quote)
        leg.impact = 0.0 if terms.impacts is None else terms.impacts.item(coin)
        scale = 1.0 if terms.line_scales is None else terms.line_scales.item(coin)
        lines = terms.lines.scaled(scale)
        start = Watch(close), 0.0, close
        return Position(strategy, 0, self.time, [leg], lines, terms.costs, *start, from_bid=True)

    def fund(self, cash: float, time: int) -> None:
        """Shrink to what the sales have brought."""
        self.cash *= max(1 - max(self.shortfall - cash, 0) / self.cash.sum(), 0)
        self.shortfall, self.ready = 0.0, max(self.ready, time)

    def touches(self, tape: Tape, until: int) -> Iterator[Touch]:
        """Read on to `until`, by whole bars of the finest length that there is."""
        market, until = tape.market, min(until, self.valid_until)
        if self.shortfall or self.clock >= until:
            self.clock = max(self.clock, until)
            return
        through = self.prices * (1 - self.terms.costs.trade_through)
        columns = None
        if market.symbols != self.symbols:
            columns = [market.symbols.index(s) if s in market.symbols else -1 for s in self.symbols]
            through[np.equal(columns, -1)] = np.nan
        while self.clock < until:
            close = floor(self.clock, market.bar) + market.bar
            stop, row = min(close, until), (close - market.first) // market.bar
            if stop < close and not tape.shorter:
                return
            if 0 <= row < len(market) and "low" in market.columns:
                lows = market.columns["low"][row]
                hit = through >= (lows if columns is None else lows[columns])
            else:
                hit = (through > 0) & bool(tape.shorter)
            start, self.clock = self.clock, stop
            if coins := hit.nonzero()[0].tolist():
                found = (t for c in coins for t in self._in(tape, c, through[c], start, stop))
                yield from sorted(found, key=lambda touch: touch[:2])

    def _in(self, tape: Tape, coin: int, through: float, start: int, stop: int) -> Iterator[Touch]:
        symbol, bar = self.symbols[coin], tape.market.bar
        tape = tape.finer((symbol,), floor(start, bar) + bar) or tape
        bars, ready, column = tape.market, self.ready, tape.market.symbols.index(symbol)
        first, end = [max((time - bars.first) // bars.bar + 1, 0) for time in (start, stop)]
        for row in compress(count(first), (bars["low"][first:end, column] <= through).tolist()):
            close = bars.first + row * bars.bar
            candle = (tape.candles((symbol,), close) or [None])[0]
            if candle and candle.step != 1:
                self._miss(close, coin, "new_series")
                yield Touch(close, coin, 0.0, candle)
            if candle is None or candle.step != 1:
                continue
            if candle.suspect & LOW:
                # The wick is not believed. A fall that lasts to the close must fill, or the bid
                # would dodge the worst crashes; but a candle wholly far below it is in new units.
                opened = candle.close if candle.suspect & OPEN else candle.open
                candle = candle._replace(open=opened, low=min(opened, candle.close))
                if candle.low > through or candle.high * _NEW_UNITS < through:
                    self._miss(close, coin, "suspect_low")
                    continue
            if tape.is_candle((symbol,), close):
                # It cannot be split, so it counts only if the bid rested for most of it. Volume is
                # taken to be spread evenly over its range.
                reach = max(candle.high, self.prices[coin]) - candle.low
                volume = bars["volume"][row, column] * (self.prices[coin] - candle.low) / reach
                volume *= (rested := 2 * (close - ready) > bars.bar)
            else:
                ticks = tape.ticks(symbol, min(max(close - bars.bar, ready + 1), close - 1), close)
                low = float(ticks.prices.min(initial=np.inf))
                volume = ticks.sizes[ticks.prices < self.prices[coin]].sum()
                volume *= (rested := low <= through and close > ready + 1)
                # Trades can jump over a stop, so one that was reached gets the lowest of them.
                candle = candle._replace(open=low, low=low)
            units = float(volume) * (self.terms.costs.volume_share / self.terms.account_size)
            if not units * self.prices[coin] >= DUST * self.terms.equity:
                self._miss(close, coin, "no_volume" if rested else "too_late")
            if units > 0:
                yield Touch(close, coin, units, candle)

    def _miss(self, close: int, coin: int, cause: str) -> None:
        if self.cash[coin] > DUST * self.terms.equity:
            self.missed.append(Dropped(close, "bid", self.symbols[coin], cause))


def _sound(bids: Bids, instruction: Instruction) -> tuple[Bools, Floats, Floats, float]:
    """Which bids can rest, their prices and weights, and the sum of those."""
    noted, market, found = instruction.notes.get(Bids, (None, None, None))
    if noted is not bids or market is not instruction.prices:
        prices, weights = bids.prices, bids.weights
        placed = (np.minimum(prices, weights) > 0) & (instruction.prices > prices)
        if np.count_nonzero(placed) < len(placed):
            weights, prices = np.where(placed, weights, 0.0), np.where(placed, prices, np.nan)
        found = placed, prices, weights, sum(weights.tolist())
        instruction.notes[Bids] = bids, instruction.prices, found
    return found  # type: ignore[no-any-return]


def _tell_unplaced(
    instruction: Instruction, prices: Floats, weights: Floats, placed: Bools
) -> None:
    """A NaN, or a weight of zero, is no bid, and so is not a dropped one."""
    for coin in ((prices == prices) & (np.abs(weights) > 0) & ~placed).nonzero()[0].tolist():
        if min(prices[coin], weights[coin]) <= 0:
            cause = "not_positive"
        else:
            cause = "not_below_market" if instruction.prices[coin] > 0 else "stale"
        instruction.drop("bid", [instruction.symbols[coin]], cause)
