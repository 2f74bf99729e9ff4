"""From a ledger, a reply and an account to the next orders. It reads no clock, disk or network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal

from pennant.following import lots
from pennant.following.account import ZERO, Balance, Market, Order, Report, Steps, round_down
from pennant.following.ledger import Coin, Ledger, Ticket
from pennant.following.trust import FRESH, Trust, trust_in
from pennant.service import schemas

ID_PREFIX = "pennant"
BAND = Decimal("0.02")
"""A holding this near to its size, as a share of that, is left alone."""
_WORTH_RESTING = timedelta(seconds=10)
_NOTHING = Balance(free=ZERO, total=ZERO)


@dataclass(frozen=True)
class Terms:
    budget: Decimal
    fee: Decimal
    slippage: Decimal


@dataclass(frozen=True)
class Account:
    reports: Sequence[Report]
    balances: Mapping[str, Balance]
    markets: Mapping[str, Market]


def rebalance(
    ledger: Ledger,
    portfolio: schemas.Portfolio | None,
    account: Account,
    terms: Terms,
    now: datetime,
    new_id: Callable[[], str],
) -> tuple[Ledger, Steps]:
    """The new ledger has the orders in it, so it must be kept before any of them is sent."""
    known = ledger.tickets.keys()
    strangers = [
        one.id
        for one in account.reports
        if one.state == "open" and one.id.startswith(ID_PREFIX) and one.id not in known
    ]
    unheard = known - {one.id for one in account.reports}
    notes = [f"No report on the order to {ledger.tickets[one].order}" for one in sorted(unheard)]
    trust, ledger = trust_in(portfolio, ledger, now), ledger.model_copy(deep=True)
    if strangers:
        trust = replace(trust, buying=set())
        notes.append(
            f"No buys: the open order {strangers[0]} is not in this ledger. Use the ledger that "
            "made it or, if that is lost, cancel its orders and sell its coins"
        )
    settled = not ledger.is_trading()
    ledger.book(account.reports, now)
    if settled:
        ledger.funds = account.balances.get(ledger.quote, _NOTHING).total - ledger.cash_flow
    notes += ledger.write_off(account.balances, now)
    return ledger, _Round(ledger, trust, account, terms, now, new_id, notes).steps()


class _Round:
    def __init__(
        self,
        ledger: Ledger,
        trust: Trust,
        account: Account,
        terms: Terms,
        now: datetime,
        new_id: Callable[[], str],
        notes: list[str],
    ) -> None:
        self._ledger, self._trust, self._terms, self._now = ledger, trust, terms, now
        self._markets, self._balances, self._new_id = account.markets, account.balances, new_id
        self._notes = [*trust.notes, *notes]
        self._cancel: list[Order] = []
        self._place: list[Order] = []
        for symbol in ledger.coins.keys() & account.markets.keys():
            ledger.coins[symbol].price = account.markets[symbol].price
        self._wallet = account.balances.get(ledger.quote, _NOTHING)
        held = (ledger.units(symbol) * coin.price for symbol, coin in ledger.coins.items())
        self._equity = sum(held, min(terms.budget, ledger.funds) + ledger.cash_flow)
        self._capital = max(self._equity, ZERO) if terms.budget else ZERO

    def steps(self) -> Steps:
        ledger, portfolio = self._ledger, self._trust.portfolio
        if portfolio:
            ledger.as_of = min(portfolio.as_of, self._now)
            ledger.last_event_id = portfolio.last_event_id
            lots.follow_positions(ledger, portfolio, self._terms.budget)
            lots.follow_bids(ledger, portfolio, self._capital)
        for lot in () if self._terms.budget else ledger.holdings.values():
            ledger.release(lot, lot.units)
            lot.sized = False
        lots.close_due(ledger, self._trust, self._markets, self._now)
        stated = lots.resting(portfolio) if portfolio else None
        self._withdraw(stated)
        # Before the sales, since a holding may take over coins that would be sold.
        wanted = lots.at_market(portfolio) if portfolio else {}
        lacking = {key: self._resize(key, positions) for key, positions in wanted.items()}
        for symbol in ledger.coins:
            self._sell(symbol)
        for key, units in lacking.items():
            self._top_up(key, units)
        for key, order in (stated or {}).items():
            self._bid(key, order)
        notes = list(dict.fromkeys(self._notes))
        return Steps(cancel=self._cancel, place=self._place, notes=notes, equity=self._equity)

    def _withdraw(self, stated: Mapping[str, schemas.Order] | None) -> None:
        """With no word from the service, a bid stands for as long as it was meant to."""
        for ticket in self._ledger.tickets.values():
            order, key = ticket.order, ticket.lot or ""
            if not (bid := self._ledger.bids.get(key)) or ticket.missing_since:
                continue
            ended = bid.closed or self._now >= bid.valid_until or not self._terms.budget
            market = self._markets.get(bid.symbol)
            moved = market and order.price != round_down(bid.price, market.price_step)
            if ended or moved or (stated is not None and key not in stated):
                self._cancel.append(order)

    def _resize(self, key: str, positions: list[schemas.PositionView]) -> Decimal:
        """Move units between the holding and the spare ones. Gives those that must be bought."""
        ledger, lot = self._ledger, self._ledger.holdings[key]
        if lot.closed or lot.sized or not self._terms.budget or ledger.order_for(key):
            return ZERO
        if not (market := self._market(lot.symbol)):
            return ZERO
        weight = lots.decimal(sum(one.weights[lot.symbol] for one in positions))
        size = weight * self._capital / market.price
        if (gap := size - lot.units) > BAND * size:
            if lot.strategy not in self._trust.buying or ledger.is_selling(lot.symbol):
                return ZERO
            joined = market.tradable(lot.units, market.price)  # It may hold an old trade's dust.
            if not joined and all(self._is_past(one) for one in positions):
                self._notes.append(f"Left out: {lot.strategy}'s buy of {lot.symbol} has expired")
                return ZERO
            ledger.release(lot, -min(gap, ledger.coins[lot.symbol].spare))
            gap = size - lot.units
        if abs(gap) > BAND * size and market.tradable(abs(gap), market.price):
            if gap > 0:
                return gap
            ledger.release(lot, round_down(-gap, market.amount_step))
        elif not lot.units:
            self._too_small(lot.symbol)
            return ZERO
        lot.sized = True
        return ZERO

    def _is_past(self, position: schemas.PositionView) -> bool:
        """A trade that a clock ends is worth joining only at its start."""
        assert self._trust.portfolio
        age = self._trust.portfolio.as_of - position.signal_time
        return bool(position.apex_time or position.apex_minutes) and age > FRESH

    def _sell(self, symbol: str) -> None:
        coin = self._ledger.coins[symbol]
        if not coin.spare or self._ledger.is_selling(symbol):
            return
        if not (market := self._market(symbol)) or not market.tradable(coin.spare, market.price):
            return
        free = self._balances.get(coin.base, _NOTHING).free
        if amount := market.tradable(min(coin.spare, free), market.price):
            self._order(None, symbol, "market", amount, None)
        else:
            self._notes.append(f"{coin.base} is due to be sold, but is not free in the account")

    def _top_up(self, key: str, units: Decimal) -> None:
        if units:
            symbol = self._ledger.holdings[key].symbol
            market = self._markets[symbol]
            # A limit bounds the cost, as a market order would not. It is at least a step up.
            over = max(market.price * self._terms.slippage, market.price_step)
            limit = round_down(market.price + over, market.price_step)
            self._buy(key, symbol, "immediate", units, limit)

    def _bid(self, key: str, order: schemas.Order) -> None:
        ledger = self._ledger
        if self._now > order.valid_until - _WORTH_RESTING or not self._terms.budget:
            return
        bid = ledger.bids[key]
        if bid.closed or bid.strategy not in self._trust.buying or ledger.order_for(key):
            return
        # The service cannot allow for an earlier bid that may still fill, or for a fill that it
        # did not count.
        if ledger.is_selling(bid.symbol) or any(
            ledger.order_for(name) or (one.units and not one.counted)
            for name, one in ledger.bids.items()
            if name != key and (one.strategy, one.symbol) == (bid.strategy, bid.symbol)
        ):
            return
        if not (market := self._market(bid.symbol)):
            return
        if not 0 < (price := round_down(bid.price, market.price_step)) < market.price:
            self._notes.append(f"Left out: the bid for {bid.symbol} is not below the market")
            return
        fee = self._terms.fee
        units = min(bid.allowance, lots.decimal(order.weight) * self._capital) / price / (1 + fee)
        if market.tradable(units, price):
            self._buy(key, bid.symbol, "resting", units, price)
        elif not bid.units:
            self._too_small(bid.symbol)

    def _buy(
        self,
        key: str,
        symbol: str,
        kind: Literal["immediate", "resting"],
        units: Decimal,
        price: Decimal,
    ) -> None:
        market, affordable = self._markets[symbol], self._cash() / (price * (1 + self._terms.fee))
        if affordable < market.tradable(units, price):
            if self._cancel or any(not one.lot for one in self._ledger.tickets.values()):
                return  # Cash is on its way.
            self._notes.append(f"Too little cash is free for all of {symbol}")
        if amount := market.tradable(min(units, affordable), price):
            self._order(key, symbol, kind, amount, price)

    def _cash(self) -> Decimal:
        """What is free both in the budget and on the exchange, whatever then fills."""
        own, free = self._terms.budget + self._ledger.cash_flow, self._wallet.free
        for ticket in self._ledger.tickets.values():
            claim = ticket.unspent * (1 + self._terms.fee)
            locked = ticket.unspent if ticket.booked.state == "open" else ZERO
            own, free = own - claim, free - (claim - locked)
        return max(min(own, free), ZERO)

    def _order(
        self,
        lot: str | None,
        symbol: str,
        kind: Literal["market", "immediate", "resting"],
        amount: Decimal,
        price: Decimal | None,
    ) -> None:
        side: Literal["buy", "sell"] = "buy" if lot else "sell"
        name = ID_PREFIX + self._new_id()
        order = Order(id=name, symbol=symbol, side=side, type=kind, amount=amount, price=price)
        unsent = Report(id=name, state="missing")
        self._ledger.tickets[name] = Ticket(order=order, lot=lot, booked=unsent)
        self._place.append(order)

    def _market(self, symbol: str) -> Market | None:
        if market := self._markets.get(symbol):
            self._ledger.coins.setdefault(symbol, Coin(base=market.base, price=market.price))
        else:
            self._notes.append(f"Left alone: {symbol} is not among the markets")
        return market

    def _too_small(self, symbol: str) -> None:
        self._notes.append(f"Left out: at this budget, {symbol} is below the smallest order")
