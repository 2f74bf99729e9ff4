"""Bids and lines as the prices that a client gives an exchange."""

import math
from collections.abc import Mapping

from pennant.service.schemas import Order
from pennant.strategy.times import to_datetime
from pennant.strategy.trading.bids import RestingBids
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.sizing import DUST


def orders_of(strategy: str, bids: RestingBids) -> list[Order]:
    orders, terms, equity = [], bids.terms, bids.terms.equity
    due = terms.lines.due(bids.valid_until)
    ends, sell_by = to_datetime(bids.valid_until), to_datetime(due) if due else None
    has_lines = terms.lines.at(0) != (math.inf, -math.inf)
    targets = stops = dict[str, float]()
    for coin in (bids.cash > DUST * equity).nonzero()[0].tolist():
        symbol, price = bids.symbols[coin], bids.prices.item(coin)
        if has_lines:
            scale = 1.0 if terms.line_scales is None else terms.line_scales.item(coin)
            targets, stops = line_prices(terms.lines.scaled(scale), {symbol: price}, {})
        orders.append(
            Order(
                strategy=strategy,
                symbol=symbol,
                price=price,
                weight=bids.cash.item(coin) / equity,
                valid_until=ends,
                stop_price=stops.get(symbol),
                target_price=targets.get(symbol),
                sell_by=sell_by,
            )
        )
    return orders


def line_prices(
    lines: Lines,
    entries: Mapping[str, float],
    weights: Mapping[str, float],
    age: int = 0,
    peak: float = 0.0,
) -> tuple[dict[str, float], dict[str, float]]:
    """Give each coin's target and stop price, supposing that all coins gain or lose alike.

    A coin with a negative weight is short, so its stop is above its entry. A line that no price
    can reach is left out.
    """

    def prices_at(level: float) -> dict[str, float]:
        moves = {symbol: -level if weights.get(symbol, 0) < 0 else level for symbol in entries}
        return {s: float(entries[s] * (1 + x)) for s, x in moves.items() if -1 < x < math.inf}

    target, stop = lines.at(age, peak)
    return prices_at(target), prices_at(stop)
