"""Cross margin: whether an account would have been liquidated at a bar's worst prices.

The test is made at each close of the finest bars that there are. Stretches in which even the
widest prices leave enough margin are passed over.
"""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import cast

import numpy as np

from pennant.strategy.data.screening import highs_against_shorts, without_suspects
from pennant.strategy.data.tape import Tape
from pennant.strategy.times import DAY, MILLISECOND, ceil, floor
from pennant.strategy.trading.account import Fill
from pennant.strategy.trading.bids import RestingBids
from pennant.strategy.trading.events import Event
from pennant.strategy.trading.position import Position

MAINTENANCE_MARGIN = 0.02
"""As a share of the positions' worth. Exchanges ask 0.4% for BTC, and more for small coins."""
_A_DAYS_COSTS = 0.05
"""More than the fees and the funding of a day, as a share of the positions' worth."""

_Ranges = dict[str, tuple[float, float]]


def is_safe(
    equity: float,
    positions: Sequence[Position],
    bids: Mapping[str, RestingBids],
    tapes: Mapping[str, Tape],
    span: tuple[int, int],
) -> bool:
    """Whether no prices in the bars of this span, of a day at most, could bring a liquidation."""
    needed, unknown = 0.0, (np.nan, np.nan)
    ranges = {name: _ranges(tape, *span) for name, tape in tapes.items()}
    for position in positions:
        spare = MAINTENANCE_MARGIN + _A_DAYS_COSTS + position.costs.write_off
        for leg in position.legs:
            low, high = ranges[position.strategy].get(leg.symbol, unknown)
            if not low <= (last := leg.quote.last) <= high or leg.quote.doubted:
                low, high = min(low, last, leg.quote.printed), max(high, last, leg.quote.printed)
            most = abs(leg.units) + (leg.order.cash / low if leg.order else 0)
            needed += most * (high - low + high * spare)
    for name, one in bids.items():
        for coin in one.cash.nonzero()[0].tolist():
            price, (low, _) = one.prices.item(coin), ranges[name].get(one.symbols[coin], unknown)
            if not low > price:
                spare = MAINTENANCE_MARGIN + _A_DAYS_COSTS + one.terms.costs.write_off
                needed += one.cash.item(coin) * (1 - low / price + spare)
    return needed < equity


def next_close(
    positions: Sequence[Position],
    bids: Mapping[str, RestingBids],
    tapes: Mapping[str, Tape],
    time: int,
) -> int:
    """The first close after `time` of the finest bars of any coin that is held or bid for."""
    coins = [(one.strategy, symbol) for one in positions for symbol in one.symbols]
    coins += [(name, s) for name, one in bids.items() for s in compress(one.symbols, one.cash)]
    bars = {_finest(tapes[name], symbol, time + 1).market.bar for name, symbol in coins}
    return min((floor(time, bar) + bar for bar in bars), default=time + DAY)


def took_profit(events: Sequence[Event], close: int) -> list[Fill]:
    """The events that are fills at a take-profit line inside the candle that ends at `close`."""
    ids = {one.id for one in events if isinstance(one, Position) and one.reason == "stop_profit"}
    fills = (one for one in events if isinstance(one, Fill) and one.position_id in ids)
    return [fill for fill in fills if fill.time == close - MILLISECOND and not fill.opens]


def liquidation_prices(
    cash: float,
    positions: Sequence[Position],
    undone: Sequence[Fill],
    tapes: Mapping[str, Tape],
    close: int,
) -> dict[str, float] | None:
    """Each coin's worst price in the bar that ends at `close`, if the margin fell short there.

    Strategies on opposite sides of a coin count net. Fills that took a profit inside the bar
    are `undone`, since its worst prices may have come first.
    """
    held = [(p.strategy, x.symbol, x.units, x.quote.last) for p in positions for x in p.legs]
    held += [(one.strategy, one.symbol, -one.change, one.price) for one in undone]
    net, prices = dict[str, float](), dict[str, float]()
    for _, symbol, units, _ in held:
        net[symbol] = net.get(symbol, 0.0) + units
    for strategy, symbol, _, last in held:
        worst = _worst(tapes[strategy], symbol, close, short=net[symbol] < 0)
        prices[symbol] = worst if worst > 0 else prices.get(symbol, last)
    worths = [units * prices[symbol] for symbol, units in net.items()]
    equity = cash - sum(one.cash for one in undone) + sum(worths)
    return prices if equity <= MAINTENANCE_MARGIN * sum(map(abs, worths)) else None


def _finest(tape: Tape, symbol: str, time: int) -> Tape:
    known = symbol in tape.market.symbols
    return (known and tape.finer((symbol,), ceil(time, tape.market.bar))) or tape


def _worst(tape: Tape, symbol: str, close: int, short: bool) -> float:
    """NaN unless a bar ends then. Exchanges go by a mark price, so a bad print does not count."""
    market = _finest(tape, symbol, close).market
    if close % market.bar or symbol not in market.symbols:
        return np.nan
    bars = market.between(close, close + 1)
    prices = highs_against_shorts(bars) if short else without_suspects(bars)["low"]
    return prices.item(0, market.symbols.index(symbol))


def _ranges(tape: Tape, start: int, end: int) -> _Ranges:
    """Each coin's lowest and highest price in the bars that overlap the span.

    A coin is left out if they are not known yet, or if it changes its units there.
    """
    market = tape.market
    first, last = floor(start, market.bar) + market.bar, ceil(end, market.bar)
    if (noted := tape.notes.get(_ranges)) is None or noted[0] != (first, last):
        found: _Ranges = {}
        if last < market.end:
            bars = market.between(first, last + 1)
            lows = np.fmin.reduce(bars["low"], initial=np.inf).tolist()
            highs = np.fmax.reduce(bars["high"], initial=0).tolist()
            found = dict(zip(market.symbols, zip(lows, highs, strict=True), strict=True))
            for _, coin in bars.breaks:
                found.pop(market.symbols[coin], None)
        noted = tape.notes[_ranges] = (first, last), found
    return cast(_Ranges, noted[1])
