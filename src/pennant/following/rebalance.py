"""From a ledger, a reply and an account to the next orders. It reads no clock, disk or network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from math import inf

from pennant.following import lots
from pennant.following.account import (
    NO_BALANCE,
    ZERO,
    Balance,
    Market,
    Notes,
    Order,
    OrderType,
    Report,
    Steps,
    plain,
    round_down,
)
from pennant.following.ledger import IN_FLIGHT, Coin, Ledger, Ticket
from pennant.following.reconcile import Doubts, reconcile
from pennant.following.trust import FRESH, Trust, trust_in
from pennant.service import schemas
from pennant.strategy.errors import PennantError

ID_PREFIX = "pennant"
ID_LENGTH = 18
"""Some exchanges take no more."""
BAND = Decimal("0.02")
"""A holding this near to its size, as a share of that, is left alone."""
_WORTH_RESTING = timedelta(seconds=10)
_FAILURES = 3
"""So many failed orders in a row are a warning, even if the exchange gave no reason."""


@dataclass(frozen=True)
class Terms:
    budget: Decimal
    fee: Decimal
    slippage: Decimal

    @classmethod
    def checked(cls, budget: float, fee: float = 0, slippage: float = 0) -> "Terms":
        if not 0 <= budget < inf:
            raise PennantError(f"budget must be an amount of 0 or more, not {budget}")
        if not (0 <= fee <= 0.05 and 0 <= slippage <= 0.05):
            raise PennantError("fee and slippage must be fractions from 0 to 0.05: 0.001 is 0.1%")
        return cls(*map(lots.decimal, (budget, fee, slippage)))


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
    answers: Mapping[str, Decimal] | None = None,
) -> tuple[Ledger, Steps]:
    """Give the next ledger and steps. The ledger has the orders in it, so save it before they go.

    `answers` say how many of a coin are Pennant's, by symbol, where the user has been asked.
    """
    trust, ledger = trust_in(portfolio, ledger, now), ledger.model_copy(deep=True)
    notes = Notes(trust.notes)
    strangers = [
        one.id
        for one in account.reports
        if one.state == "open" and one.id.startswith(ID_PREFIX) and one.id not in ledger.tickets
    ]
    if strangers:
        notes.add(
            "No buys: another ledger's orders are open on this account. Stop that follower or, if "
            "none runs, cancel them",
            urgent=True,
        )
    for name in sorted(ledger.tickets.keys() - {one.id for one in account.reports}):
        ticket = ledger.tickets[name]
        ticket.unheard_since = ticket.unheard_since or now
        urgent = now - ticket.unheard_since >= IN_FLIGHT
        notes.add(f"No report on the order to {ticket.order}", urgent=urgent)
    settled = not ledger.is_trading()
    ledger.book(account.reports, now)
    if settled:
        ledger.funds = account.balances.get(ledger.quote, NO_BALANCE).total - ledger.cash_flow
    funded = [one for one in trust.portfolio.strategies if one.capital] if trust.portfolio else []
    if ledger.is_recovering and not (funded and all(one.status == "ok" for one in funded)):
        answers = {}  # Recovered coins that no strategy takes over would be sold.
    doubts = reconcile(ledger, account.balances, account.markets, answers or {}, now, notes)
    if strangers or ledger.is_recovering:
        trust = replace(trust, buying=set())
    return ledger, _Round(ledger, trust, doubts, account, terms, now, new_id, notes).steps()


class _Round:
    def __init__(
        self,
        ledger: Ledger,
        trust: Trust,
        doubts: Doubts,
        account: Account,
        terms: Terms,
        now: datetime,
        new_id: Callable[[], str],
        notes: Notes,
    ) -> None:
        self._ledger, self._trust, self._terms, self._now = ledger, trust, terms, now
        self._markets, self._balances, self._new_id = account.markets, account.balances, new_id
        self._doubts, self._notes = doubts, notes
        self._cancel: list[Order] = []
        self._place: list[Order] = []
        self._wallet = account.balances.get(ledger.quote, NO_BALANCE)
        held = (
            ledger.units(symbol) * coin.price
            for symbol, coin in ledger.coins.items()
            if symbol in account.markets
        )
        self._equity = sum(held, min(terms.budget, ledger.funds) + ledger.cash_flow)
        self._capital = max(self._equity, ZERO) if terms.budget else ZERO

    def steps(self) -> Steps:
        ledger, portfolio = self._ledger, self._trust.portfolio
        if self._terms.budget != ledger.budget:
            self._change_budget()
        if ledger.funds < (1 - BAND) * self._terms.budget:
            self._notes.add(
                f"The account has too little {ledger.quote} for the budget, so the orders are "
                f"sized on {self._capital:,.2f}"
            )
        if portfolio:
            ledger.as_of = min(portfolio.as_of, self._now)
            if not self._trust.undecided:
                ledger.last_event_id = portfolio.last_event_id
                ledger.journal_began = portfolio.live.since if portfolio.live else None
            lots.follow_positions(ledger, portfolio, self._terms.budget, self._trust.undecided)
            lots.follow_bids(ledger, portfolio, self._capital)
        for lot in () if self._terms.budget else ledger.holdings.values():
            ledger.release(lot, lot.units)
            lot.sized = False
        believed = {s: m for s, m in self._markets.items() if s not in self._doubts.no_sales}
        lots.close_due(ledger, self._trust, believed, self._now)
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
        return Steps(
            cancel=self._cancel,
            place=self._place,
            notes=self._notes.all,
            warnings=self._notes.urgent,
            equity=self._equity,
        )

    def _change_budget(self) -> None:
        """Withdraw every bid, so that each is placed again at its share of the new budget."""
        ledger, budget = self._ledger, self._terms.budget
        if ledger.budget is not None and abs(self._capital - budget) > BAND * budget:
            self._notes.add(
                f"The budget is now {plain(budget)} {ledger.quote}. With the profit or loss so "
                f"far, the orders are sized on {self._capital:,.2f}",
                urgent=True,
            )
        ledger.budget = budget
        for bid in ledger.bids.values():
            bid.allowance = None
        for ticket in ledger.tickets.values():
            if ticket.lot in ledger.bids:
                ticket.withdrawn_at = ticket.withdrawn_at or self._now

    def _withdraw(self, stated: Mapping[str, schemas.Order] | None) -> None:
        """With no word from the service, a bid stands for as long as it was meant to."""
        for ticket in self._ledger.tickets.values():
            order, key = ticket.order, ticket.lot or ""
            if not (bid := self._ledger.bids.get(key)):
                continue
            ended = bid.closed or self._now >= bid.valid_until or not self._terms.budget
            market = self._markets.get(bid.symbol)
            moved = market and order.price != round_down(bid.price, market.price_step)
            unstated = stated is not None and key not in stated
            if ended or moved or unstated or bid.symbol in self._doubts.no_buys:
                ticket.withdrawn_at = ticket.withdrawn_at or self._now
            if ticket.withdrawn_at and not ticket.missing_since:
                self._cancel.append(order)
                if self._now - ticket.withdrawn_at >= IN_FLIGHT:
                    self._notes.add(f"The {order} is not known to be cancelled", urgent=True)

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
            if ledger.is_selling(lot.symbol):
                return ZERO
            joined = market.tradable(lot.units, market.price)  # It may hold an old trade's dust.
            if not joined and all(self._is_past(one) for one in positions):
                self._notes.add(f"Left out: {lot.strategy}'s buy of {lot.symbol} has expired")
                return ZERO
            ledger.release(lot, -min(gap, ledger.coins[lot.symbol].spare))
            gap = size - lot.units
        if gap > BAND * size and self._buyable(market, gap, market.price):
            return gap if lot.strategy in self._trust.buying else ZERO
        if -gap > BAND * size and market.tradable(-gap, market.price):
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
        ledger, coin = self._ledger, self._ledger.coins[symbol]
        if not (market := self._markets.get(symbol)) or symbol in self._doubts.no_sales:
            return
        if not market.tradable(coin.spare, market.price):
            ledger.setbacks.pop(f"sell {symbol}", None)
            # Less than a step is rounding, and what lies beside a holding is sold with it.
            left = round_down(coin.spare, market.amount_step)
            if left and coin.spare == ledger.units(symbol):
                self._notes.add(
                    f"Cannot sell {plain(left)} {coin.base}: it is worth less than the exchange's "
                    "smallest order. It is sold when it is worth enough, or with the next sale",
                    urgent=True,
                )
            return
        if self._must_wait("sell", symbol) or ledger.is_selling(symbol):
            return
        free = self._balances.get(coin.base, NO_BALANCE).free
        if amount := market.tradable(min(coin.spare, free), market.price):
            self._order(None, symbol, "market", amount, None)
        else:
            self._notes.add(f"{coin.base} is due to be sold, but is not free in the account")

    def _top_up(self, key: str, units: Decimal) -> None:
        symbol, portfolio = self._ledger.holdings[key].symbol, self._trust.portfolio
        if units and portfolio and symbol in portfolio.halted:
            self._notes.add(f"Left out: the service says that {symbol} is halted")
        elif units:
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
            self._notes.add(f"Left out: the bid for {bid.symbol} is not below the market")
            return
        fee = self._terms.fee
        cash = min(bid.allowance or ZERO, lots.decimal(order.weight) * self._capital)
        units = cash / price / (1 + fee)
        if self._buyable(market, units, price):
            self._buy(key, bid.symbol, "resting", units, price)
        elif not bid.units:
            self._too_small(bid.symbol)

    def _buy(self, key: str, symbol: str, kind: OrderType, units: Decimal, price: Decimal) -> None:
        if self._must_wait("buy", symbol):
            return
        market, affordable = self._markets[symbol], self._cash() / (price * (1 + self._terms.fee))
        if affordable < market.tradable(units, price):
            # Cash is on its way from a sale or a cancellation, unless that one is stuck.
            if any(
                (not one.lot and not one.unheard_since and not one.missing_since)
                or (one.withdrawn_at and self._now - one.withdrawn_at < IN_FLIGHT)
                for one in self._ledger.tickets.values()
            ):
                return
            self._notes.add(f"Too little cash is free for all of {symbol}")
        if amount := self._buyable(market, min(units, affordable), price):
            self._order(key, symbol, kind, amount, price)

    def _buyable(self, market: Market, units: Decimal, price: Decimal) -> Decimal:
        """The most of `units` that can be bought, and sold again after a fee in the coin."""
        amount = market.tradable(units, price)
        return amount if market.tradable(amount * (1 - self._terms.fee), price) else ZERO

    def _must_wait(self, side: str, symbol: str) -> bool:
        """Say so if such orders have been failing, and whether it is too soon for another."""
        if not (setback := self._ledger.setbacks.get(f"{side} {symbol}")):
            return False
        self._notes.add(
            f"Cannot {side} {symbol}, and will keep trying: {setback.reason}",
            urgent=setback.is_certain or setback.count >= _FAILURES,
        )
        return self._now < setback.retry_at

    def _cash(self) -> Decimal:
        """What is free both in the budget and on the exchange, whatever then fills."""
        own, free = self._terms.budget + self._ledger.cash_flow, self._wallet.free
        for ticket in self._ledger.tickets.values():
            claim = ticket.unspent * (1 + self._terms.fee)
            locked = ticket.unspent if ticket.booked.state == "open" else ZERO
            own, free = own - claim, free - (claim - locked)
        return max(min(own, free), ZERO)

    def _order(
        self, lot: str | None, symbol: str, kind: OrderType, amount: Decimal, price: Decimal | None
    ) -> None:
        name = (ID_PREFIX + self._new_id())[:ID_LENGTH]
        bid = self._ledger.bids.get(lot or "")
        order = Order(
            id=name,
            symbol=symbol,
            side="buy" if lot else "sell",
            type=kind,
            amount=amount,
            price=price,
            time=self._now,
            valid_until=bid.valid_until if bid else None,
        )
        self._ledger.tickets[name] = Ticket(
            order=order,
            lot=lot,
            booked=Report(id=name, state="missing"),
            expected_price=price if bid else self._markets[symbol].price,
        )
        self._place.append(order)

    def _market(self, symbol: str) -> Market | None:
        """The pair's market, if a buy or a resize may go by its price and balance."""
        if not (market := self._markets.get(symbol)):
            self._notes.add(f"Left alone: {symbol} is not among the markets that trade")
            return None
        if symbol not in self._ledger.coins:
            own = self._balances.get(market.base, NO_BALANCE).total
            self._ledger.coins[symbol] = Coin(base=market.base, price=market.price, others=own)
        return None if symbol in self._doubts.no_buys else market

    def _too_small(self, symbol: str) -> None:
        self._notes.add(f"Left out: at this budget, {symbol} is below the smallest order")
