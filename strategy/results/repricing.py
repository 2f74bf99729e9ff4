"""What an account's trades would have made at other costs: gross return, break-even fee, capacity.

Costs change the equity, and the equity sizes every later order. So the fills are replayed in a
second account, in which each order aims at the same share of the equity as it did in the first.
Whether to trade is not decided again: the band, the gates and the brake keep their answers.
Funding and interest are the same share of the equity in both.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from pennant.strategy.trading.account import Fill
from pennant.strategy.trading.costs import MOST_IMPACT
from pennant.strategy.trading.sizing import DUST

_ROUNDING, _NOTHING = 1e-9, 1e-300
_MOST_STEPS, _CLOSE_ENOUGH, _FURTHEST = 40, 1e-11, 5.0
_LARGEST_ACCOUNT = 1e13

_Leg = int
"""A number for one coin of one position, which is negative if it is short."""

BarOfFills = tuple[Mapping[str, float], Sequence[Fill], float]
"""The prices of the coins that were held as a bar began, the fills in that bar, and the sum of all
cash flows before it."""


class _Order(NamedTuple):
    leg: _Leg
    target: float
    """For each 1 of equity: the size that an opening aimed at, or the units that a closing left."""
    fill: Fill


class _Bar(NamedTuple):
    prices: dict[_Leg, float]
    batches: list[tuple[bool, list[_Order]]]
    """Runs of orders that all open or all close, each with whether they open."""
    turnover: float
    """What was traded, as a share of the equity."""
    flow: float
    """The cash flows since the last of these bars began, as a share of the equity then."""


class Repricing:
    def __init__(self, bars: Iterable[BarOfFills], perpetual: bool = False) -> None:
        """On `perpetual`s, the cash does not limit the orders."""
        self._bars, self._perpetual = list(_as_orders(bars, perpetual)), perpetual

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

    def capacity(self, size: float, cash: float) -> float | None:
        """The account that keeps half of what a tiny one gains over holding `cash` at the end.

        `size` is this account's. None if there is no gain, or if no size loses half of it.
        """
        if (
            best := self._replayed(_Resized(_ROUNDING / size, self._perpetual))
        ) <= cash + _ROUNDING:
            return None
        allowed, low, high = math.log(2 * best / (best + cash)), -math.inf, math.inf
        # The secant method on the logs of the size and of the loss, kept inside what is known.
        at, slope, last = math.log(size), 0.5, None
        for _ in range(_MOST_STEPS):
            final = self._replayed(_Resized(math.exp(at) / size, self._perpetual))
            miss = math.log(max(math.log(best / final) / allowed, _ROUNDING))
            low, high = (at, high) if miss < 0 else (low, at)
            if abs(miss) < 0.01 or high - low < 0.01:
                return float(f"{math.exp(at):.2g}")
            if low > math.log(_LARGEST_ACCOUNT):
                break
            slope = max((miss - last[1]) / (at - last[0]), 0.1) if last else slope
            last, at = (at, miss), at - min(max(miss / slope, -_FURTHEST * 2), _FURTHEST * 2)
            at = at if low < at < high else (low + high) / 2
        return None

    def _final_equity(self, fee: float, slips: bool = True) -> float:
        return self._replayed(_Replay(fee, slips, self._perpetual))

    def _replayed(self, account: "_Replay") -> float:
        for bar in self._bars:
            account.trade(bar)
            if account.equity <= 0:
                return _NOTHING
        return max(account.cash, _NOTHING)


class _Replay:
    """The second account."""

    size = 1.0
    """The money behind it, as a multiple of the first's."""

    def __init__(self, fee: float, slips: bool, perpetual: bool) -> None:
        self.cash, self._fee, self._slips = 1.0, fee, slips
        self.equity = 1.0
        """As the latest bar began."""
        self._credit = math.inf if perpetual else 0.0
        self._units = defaultdict[_Leg, float](float)

    def trade(self, bar: _Bar) -> None:
        units = self._units
        worth = {leg: units[leg] * price for leg, price in bar.prices.items()}
        self.cash += bar.flow * self.equity
        self.equity = equity = self.cash + _net(worth)
        for opens, orders in bar.batches:
            if not opens:
                for leg, target, fill in orders:
                    closed = units[leg] - target * equity
                    self._close(leg, closed, self._price(fill, closed))
                continue
            wanted, total = [], 0.0
            for leg, target, fill in orders:
                cash = target * equity - (held := worth.get(leg, 0.0))
                price = self._price(fill, cash / fill.price)
                cash = min(cash, fill.most_units / self.size * price * (1 + self._fee))
                worth[leg] = held + cash
                if cash > 0:
                    wanted.append((leg, cash, price))
                    total += cash
                elif cash:
                    self._close(leg, units[leg] * -cash / held, price)
            share = self.cash / total if total > self.cash + self._credit else 1.0
            for leg, cash, price in wanted:
                self._open(leg, cash * share, price)

    def _price(self, fill: Fill, units: float) -> float:
        return fill.price if self._slips else fill.market_price

    def _open(self, leg: _Leg, cash: float, price: float) -> None:
        cash, sign = min(cash, self.cash + self._credit), 1 if leg > 0 else -1
        self._units[leg] += cash / (price * (1 + sign * self._fee))
        self.cash -= sign * cash

    def _close(self, leg: _Leg, units: float, price: float) -> None:
        """This account may be below a target that the first was above, and then it adds."""
        if units < 0:
            self._open(leg, -units * price, price)
        else:
            sign = 1 if leg > 0 else -1
            self._units[leg] -= units
            self.cash += sign * units * price * (1 - sign * self._fee)


class _Resized(_Replay):
    """A second account of another size, with its own market impact and share of each bid."""

    def __init__(self, size: float, perpetual: bool) -> None:
        super().__init__(0.0, True, perpetual)
        self.size = size

    def _price(self, fill: Fill, units: float) -> float:
        """With the fill's own fee included."""
        if not fill.units:
            return fill.price
        worse = fill.fee / fill.units
        if fill.impact:
            impact = fill.impact * math.sqrt(self.size * abs(units) / fill.units)
            worse += fill.market_price * (min(impact, MOST_IMPACT) - fill.impact)
        return fill.price + (worse if fill.side == "buy" else -worse)


class _Legs(dict[tuple[int, str, bool], _Leg]):
    """Numbers the legs as they come, since a number is quicker to look up than a tuple."""

    def __init__(self) -> None:
        self.symbols: dict[_Leg, str] = {}

    def of(self, fill: Fill) -> _Leg:
        if (leg := self.get(key := (fill.position_id, fill.symbol, fill.short))) is None:
            leg = self[key] = (len(self) + 1) * (-1 if fill.short else 1)
            self.symbols[leg] = fill.symbol
        return leg


def _net(worth: Mapping[_Leg, float]) -> float:
    return sum([size if leg > 0 else -size for leg, size in worth.items()])


def _as_orders(bars: Iterable[BarOfFills], perpetual: bool) -> Iterator[_Bar]:
    """The first account's fills, with their sizes as shares of its equity."""
    cash, units, scales = 1.0, dict[_Leg, float](), dict[_Leg, float]()
    equity, flowed_before, legs = 1.0, 0.0, _Legs()
    for closes, fills, flowed in bars:
        cash += (amount := flowed - flowed_before)
        flow, flowed_before = amount / equity, flowed
        prices = {leg: closes[legs.symbols[leg]] * scales.get(leg, 1) for leg in units}
        worth = {leg: units[leg] * price for leg, price in prices.items()}
        equity, batches, traded = max(cash + _net(worth), _NOTHING), [], 0.0
        trades = _in_first_units(fills, legs, scales)
        for opens, run in groupby(trades, lambda trade: trade[1].opens):
            orders, batch = [], list(run)
            amounts = [fill.cash for _, fill in batch]
            cash, traded = cash + sum(amounts), traded + sum(map(abs, amounts))
            for leg, fill in batch:
                if opens:
                    units[leg] = units.get(leg, 0) + fill.units
                    worth[leg] = target = worth.get(leg, 0) + abs(fill.cash)
                    # Cash that other orders had a claim on is no more free in the second account.
                    if (cash < DUST * equity and not perpetual) or fill.most_units < math.inf:
                        target += fill.unfilled
                elif (target := units.pop(leg) - fill.units) > _ROUNDING * fill.units:
                    units[leg] = target
                else:
                    target = 0.0
                orders.append(_Order(leg, target / equity, fill))
            batches.append((opens, orders))
        yield _Bar(prices, batches, traded / equity, flow)


def _in_first_units(
    fills: Sequence[Fill], legs: _Legs, scales: dict[_Leg, float]
) -> Iterator[tuple[_Leg, Fill]]:
    """The trades among these fills, as if no coin had been redenominated.

    `scales` is kept up to date with how many of its present units each leg's first unit is.
    """
    for fill in fills:
        leg = legs.of(fill)
        if not fill.market_price:
            scales[leg] = scales.get(leg, 1) * fill.units ** (1 if fill.opens else -1)
        elif scale := scales.get(leg):
            yield (
                leg,
                fill._replace(
                    price=fill.price * scale,
                    market_price=fill.market_price * scale,
                    units=fill.units / scale,
                    most_units=fill.most_units / scale,
                ),
            )
        else:
            yield leg, fill
