"""The portfolio's loss limit, which stops it from opening anything after a deep fall."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pennant.strategy.data.tape import Tape
from pennant.strategy.risk_settings import RiskSettings
from pennant.strategy.times import DAY, floor
from pennant.strategy.trading.book import Book

_COSTS = 0.03
"""More than fees, slippage and funding take of a position in a day."""


@dataclass(frozen=True)
class LossRecord:
    """What the loss limit remembers."""

    peak: float = 1.0
    """The highest equity at a daily close, since the start or the last `pennant resume`."""
    stopped_at: int = 0
    """The close at which the limit was passed. Zero if it has not been."""
    fall: float = 0.0
    """The drawdown at that close."""

    def engaged(self, risk: RiskSettings) -> bool:
        """A recovery does not release it, nor does a larger scale. Setting a wider limit does."""
        limit = risk.max_drawdown
        return bool(self.stopped_at and limit) and (limit == "default" or self.fall > (limit or 0))


class LossLimit:
    """Measures a book at every close of `bar`, whether or not a strategy decides there."""

    def __init__(self, book: Book, risk: RiskSettings, record: LossRecord, bar: int) -> None:
        self._book, self._limit, self._bar = book, risk.loss_limit, bar
        self.record = record if record.engaged(risk) else LossRecord(record.peak)

    def watch(self, tapes: Mapping[str, Tape], until: int) -> None:
        """Advance the book to `until`, or to the close at which it passes the limit.

        Closes at which no price could have taken it that far are passed over, for speed.
        """
        book, bar = self._book, self._bar
        armed = self._limit is not None and not self.record.stopped_at
        time = book.clock or max(until - 1, 0)
        while time < until:
            close, time = floor(time, bar) + bar, min(floor(time, DAY) + DAY, until)
            if close < time and armed and self._is_passed(self._lowest(tapes, time)):
                time = close
            book.advance(tapes, time)
            if not time % DAY and book.equity > self.record.peak:
                self.record = replace(self.record, peak=book.equity)
            if armed and not time % bar and self._is_passed(book.equity):
                self.record = LossRecord(self.record.peak, time, 1 - book.equity / self.record.peak)
                return

    def _is_passed(self, equity: float) -> bool:
        return 1 - equity / self.record.peak > (self._limit or 1)

    def _lowest(self, tapes: Mapping[str, Tape], until: int) -> float:
        """An equity that the book stays above up to `until`, if nothing more is decided."""
        book = self._book
        lowest = equity = book.equity
        for name in {*book.bids, *(one.strategy for one in book.positions)}:
            market = tapes[name].market
            if market.end - market.bar < until or "low" not in market.columns:
                return -np.inf
            bars = market.between(book.clock + 1, until + market.bar)
            lows, column = np.fmin.reduce(bars["low"]), bars.symbols.index
            for position in (one for one in book.positions if one.strategy == name):
                for leg in position.legs:
                    price = leg.quote.last
                    size = max(abs(leg.units) * price, abs(leg.weight) * equity)
                    move = 1 - lows.item(column(leg.symbol)) / price
                    if leg.short:
                        highs = bars["high"][:, column(leg.symbol)]
                        move = float(np.fmax.reduce(highs)) / price - 1
                    lowest -= size * (max(0.0, move) + position.costs.write_off + _COSTS)
            if bids := book.bids.get(name):
                floors = lows if bids.symbols == bars.symbols else 0
                lowest -= float(bids.cash[floors <= bids.prices].sum())
        return lowest
