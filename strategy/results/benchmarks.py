"""What doing something simpler would have earned."""

import numpy as np

from pennant.strategy.arrays import Floats
from pennant.strategy.engine import open_position
from pennant.strategy.market import Market
from pennant.strategy.outlook import Outlook
from pennant.strategy.position import Position
from pennant.strategy.results.performance import mean_or_none
from pennant.strategy.results.result import RandomEntries
from pennant.strategy.screening import Closes, without_suspects
from pennant.strategy.settings import Settings
from pennant.strategy.tape import Tape
from pennant.strategy.times import ceil

_RANDOM_ENTRIES = 400


class BuyAndHold:
    """An equal share in each coin that trades in the range. It is cash until the coin is bought.

    That is at the first bar's open or, for a coin that is new, at its first close: nobody gets
    the launch price.
    """

    def __init__(self, settings: Settings, coins: int) -> None:
        costs, self._stale_after = settings.costs, settings.data.stale_after
        self._kept = (1 - costs.fee) * (1 - costs.slippage) / (1 + costs.fee) / (1 + costs.slippage)
        self._closes, self._bought = Closes(), np.full(coins, np.nan)
        self._gains: list[Floats] = [np.zeros(1)]

    def add(self, market: Market, start: int, end: int) -> None:
        """Take in the bars that close in [start, end), which follow those already seen."""
        if not len(bars := market.between(start, end)):
            return
        closes, believed = self._closes.add(bars), without_suspects(bars)
        first = believed.traded.argmax(axis=0), np.arange(len(bars.symbols))
        known = ~np.isnan(market.prices(start, end, self._stale_after, before=1)[first])
        at_open = np.where(known, believed["open"][first] / believed["close"][first], 1)
        self._bought = np.where(np.isnan(self._bought), closes[first] * at_open, self._bought)
        self._gains.append(np.nansum(closes / self._bought * self._kept - 1, axis=1))

    def worth(self) -> Floats:
        """At the start, and at each bar close after it."""
        return 1 + np.concatenate(self._gains) / max(1, int((self._bought > 0).sum()))


class RandomBuyer:
    """Buys at moments drawn before the range begins, and sells as the rule does."""

    def __init__(self, settings: Settings, start: int, end: int) -> None:
        random = np.random.default_rng(0)
        self._settings = settings
        self._times = np.sort(random.integers(start, end, _RANDOM_ENTRIES))
        bar = settings.data.bar
        self._times = np.maximum(self._times // bar * bar, ceil(start, bar))
        self._picks = random.random(_RANDOM_ENTRIES)
        self._positions: list[Position] = []

    def add(self, outlook: Outlook, tape: Tape, until: int) -> None:
        due = (self._times >= outlook.times[0]) & (self._times <= outlook.times[-1])
        rows = np.searchsorted(outlook.forecasts.times, self._times[due])
        for row, pick in zip(rows.tolist(), self._picks[due], strict=True):
            coins = np.flatnonzero(outlook.buyable[row])
            if len(coins):
                weights = np.zeros(len(outlook.symbols))
                weights[coins[int(pick * len(coins))]] = 1
                self._positions.append(open_position(outlook, row, weights, self._settings))
        for position in self._positions:
            position.follow(tape, until)

    def report(self, trades: int) -> RandomEntries:
        done = [p for p in self._positions if p.closed_at is not None and p.filled]
        net = [position.net_return for position in done]
        return RandomEntries(
            samples=len(done),
            mean_trade=mean_or_none(net),
            mean_gross_trade=mean_or_none([position.gross_return for position in done]),
            win_rate=mean_or_none([value > 0 for value in net]),
            net_return=float(np.expm1(trades * np.log1p(net).mean())) if done and trades else 0.0,
        )
