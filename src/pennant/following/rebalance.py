"""From a ledger, a reply and an account to the next orders. It reads no clock, disk or network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import combinations
from math import inf

from pennant.following import balance, lots, positions
from pennant.following.account import (
    NO_BALANCE,
    SIGNS,
    ZERO,
    Balance,
    Market,
    Notes,
    Order,
    OrderType,
    Report,
    Statement,
    Steps,
    plain,
    round_down,
    sign,
)
from pennant.following.ledger import IN_FLIGHT, Coin, Holding, Ledger, Ticket, setback_key, side_of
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
    statement: Statement | None = None
    """Given on perpetuals."""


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
    trust, ledger = trust_in(portfolio, ledger, now), ledger.draft()
    notes = Notes(trust.notes)
    strangers = any(
        one.id.startswith(ID_PREFIX) or ledger.perpetual
        for one in account.reports
        if one.state == "open" and one.id not in ledger.tickets
    )
    if strangers:
        notes.add(
            "Nothing is opened: orders that are not this ledger's are open on the account. Cancel "
            "them, or stop the follower that made them",
            urgent=True,
        )
    for name in sorted(ledger.tickets.keys() - {one.id for one in account.reports}):
        ticket = ledger.tickets[name]
        ticket.unheard_since = ticket.unheard_since or now
        urgent = now - ticket.unheard_since >= IN_FLIGHT
        notes.add(f"No report on the order to {ticket.order}", urgent=urgent)
    settled = not ledger.is_trading()
    ledger.book(account.reports, now)
    cash = account.balances.get(ledger.quote, NO_BALANCE).total
    if statement := account.statement:
        risk = trust.portfolio and trust.portfolio.risk
        leverage = risk.max_leverage if risk else 1
        doubts, foreign = positions.reconcile(
            ledger, statement, account.markets, leverage, now, notes
        )
        strangers |= foreign
        if settled and not ledger.unexplained and statement.positions is not None:
            # The margin balance has the positions' worth in it.
            cash -= sum(statement.positions.get(s, ZERO) * c.price for s, c in ledger.coins.items())
            ledger.funds = cash - ledger.cash_flow
    else:
        if settled:
            ledger.funds = cash - ledger.cash_flow
        funded = [s for s in trust.portfolio.strategies if s.capital] if trust.portfolio else []
        if ledger.is_recovering and not (funded and all(one.status == "ok" for one in funded)):
            answers = {}  # Recovered coins that no strategy takes over would be sold.
        doubts = reconcile(ledger, account.balances, account.markets, answers or {}, now, notes)
    if strangers or ledger.is_recovering:
        trust = replace(trust, opening=set())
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
        self._is_unread = account.statement is not None and account.statement.positions is None
        self._risk = risk = trust.portfolio.risk if trust.portfolio else None
        # The service may be unable to close, for want of prices, and may not have counted a fill.
        self._is_flat = risk is not None and risk.trading == "flat"
        self._cancel: list[Order] = []
        self._place: list[Order] = []
        self._wallet = account.balances.get(ledger.quote, NO_BALANCE)
        held = (
            ledger.units(symbol) * coin.price
            for symbol, coin in ledger.coins.items()
            if symbol in account.markets or ledger.perpetual
        )
        self._equity = sum(held, min(terms.budget, ledger.funds) + ledger.cash_flow)
        self._capital = max(self._equity, ZERO) if terms.budget else ZERO

    def steps(self) -> Steps:
        ledger, portfolio = self._ledger, self._trust.portfolio
        if self._terms.budget != ledger.budget:
            self._change_budget()
        if self._risk and self._risk.scale != ledger.scale:
            ledger.scale = self._risk.scale
            self._renew_bids()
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
        for lot in ledger.holdings.values() if self._is_flat or not self._terms.budget else ():
            ledger.release(lot, lot.units)
            lot.sized = False
        for bid in ledger.bids.values() if self._is_flat else ():
            ledger.release(bid, bid.units)
        believed = {s: m for s, m in self._markets.items() if s not in self._doubts.no_closes}
        lots.close_due(ledger, self._trust, believed, self._now)
        stated = lots.resting(portfolio) if portfolio else None
        self._withdraw(stated)
        # Before the closes, since a holding may take over units that would be closed.
        wanted = lots.at_market(portfolio) if portfolio else {}
        lacking = {key: units for key in wanted if (units := self._resize(key, wanted[key]))}
        self._net(lacking)
        for symbol in self._doubts.barred.keys() & ledger.coins.keys():
            if not ledger.is_closing(symbol):
                self._set_off(symbol)
        books = balance.Books(ledger, self._markets, self._capital, self._notes)
        books.cut(self._now)
        for symbol in ledger.coins:
            self._close(symbol)
        lacking = {key: units for key, units in lacking.items() if self._is_ready(key, units)}
        for key, units in books.allowed(lacking).items():
            symbol = ledger.holdings[key].symbol
            self._open(key, symbol, "immediate", units, self._limit(symbol, units))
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
        ledger, budget = self._ledger, self._terms.budget
        if ledger.budget is not None and abs(self._capital - budget) > BAND * budget:
            self._notes.add(
                f"The budget is now {plain(budget)} {ledger.quote}. With the profit or loss so "
                f"far, the orders are sized on {self._capital:,.2f}",
                urgent=True,
            )
        ledger.budget = budget
        self._renew_bids()

    def _renew_bids(self) -> None:
        """Withdraw every bid, so that each is placed again at its new size."""
        ledger = self._ledger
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
            barred = bid.symbol in self._doubts.no_opens or bid.symbol in self._doubts.barred
            if ended or moved or unstated or barred or self._is_in_the_way(bid.symbol):
                ticket.withdrawn_at = ticket.withdrawn_at or self._now
            if ticket.withdrawn_at and not ticket.missing_since:
                self._cancel.append(order)
                if self._now - ticket.withdrawn_at >= IN_FLIGHT:
                    self._notes.add(f"The {order} is not known to be cancelled", urgent=True)

    def _is_in_the_way(self, symbol: str) -> bool:
        """Whether a short's close is failing: an exchange may count a bid as closing it already."""
        return setback_key(None, "buy", symbol) in self._ledger.setbacks

    def _resize(self, key: str, wanted: list[schemas.PositionView]) -> Decimal:
        """Move units between the holding and the spare ones. Gives those that must be opened."""
        ledger, lot = self._ledger, self._ledger.holdings[key]
        if lot.closed or lot.sized or self._is_flat or not self._terms.budget:
            return ZERO
        if not (market := self._market(lot.symbol)):
            return ZERO
        size, side = lot.weight * self._capital / market.price, sign(lot.weight)
        band, gap = BAND * abs(size), abs(size) - abs(lot.units)
        if gap > band:
            if ledger.is_closing(lot.symbol) or ledger.order_for(key):
                return ZERO
            joined = market.tradable(abs(lot.units), market.price)  # Or an old trade's dust.
            if not joined and all(self._is_past(one) for one in wanted):
                self._notes.add(
                    f"Left out: {lot.strategy}'s {side_of(size)} of {lot.symbol} has expired"
                )
                return ZERO
            spare = max(side * ledger.coins[lot.symbol].spare, ZERO)
            ledger.release(lot, -side * min(gap, spare))
            gap = abs(size) - abs(lot.units)
        price = min(market.price, self._limit(lot.symbol, size))
        if gap > band and self._openable(market, gap, price):
            return side * gap if self._may_open(lot.strategy, lot.symbol) else ZERO
        if -gap > band and self._amount(lot.symbol, side * gap, market.price)[0]:
            ledger.release(lot, side * round_down(-gap, market.amount_step))
        elif not lot.units:
            self._too_small(lot.symbol)
            return ZERO
        lot.sized, lot.is_cut, lot.missing = not ledger.order_for(key), False, size - lot.units
        return ZERO

    def _net(self, lacking: dict[str, Decimal]) -> None:
        """Let holdings that lack opposite sides of a coin take them from each other."""
        holdings = self._ledger.holdings
        for pair in combinations(lacking, 2):
            first, second = (holdings[key] for key in pair)
            if first.symbol == second.symbol and lacking[pair[0]] * lacking[pair[1]] < 0:
                least = min(abs(lacking[key]) for key in pair)
                least = round_down(least, self._markets[first.symbol].amount_step)
                for key in pair:
                    holdings[key].units += least * sign(lacking[key])
                    lacking[key] -= least * sign(lacking[key])

    def _set_off(self, symbol: str) -> None:
        """Cancel spare units against lots on the other side, where closing them would add risk."""
        ledger = self._ledger
        coin, position = ledger.coins[symbol], ledger.units(symbol)
        side = sign(coin.spare)
        for lot in ledger.lots.values():
            excess = side * coin.spare - max(side * position, ZERO)
            if lot.symbol == symbol and (units := min(excess, -side * lot.units)) > 0:
                ledger.release(lot, -side * units)
                if isinstance(lot, Holding):
                    lot.sized = False

    def _may_open(self, strategy: str, symbol: str) -> bool:
        if why := self._doubts.barred.get(symbol):
            self._notes.add(why, urgent=True)
        return not why and strategy in self._trust.opening

    def _is_past(self, position: schemas.PositionView) -> bool:
        """A trade that a clock ends is worth joining only at its start."""
        assert self._trust.portfolio
        age = self._trust.portfolio.as_of - position.signal_time
        return bool(position.apex_time or position.apex_minutes) and age > FRESH

    def _close(self, symbol: str) -> None:
        """Trade the coin's spare units away."""
        ledger, coin = self._ledger, self._ledger.coins[symbol]
        if not (market := self._markets.get(symbol)) or symbol in self._doubts.no_closes:
            return
        is_due, reduces = self._amount(symbol, -coin.spare, market.price)
        if self._is_unread and not reduces:
            return
        for side in SIGNS:
            if not is_due or side != side_of(-coin.spare):
                ledger.setbacks.pop(setback_key(None, side, symbol), None)
        if not is_due:
            # Less than a step is rounding, and what lies beside a holding is sold with it.
            left = round_down(coin.spare, market.amount_step)
            if left and coin.spare == ledger.units(symbol):
                self._notes.add(
                    f"Cannot sell {plain(left)} {coin.base}: it is worth less than the exchange's "
                    "smallest order. It is sold when it is worth enough, or with the next sale",
                    urgent=True,
                )
            return
        if self._must_wait(None, -coin.spare, symbol) or ledger.is_closing(symbol):
            return
        free = self._balances.get(coin.base, NO_BALANCE).free
        units = coin.spare if ledger.perpetual else min(coin.spare, free)
        if not self._order(None, symbol, "market", -units, None):
            self._notes.add(f"{coin.base} is due to be sold, but is not free in the account")

    def _is_ready(self, key: str, units: Decimal) -> bool:
        """Whether the holding's order can go now. A flip opens once its close has filled."""
        symbol, portfolio = self._ledger.holdings[key].symbol, self._trust.portfolio
        if portfolio and symbol in portfolio.halted:
            self._notes.add(f"Left out: the service says that {symbol} is halted")
            return False
        return not (self._must_wait(key, units, symbol) or self._ledger.is_closing(symbol))

    def _limit(self, symbol: str, units: Decimal) -> Decimal:
        """The worst price to open at. It bounds the cost, and is at least a step from the last."""
        market = self._markets[symbol]
        away = max(market.price * self._terms.slippage, market.price_step)
        limit = (
            market.price + away if units > 0 else market.price - round_down(away, market.price_step)
        )
        return max(round_down(limit, market.price_step), market.price_step)

    def _bid(self, key: str, order: schemas.Order) -> None:
        ledger = self._ledger
        if self._now > order.valid_until - _WORTH_RESTING or not self._terms.budget:
            return
        bid = ledger.bids[key]
        if bid.closed or ledger.order_for(key) or self._is_in_the_way(bid.symbol):
            return
        if not self._may_open(bid.strategy, bid.symbol):
            return
        # The service cannot allow for an earlier bid that may still fill, or for a fill that it
        # did not count.
        if ledger.is_closing(bid.symbol) or any(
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
        if not self._openable(market, units, price):
            if not bid.units:
                self._too_small(bid.symbol)
        elif not self._must_wait(key, units, bid.symbol):
            self._open(key, bid.symbol, "resting", units, price)

    def _open(self, key: str, symbol: str, kind: OrderType, units: Decimal, price: Decimal) -> None:
        """Order signed units for a lot. Only on spot does the account's cash limit them."""
        market, most = self._markets[symbol], abs(units)
        if not self._ledger.perpetual:
            most = min(most, self._cash() / (price * (1 + self._terms.fee)))
        if most < market.tradable(abs(units), price):
            # Cash is on its way from a sale or a cancellation, unless that one is stuck.
            if any(
                (not one.lot and not one.unheard_since and not one.missing_since)
                or (one.withdrawn_at and self._now - one.withdrawn_at < IN_FLIGHT)
                for one in self._ledger.tickets.values()
            ):
                return
            self._notes.add(f"Too little cash is free for all of {symbol}")
        if amount := self._openable(market, most, price):
            self._order(key, symbol, kind, sign(units) * amount, price)

    def _openable(self, market: Market, units: Decimal, price: Decimal) -> Decimal:
        """The most of `units` that can be opened and, after a fee in a spot coin, closed again."""
        amount = market.tradable(units, price)
        left = amount if self._ledger.perpetual else amount * (1 - self._terms.fee)
        return amount if market.tradable(left, price) else ZERO

    def _amount(self, symbol: str, units: Decimal, price: Decimal) -> tuple[Decimal, bool]:
        """How much of signed `units` one order can trade, and whether it is reduce-only.

        An order against the account's position stops at flat, and has no smallest cost.
        """
        market, ledger = self._markets[symbol], self._ledger
        if units and ledger.perpetual and units * (position := ledger.units(symbol)) < 0:
            small = market.model_copy(update={"min_cost": ZERO})
            if amount := small.tradable(min(abs(units), abs(position)), price):
                return amount, True
        return market.tradable(abs(units), price), False

    def _must_wait(self, lot: str | None, units: Decimal, symbol: str) -> bool:
        """Say so if such orders have been failing, and whether it is too soon for another."""
        side = side_of(units)
        if not (setback := self._ledger.setbacks.get(setback_key(lot, side, symbol))):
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
        self, lot: str | None, symbol: str, kind: OrderType, units: Decimal, price: Decimal | None
    ) -> bool:
        """Give out an order for signed `units`, or as many as it can be for. False if too few."""
        bid = self._ledger.bids.get(lot or "")
        amount, reduces = self._amount(symbol, units, price or self._markets[symbol].price)
        if bid:  # It rests for the whole amount, since a short may be gone by the time it fills.
            amount, reduces = units, False
        if not amount:
            return False
        name = (ID_PREFIX + self._new_id())[:ID_LENGTH]
        order = Order(
            id=name,
            symbol=symbol,
            side=side_of(units),
            type=kind,
            amount=amount,
            reduce_only=reduces,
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
        return True

    def _market(self, symbol: str) -> Market | None:
        """The pair's market, if an opening or a resize may go by its price and balance."""
        if not (market := self._markets.get(symbol)):
            self._notes.add(f"Left alone: {symbol} is not among the markets that trade")
            return None
        if symbol not in self._ledger.coins:
            coin = self._ledger.coins[symbol] = Coin(base=market.base, price=market.price)
            if not self._ledger.perpetual:
                coin.others = self._balances.get(market.base, NO_BALANCE).total
        return None if symbol in self._doubts.no_opens else market

    def _too_small(self, symbol: str) -> None:
        self._notes.add(f"Left out: at this budget, {symbol} is below the smallest order")
