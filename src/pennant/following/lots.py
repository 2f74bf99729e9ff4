"""Keeping the ledger's lots in step with the service's positions and bids. No order is made."""

from collections import defaultdict
from collections.abc import Mapping, Set
from datetime import datetime, timedelta
from decimal import Decimal
from math import isclose

from pennant.following.account import ZERO, Market, sign
from pennant.following.ledger import Bid, Holding, Ledger, Lot
from pennant.following.trust import Trust
from pennant.service.schemas import Order, Portfolio, PositionView

_FILL_IS_KNOWN = timedelta(minutes=2)
"""After a bid's end, by when the service has said whether it counted a fill."""


def decimal(value: float) -> Decimal:
    return Decimal(str(value))


def at_market(portfolio: Portfolio) -> dict[str, list[PositionView]]:
    """By holding. A sell and a new buy of one coin share it, so the coins need not be traded."""
    found = defaultdict(list)
    for position in portfolio.positions:
        for symbol, weight in position.weights.items():
            if weight and not position.from_bid:
                found[f"{position.strategy} {symbol}"].append(position)
    return dict(found)


def resting(portfolio: Portfolio) -> dict[str, Order]:
    """By bid. One that is withdrawn and stated again is the same bid, with the same allowance."""
    return {f"{o.strategy} {o.symbol} {o.valid_until.isoformat()}": o for o in portfolio.orders}


def follow_positions(
    ledger: Ledger, portfolio: Portfolio, budget: Decimal, undecided: Set[str]
) -> None:
    """Open, resize and close holdings. Those of an `undecided` strategy are not closed."""
    wanted = at_market(portfolio)
    for key, positions in wanted.items():
        strategy, symbol = key.rsplit(" ", 1)
        if not (lot := ledger.holdings.get(key)):
            lot = ledger.holdings[key] = Holding(strategy=strategy, symbol=symbol)
        ids = [one.id for one in positions]
        sizing = [
            float(budget),
            sum(one.weights[symbol] for one in positions),
            sum(one.units.get(symbol, 0) for one in positions),
        ]
        paid = _paid(positions, symbol)
        if set(ids) - set(lot.positions):
            lot.closed = lot.sized = False
        redenominated = paid != 0 and isclose(paid, lot.paid) and sizing[:2] == lot.sizing[:2]
        lot.sized &= sizing == lot.sizing or redenominated
        lot.positions, lot.sizing, lot.paid = ids, sizing, paid
        lot.weight_now = sum(one.weights_now.get(symbol, 0) for one in positions)
        if sign(lot.units) != sign(lot.weight):  # It changes sides, so what it holds is closed.
            ledger.release(lot, lot.units)
        _take_exits(lot, positions)
    for key in ledger.holdings.keys() - wanted.keys():
        if (lot := ledger.holdings[key]).strategy not in undecided:
            lot.closed, lot.positions = True, []


def follow_bids(ledger: Ledger, portfolio: Portfolio, equity: Decimal) -> None:
    for key, order in resting(portfolio).items():
        price = decimal(order.price)
        if not (bid := ledger.bids.get(key)):
            names = order.model_dump(include={"strategy", "symbol", "valid_until"})
            bid = ledger.bids[key] = Bid(**names, price=price, allowance=None)
        if bid.allowance is None:
            bid.allowance = max(decimal(order.weight) * equity - bid.units * price, ZERO)
        if not bid.counted:
            bid.price, bid.sell_by = price, order.sell_by
            bid.stop_price, bid.target_price = _price(order.stop_price), _price(order.target_price)
    for bid in ledger.bids.values():
        positions = [
            one
            for one in portfolio.positions
            if one.from_bid and one.strategy == bid.strategy
            if one.id in bid.positions or isclose(one.entry_prices.get(bid.symbol, 0), bid.price)
        ]
        counted = _paid(positions, bid.symbol) / float(bid.price)
        bid.positions = [one.id for one in positions]
        if counted:
            _take_exits(bid, positions)
        if counted < bid.counted and not isclose(counted, bid.counted):
            ledger.release(bid, bid.units * decimal(1 - counted / bid.counted))
            bid.closed |= not counted
        elif not (counted or bid.sell_by) and portfolio.as_of > bid.valid_until + _FILL_IS_KNOWN:
            bid.closed = True  # No clock would sell it, and no sell will come.
        bid.counted = counted


def close_due(ledger: Ledger, trust: Trust, markets: Mapping[str, Market], now: datetime) -> None:
    """The exits that need no word from the service. Then what has closed is made spare."""
    for key, lot in ledger.lots.items():
        watched = lot.strategy in trust.well and (not isinstance(lot, Bid) or lot.counted)
        if lot.units and not watched and (market := markets.get(lot.symbol)):
            side, stop, target = sign(lot.units), lot.stop_price, lot.target_price
            lot.closed |= stop is not None and side * (market.price - stop) <= 0
            lot.closed |= target is not None and side * (market.price - target) >= 0
        lot.closed |= lot.sell_by is not None and now >= lot.sell_by
        if lot.closed:
            ledger.release(lot, lot.units)
        if lot.units or ledger.order_for(key):
            continue
        if isinstance(lot, Bid) and now > lot.valid_until + _FILL_IS_KNOWN:
            del ledger.bids[key]
        elif isinstance(lot, Holding) and not lot.positions:
            del ledger.holdings[key]


def _paid(positions: list[PositionView], symbol: str) -> float:
    return sum(one.units.get(symbol, 0) * one.entry_prices.get(symbol, 0) for one in positions)


def _take_exits(lot: Lot, positions: list[PositionView]) -> None:
    times = [one.apex_time for one in positions if one.apex_time]
    lot.sell_by = max(times) if len(times) == len(positions) else None
    lot.stop_price = lot.target_price = None
    # Several coins are sold on their weighted return, and not at any one price.
    if len(positions) == len(positions[0].weights) == 1:
        lot.stop_price = _price(positions[0].stop_prices.get(lot.symbol))
        lot.target_price = _price(positions[0].target_prices.get(lot.symbol))


def _price(value: float | None) -> Decimal | None:
    return None if value is None else decimal(value)
