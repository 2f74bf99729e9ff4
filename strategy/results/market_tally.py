"""What the market itself did over a range: the benchmarks, and what was odd in its data."""

from collections.abc import Sequence

import numpy as np

from pennant.strategy.arrays import Floats
from pennant.strategy.data.market import Market
from pennant.strategy.results.benchmarks import BuyAndHold
from pennant.strategy.results.data_notes import DataTally
from pennant.strategy.settings import Settings
from pennant.strategy.symbols import bitcoin_among
from pennant.strategy.times import month_start


class MarketTally:
    def __init__(self, symbols: Sequence[str], settings: Settings, start: int) -> None:
        self.data, self.buy_and_hold = (
            DataTally(symbols, settings, start),
            BuyAndHold(settings, start),
        )
        self._start, self._btc = start, BuyAndHold(settings, start)
        bitcoin = bitcoin_among(symbols)
        self._btc_column = [symbols.index(bitcoin)] if bitcoin else []

    def add(self, market: Market, until: int) -> None:
        self.data.add(market, until)
        if self._btc_column:
            self._btc.add(market.of_coins(np.array(self._btc_column)), until)
        if market.members is not None:
            # The coins of later months are known only with hindsight.
            months = (
                month for month in sorted(market.members) if month >= month_start(self._start)
            )
            first = next((month for month in months if market.members[month]), self._start)
            market = market.of_coins(np.flatnonzero(market.in_universe(first)))
        if market.symbols:
            self.buy_and_hold.add(market, until)

    def btc(self, points: int) -> Floats | None:
        """The equity of holding BTC, if it traded in the range."""
        return self._btc.equity(points) if np.any(np.greater(self._btc.units, 0)) else None
