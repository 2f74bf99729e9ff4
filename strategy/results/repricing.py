"""What an account's trades would have made at other costs: the gross return and break-even fee.

Costs change the equity, and the equity sizes every later order. So the fills are replayed in a
second account, in which each order aims at the same share of the equity as it did in the first.
Whether to trade is not decided again: the band, the gates and the brake keep their answers.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from pennant.strategy.trading.account import Fill
from pennant.strategy.trading.sizing import DUST

_ROUNDING = 1e-9
_MOST_STEPS, _CLOSE_ENOUGH, _FURTHEST = 40, 1e-11, 5.0

_Leg = tuple[int, str]
"""A position's id, and one of its coins."""

BarOfFills = tuple[Mapping[str, float], Sequence[Fill]]
"""The prices of the coins that were held as a bar began, and the fills in that bar."""


class _Order(NamedTuple):
    leg: _Leg
    target: float
    """For each 1 of equity: the worth that a buy aimed at, or the units that a sale left."""
    fill: Fill


class _Bar(NamedTuple):
    prices: dict[_Leg, float]
    batches: list[tuple[bool, list[_Order]]]
    """Runs of orders on one side, each with whether they are buys."""
    turnover: float
    """What was traded, as a share of the equity."""


class Repricing:
    def __init__(self, bars: Iterable[BarOfFills]) -> None:
        self._bars = list(_as_orders(bars))

    def gross_return(self) -> float:
        return self._final_equity(fee=0.0, slips=False) - 1

    def break_even_fee(self) -> float | None:
        """With spread and slippage as they were. None if nothing was traded."""
        if not (turnover := sum(bar.turnover for bar in self._bars)):
            return None
        # The secant method on atanh(fee), in which the log of the final equity is nearly straight.
        at, growth, slope = 0.0, math.log(self._final_equity(0.0)), -turnover
        for _ in range(_MOST_STEPS):
            to = min(max(at - growth / slope, -_FURTHEST), _FURTHEST)
            if abs(growth) < _CLOSE_ENOUGH or to == at:
                break
            after = math.log(self._final_equity(math.tanh(to)))
            at, growth, slope = to, after, (after - growth) / (to - at) or slope
        return math.tanh(at)

    def _final_equity(self, fee: float, slips: bool = True) -> float:
        account = _Replay(fee, slips)
        for bar in self._bars:
            account.trade(bar)
        return account.cash


class _Replay:
    """The second account."""

    def __init__(self, fee: float, slips: bool) -> None:
        self.cash, self._fee, self._slips = 1.0, fee, slips
        self._units = defaultdict[_Leg, float](float)

    def trade(self, bar: _Bar) -> None:
        units = self._units
        worth = {leg: units[leg] * price for leg, price in bar.prices.items()}
        equity = self.cash + sum(worth.values())
        for buys, orders in bar.batches:
            if not buys:
                for leg, target, fill in orders:
                    self._sell(leg, units[leg] - target * equity, self._price(fill))
                continue
            wanted = []
            for leg, target, fill in orders:
                price, held = self._price(fill), worth.get(leg, 0.0)
                cash = min(target * equity - held, fill.most_units * price * (1 + self._fee))
                worth[leg] = held + cash
                if cash > 0:
                    wanted.append((leg, cash, price))
                elif cash:
                    self._sell(leg, units[leg] * -cash / held, price)
            total = sum(cash for _, cash, _ in wanted)
            share = self.cash / total if total > self.cash else 1.0
            for leg, cash, price in wanted:
                self._buy(leg, cash * share, price)

    def _price(self, fill: Fill) -> float:
        return fill.price if self._slips else fill.market_price

    def _buy(self, leg: _Leg, cash: float, price: float) -> None:
        cash = min(cash, self.cash)
        self._units[leg] += cash / (price * (1 + self._fee))
        self.cash -= cash

    def _sell(self, leg: _Leg, units: float, price: float) -> None:
        """This account may be below a target that the first was above, and then it buys."""
        if units < 0:
            self._buy(leg, -units * price, price)
        else:
            self._units[leg] -= units
            self.cash += units * price * (1 - self._fee)


def _as_orders(bars: Iterable[BarOfFills]) -> Iterator[_Bar]:
    """The first account's fills, with their sizes as shares of its equity."""
    cash, units, scales = 1.0, dict[_Leg, float](), dict[_Leg, float]()
    for closes, fills in bars:
        prices = {leg: closes[leg[1]] * scales.get(leg, 1) for leg in units}
        worth = {leg: units[leg] * price for leg, price in prices.items()}
        equity, batches, traded = cash + sum(worth.values()), [], 0.0
        trades = _in_first_units(fills, scales)
        for buys, run in groupby(trades, lambda fill: fill.side == "buy"):
            orders, batch = [], list(run)
            change = sum(fill.cash for fill in batch)
            cash, traded = cash + change, traded + abs(change)
            for fill in batch:
                leg = fill.position_id, fill.symbol
                if buys:
                    units[leg] = units.get(leg, 0) + fill.units
                    worth[leg] = target = worth.get(leg, 0) - fill.cash
                    # Cash that other orders had a claim on is no more free in the second account.
                    if cash < DUST * equity or fill.most_units < math.inf:
                        target += fill.unfilled
                elif (target := units.pop(leg) - fill.units) > _ROUNDING * fill.units:
                    units[leg] = target
                else:
                    target = 0.0
                orders.append(_Order(leg, target / equity, fill))
            batches.append((buys, orders))
        yield _Bar(prices, batches, traded / equity)


def _in_first_units(fills: Sequence[Fill], scales: dict[_Leg, float]) -> Iterator[Fill]:
    """The trades among these fills, as if no coin had been redenominated.

    `scales` is kept up to date with how many of its present units each leg's first unit is.
    """
    for fill in fills:
        leg = fill.position_id, fill.symbol
        if not fill.market_price:
            scales[leg] = scales.get(leg, 1) * fill.units ** (1 if fill.side == "buy" else -1)
        elif scale := scales.get(leg):
            yield fill._replace(
                price=fill.price * scale,
                market_price=fill.market_price * scale,
                units=fill.units / scale,
                most_units=fill.most_units / scale,
            )
        else:
            yield fill
