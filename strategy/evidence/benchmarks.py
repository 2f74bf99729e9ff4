"""What doing something simpler would have earned."""

import numpy as np

from strategy.arrays import Floats, carry_forward
from strategy.engine import open_position
from strategy.evidence.performance import mean_or_none
from strategy.evidence.result import RandomEntries
from strategy.market import Market
from strategy.outlook import Outlook
from strategy.position import Position
from strategy.settings import CostSettings, Settings
from strategy.tape import Tape
from strategy.times import ceil

_RANDOM_ENTRIES = 400


class BuyAndHold:
    """An equal share in each coin, bought at its first trade in the range. Until then, cash."""

    def __init__(self, costs: CostSettings, coins: int) -> None:
        self._kept = (1 - costs.fee) * (1 - costs.slippage) / (1 + costs.fee) / (1 + costs.slippage)
        self._bought, self._last = np.full((2, coins), np.nan)
        self._worth: list[Floats] = [np.ones(1)]

    def add(self, bars: Market) -> None:
        if not len(bars):
            return
        first_open = bars["open"][bars.traded.argmax(axis=0), np.arange(len(bars.symbols))]
        self._bought = np.where(np.isnan(self._bought), first_open, self._bought)
        prices = carry_forward(np.vstack([self._last, bars["close"]]), len(bars))[1:]
        self._last = prices[-1]
        self._worth.append(np.nan_to_num(prices / self._bought * self._kept, nan=1.0).mean(axis=1))

    def worth(self) -> Floats:
        """At the start, and at each bar close after it."""
        return np.concatenate(self._worth)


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
