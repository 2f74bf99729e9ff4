"""Checking the ledger against an account of perpetuals, which Pennant has to itself.

The exchange can close a position: at a liquidation, by auto-deleveraging, or at a delisting. No
finding here holds up a close, and no move of a price does: a reduce-only order can do no harm.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal

from pennant.following.account import SIGNS, ZERO, Fill, Market, Notes, Statement, plain, sign
from pennant.following.ledger import Ledger, side_of
from pennant.following.reconcile import Doubts

PAUSE = timedelta(days=1)
"""How long a coin is not opened again after something else has closed it."""
_LAG = timedelta(minutes=1)
"""A position can lag behind a fill, so a difference that nothing explains must last this long."""
_CAUSES = {
    "autoclose": "a liquidation",
    "adl_autoclose": "auto-deleveraging",
    "settlement_autoclose": "the contract's delisting",
}
"""By the start of the client order id that Binance gives its own orders."""


def reconcile(
    ledger: Ledger,
    statement: Statement,
    markets: Mapping[str, Market],
    max_leverage: float,
    now: datetime,
    notes: Notes,
) -> tuple[Doubts, bool]:
    """Book payments and what has been closed. Also gives whether there may be others' positions."""
    for symbol in ledger.coins.keys() & markets.keys():
        coin, market = ledger.coins[symbol], markets[symbol]
        coin.price, coin.amount_step = market.price, market.amount_step
    if statement.positions is None:
        return Doubts(), True
    ledger.began = ledger.began or now
    ledger.book_payments(statement.payments)
    barred = _badly_set(statement, max_leverage, markets)
    foreign = [s for s, units in statement.positions.items() if units and s not in ledger.coins]
    for symbol, coin in ledger.coins.items():
        actual = statement.positions.get(symbol, ZERO)
        if actual and symbol not in markets:
            notes.add(f"Cannot close {symbol}: it is halted, or is being delisted", urgent=True)
        if differs := actual != ledger.units(symbol):
            has_lasted = now - coin.doubts.setdefault("balance", now) >= _LAG
            # An order whose outcome is not known may be the cause. A bid is withdrawn to find out.
            is_sure = has_lasted and not any(ledger.unfilled(symbol, side) for side in SIGNS)
            _book_closed(ledger, symbol, actual, statement.outside_fills, is_sure, now, notes)
            if (differs := actual != ledger.units(symbol)) and is_sure:
                foreign.append(symbol)
            elif has_lasted:
                barred[symbol] = f"The position in {symbol} is not what the ledger says"
        if not differs:
            coin.doubts = {}
        if coin.closed_at and now < coin.closed_at + PAUSE:
            barred[symbol] = (
                f"Left out: {symbol} was closed outside Pennant, and is not opened again before "
                f"{coin.closed_at + PAUSE:%F %H:%M} UTC"
            )
    if foreign:
        notes.add(
            f"Nothing is opened: the account has more {', '.join(sorted(foreign))} than Pennant's "
            "orders explain. Close that on the exchange; Pennant needs an account of its own",
            urgent=True,
        )
    return Doubts(barred=barred), bool(foreign)


def _badly_set(
    statement: Statement, max_leverage: float, markets: Mapping[str, Market]
) -> dict[str, str]:
    """The coins whose settings must be mended first. The leverage leaves room for a loss."""
    least, found = int(max_leverage) + 1, {}
    for symbol in markets:
        if symbol in statement.isolated:
            found[symbol] = (
                f"Left out: {symbol} is on isolated margin. Set its margin mode to Cross"
            )
        elif statement.leverage.get(symbol, least) < least:
            found[symbol] = (
                f"Left out: the leverage of {symbol} is {statement.leverage[symbol]}x, too low for "
                f"the margin to last. Set it to {least}x or more; that changes no position's size"
            )
    return found


def _book_closed(
    ledger: Ledger,
    symbol: str,
    actual: Decimal,
    outside: list[Fill],
    is_sure: bool,
    now: datetime,
    notes: Notes,
) -> None:
    """Book what has left the position: at the outside fills' prices, or if sure at the last."""
    coin, held = ledger.coins[symbol], ledger.units(symbol)
    side, since = sign(held), coin.closed_at or ledger.began or now
    gone = min(side * (held - actual), abs(held))
    if gone <= 0:
        return
    fills: list[Fill] = []
    for fill in sorted(outside, key=lambda fill: fill.time, reverse=True):
        if (fill.symbol, fill.side) == (symbol, side_of(-held)) and fill.time > since:
            fills += [fill] * (_total(fills) < gone)
    if _total(fills) != gone:
        if not is_sure:
            return
        estimate = Fill(
            time=now,
            order_id="estimate",
            symbol=symbol,
            side=side_of(-held),
            amount=gone,
            cost=gone * coin.price,
        )
        fills = [estimate]
    for fill in reversed(fills):
        ledger.book_fill(fill)
    ledger.forget(symbol, gone, side)
    coin.closed_at = max(now, fills[0].time)
    for lot in ledger.holdings.values():
        lot.sized &= lot.symbol != symbol
    cause = _CAUSES.get(fills[0].order_id.partition("-")[0], "an order that was not Pennant's")
    notes.add(
        f"{plain(gone)} of the {'long' if side > 0 else 'short'} in {symbol} was closed by "
        f"{cause}. It is not opened again for a day, and what it hedged is cut",
        urgent=True,
    )


def _total(fills: list[Fill]) -> Decimal:
    return sum((fill.amount for fill in fills), ZERO)
