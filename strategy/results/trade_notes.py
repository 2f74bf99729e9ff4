"""What a result says of trades that ended oddly, and of orders that never filled."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pennant.strategy.results.track import Track
from pennant.strategy.trading.leg import LostOrder
from pennant.strategy.trading.position import Position
from pennant.strategy.wording import counted, some_of

_CAUSES = {
    "no_trade": "{coins} did not trade in time",
    "suspect_price": "{coins} traded only at a suspect price",
    "no_cash": "the cash for {coins} did not come in time from the sale of {sellers}",
}


def trade_notes(track: Track, guarded: bool) -> Iterator[str]:
    """Those of a guarded strategy's `track` are paper trades."""
    paper, end = "paper " * guarded, track.times[-1]
    if cut := [t for t in track.filled if t.exit_time == end and t.reason != "write_off"]:
        which = "The last position was" if len(cut) == 1 else f"{len(cut)} positions were"
        yield f"{which} still open, and counted at the last prices."
    if dead := [trade for trade in track.trades if trade.reason == "write_off"]:
        coins = _listed(leg.symbol for trade in dead for leg in trade.legs if leg.written_off)
        yield (
            f"{counted(len(dead), f'{paper}trade')} ended in a write-off: {coins} stopped trading "
            "before it could be sold, and counts at its last price less a discount "
            "(costs.write_off)."
        )
    yield from _lost_orders(track.trades, paper)


def _lost_orders(trades: Sequence[Position], paper: str) -> Iterator[str]:
    groups = defaultdict[tuple[str, str], list[tuple[str, LostOrder]]](list)
    for trade in trades:
        kind = "resize" if trade.entry_time is not None else "partial" if trade.filled else "buy"
        for leg in trade.legs:
            for order in leg.lost:
                groups[kind, order.cause].append((leg.symbol, order))
    for (kind, cause), lost in groups.items():
        sellers = _unsold(trades, {order for _, order in lost}) if cause == "no_cash" else ()
        why = _CAUSES[cause].format(
            coins=_listed(symbol for symbol, _ in lost), sellers=_listed(sellers) or "other coins"
        )
        what = counted(len(lost), paper + ("resize" if kind == "resize" else "buy"))
        after = " Each such trade had a partial fill, and its other coins were sold again."
        yield (
            f"{what} never filled: {why}.{after * (kind == 'partial')} "
            "To wait longer, raise costs.buy_timeout."
        )


def _unsold(trades: Sequence[Position], buys: set[LostOrder]) -> Iterator[str]:
    """The coins whose sales were still not done when these buys, which awaited them, were lost."""
    spans = {buy.ordered_at: buy.lost_at for buy in buys}
    for trade in trades:
        assert trade.sell and trade.exit_time is not None
        if trade.sell.time in spans and trade.exit_time >= spans[trade.sell.time]:
            yield from trade.entry_prices
        for leg in trade.legs:
            if any(not order.buys and order.ordered_at in spans for order in leg.lost):
                yield leg.symbol


def _listed(symbols: Iterable[str]) -> str:
    return some_of(sorted(set(symbols)), 10)
