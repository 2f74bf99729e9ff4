"""Resting limit orders to buy, and the rules by which they fill."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pennant.strategy.anomalies import LOW
from pennant.strategy.arrays import Floats
from pennant.strategy.settings import CostSettings
from pennant.strategy.tape import Candle, Tape
from pennant.strategy.times import floor
from pennant.strategy.trading.lines import Lines


class Touch(NamedTuple):
    """A bar in which the market traded through a bid."""

    close: int
    coin: int
    units: float
    """The most that the bid can get of it, in the units of an account that began with 1."""
    candle: Candle


@dataclass(frozen=True)
class BidTerms:
    """What it takes to turn a fill into a position."""

    half_spreads: Floats
    lines: Lines
    line_scales: Floats | None
    costs: CostSettings
    account_size: float
    equity: float
    """The account's, when the bids were decided on."""


@dataclass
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
    """The position that each coin's first fill began."""

    def fund(self, cash: float, time: int) -> None:
        """Shrink to what the sales have brought."""
        self.cash *= 1 - max(self.shortfall - cash, 0) / self.cash.sum()
        self.shortfall, self.ready = 0.0, max(self.ready, time)

    def touches(self, tape: Tape, until: int) -> Iterator[Touch]:
        """Read on to `until`, by whole bars of the finest length that there is."""
        market, until = tape.market, min(until, self.valid_until)
        through = self.prices * (1 - self.terms.costs.trade_through)
        columns = None
        if market.symbols != self.symbols:
            columns = [market.symbols.index(s) if s in market.symbols else -1 for s in self.symbols]
            through[np.equal(columns, -1)] = np.nan
        if self.shortfall:
            self.clock = self.valid_until if until == self.valid_until else self.clock
            return
        while self.clock < until:
            close = floor(self.clock, market.bar) + market.bar
            stop, row = min(close, until), (close - market.first) // market.bar
            if stop == close and 0 <= row < len(market):
                lows = market["low"][row]
                coins = (through >= (lows if columns is None else lows[columns])).nonzero()[0]
            elif tape.shorter:
                coins = (through > 0).nonzero()[0]
            elif stop < close:
                return
            else:
                coins = np.empty(0, int)
            start, self.clock = self.clock, stop
            if len(coins):
                found = (
                    t for c in coins.tolist() for t in self._in(tape, c, through[c], start, stop)
                )
                yield from sorted(found, key=lambda touch: touch[:2])

    def _in(self, tape: Tape, coin: int, through: float, start: int, stop: int) -> Iterator[Touch]:
        symbol, bar = self.symbols[coin], tape.market.bar
        tape = tape.finer((symbol,), floor(start, bar) + bar) or tape
        bars, ready = tape.market.between(start + 1, stop + 1), self.ready
        column = bars.symbols.index(symbol)
        for row in np.flatnonzero(bars["low"][:, column] <= through).tolist():
            close = bars.first + row * bars.bar
            candle = (tape.candles((symbol,), close) or [None])[0]
            if candle is None or candle.suspect & LOW or candle.step != 1 or close <= ready:
                continue
            if tape.is_candle((symbol,), close):
                # Volume is taken to be spread evenly over the candle's range.
                reach = max(candle.high, self.prices[coin]) - candle.low
                volume = bars["volume"][row, column] * (self.prices[coin] - candle.low) / reach
            else:
                ticks = tape.ticks(symbol, max(close - bars.bar, ready + 1), close)
                traded_through = (ticks.prices <= through).any()
                volume = ticks.sizes[ticks.prices < self.prices[coin]].sum() * traded_through
            if volume > 0:
                share = self.terms.costs.volume_share / self.terms.account_size
                yield Touch(close, coin, float(volume) * share, candle)
