"""A start with no ledger, on an account that may have followed Pennant before."""

from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal

from pennant.follower.account import RealAccount
from pennant.following import Client, Market
from pennant.following.account import NO_BALANCE, ZERO
from pennant.following.ledger import Coin


async def look_for_past_orders(
    client: Client, account: RealAccount, markets: Mapping[str, Market]
) -> None:
    """Cancel a lost ledger's bids, and have the user asked about the coins that it may have bought.

    The orders give only an estimate. They do not show a coin that the user has since sold and
    bought again, or that was redenominated, so nothing is sold on their word alone.
    """
    await account.cancel_strays()
    balances = await account.balances()
    totals = {s: balances.get(market.base, NO_BALANCE).total for s, market in markets.items()}
    held = [s for s, market in markets.items() if market.tradable(totals[s], market.price)]
    bought: dict[str, Decimal] = defaultdict(Decimal)
    for order in await account.past_orders(held):
        bought[order.symbol] = max(bought[order.symbol] + order.units, ZERO)
    ledger = client.ledger.model_copy(deep=True)
    for symbol, units in bought.items():
        market, estimate = markets[symbol], min(units, totals[symbol])
        if market.tradable(estimate, market.price):
            ledger.coins[symbol] = Coin(base=market.base, price=market.price, estimate=estimate)
            ledger.is_recovering = True
    client.keep(ledger)
