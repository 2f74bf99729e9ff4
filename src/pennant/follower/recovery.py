"""A start with a ledger that lacks some of Pennant's orders: a new one, or an old copy."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal

from pennant.follower.account import RealAccount
from pennant.follower.exchange import Exchange, Failure, from_seconds
from pennant.following import Client, Market
from pennant.following.account import NO_BALANCE, ZERO
from pennant.following.ledger import Coin

log = logging.getLogger(__name__)


async def is_out_of_date(client: Client, account: RealAccount, exchange: Exchange) -> bool:
    """Whether Pennant has traded since the ledger was written, as when it comes from a backup.

    Sales may be due, so it asks only about the coins whose balances the ledger cannot explain.
    """
    ledger = client.ledger
    try:
        balances = await account.balances()
        if balances.get(ledger.quote, NO_BALANCE).total == ledger.funds + ledger.cash_flow:
            return False
        changed = []
        for symbol, market in (await exchange.markets()).items():
            gained = balances.get(market.base, NO_BALANCE).total
            if coin := ledger.coins.get(symbol):
                gained -= ledger.units(symbol) + (coin.others or ZERO)
            ordered = ledger.unfilled(symbol, "buy" if gained > 0 else "sell")
            changed += [symbol] * bool(market.tradable(abs(gained) - ordered, market.price))
        orders = await account.past_orders(changed, ledger.as_of)
    except Failure as failure:
        log.warning("The ledger could not be checked against the past orders: %s", failure)
        return False
    known = {*ledger.tickets, *(fill.order_id for fill in client.file.fills())}
    return any(order.time > ledger.as_of and order.id not in known for order in orders)


async def look_for_past_orders(
    client: Client, account: RealAccount, markets: Mapping[str, Market]
) -> None:
    """Cancel a lost ledger's bids, and have the user asked about the coins that it may have traded.

    The orders give only an estimate. They do not show a coin that the user has since sold and
    bought again, or that was redenominated, so nothing is sold on their word alone.
    """
    await account.cancel_strays()
    balances = await account.balances()
    totals = {s: balances.get(market.base, NO_BALANCE).total for s, market in markets.items()}
    held = [s for s, market in markets.items() if market.tradable(totals[s], market.price)]
    bought: dict[str, Decimal] = defaultdict(Decimal)
    for order in await account.past_orders(held, from_seconds(0)):
        bought[order.symbol] = max(bought[order.symbol] + order.units, ZERO)
    ledger = client.ledger.model_copy(deep=True)
    for symbol, market in markets.items():
        estimate, booked = min(bought[symbol], totals[symbol]), ZERO
        if symbol in ledger.coins:
            booked = ledger.units(symbol) + ledger.unfilled(symbol, "buy")
        if market.tradable(max(estimate, booked), market.price):
            coin = ledger.coins.setdefault(symbol, Coin(base=market.base, price=market.price))
            coin.estimate, ledger.is_recovering = estimate, True
    for holding in ledger.holdings.values():
        holding.sized = False
    client.keep(ledger)
