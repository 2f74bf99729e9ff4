"""One account, with its positions and its resting bids."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter

from pennant.strategy.data.tape import Tape
from pennant.strategy.times import DAY, SECOND, floor
from pennant.strategy.trading import funding, margin, sale_proceeds
from pennant.strategy.trading.account import Account, CashFlow, Fill
from pennant.strategy.trading.advance import follow
from pennant.strategy.trading.bids import RestingBids, Touch
from pennant.strategy.trading.costs import resting
from pennant.strategy.trading.events import BidsWithdrawn, Event, Signal
from pennant.strategy.trading.execution import Execution, Proceeds
from pennant.strategy.trading.interest import Interest
from pennant.strategy.trading.position import Position, Reason
from pennant.strategy.trading.sizing import DUST

DELISTED_AFTER = 7 * DAY
"""A contract that has not traded for this long has been settled by its exchange."""
_RUIN = 1e-9
"""What a liquidation leaves. It is not zero, so that returns and weights stay defined."""


@dataclass(slots=True)
class Book:
    """It is plain data. Several strategies may share one, each with its own positions."""

    account: Account = field(default_factory=Account)
    positions: list[Position] = field(default_factory=list)
    """Those that have not closed, oldest first."""
    bids: dict[str, RestingBids] = field(default_factory=dict)
    """By strategy."""
    last_id: int = 0
    proceeds: Proceeds = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    """Since `take_events` was last called."""
    owner: str = ""
    """The strategy, or the portfolio, whose account it is."""
    clock: int = 0
    """How far it has been advanced."""
    interest: Interest | None = None
    max_leverage: float = 1.0
    """On perpetuals: the most that its positions, orders and bids may be, over its equity."""
    liquidated_at: int | None = None
    """When the exchange closed all its positions. It trades no more."""
    exposures: list[funding.HeldLeg] = field(default_factory=list)
    """On perpetuals: what has been held since the last funding payments."""
    announces: bool = True
    """False leaves bids, and signals to open or resize, out of its events. No result reads them."""

    def copy(self) -> "Book":
        """A copy that can trade on without changing this one."""
        return replace(
            self,
            account=replace(self.account, units=dict(self.account.units)),
            positions=[position.copy() for position in self.positions],
            bids={strategy: bids.copy() for strategy, bids in self.bids.items()},
            proceeds=dict(self.proceeds),
            events=self.events[:],
            interest=self.interest and replace(self.interest, changes=self.interest.changes[:]),
            exposures=[replace(one, held=one.held[:]) for one in self.exposures],
        )

    def for_trial(self, strategy: str) -> "Book":
        """A copy in which to try `strategy`'s orders. It shares the rest, so never advance it."""
        return replace(
            self,
            positions=[
                p.for_trial() if p.strategy == strategy or p.selling else p for p in self.positions
            ],
            bids={name: one.copy() if name == strategy else one for name, one in self.bids.items()},
            proceeds=dict(self.proceeds),
            events=[],
            announces=False,
        )

    def earn(self, owner: str, rate: float, start: int) -> None:
        """Let its idle cash earn this yearly rate, from `start` or from its clock if later."""
        self.owner = owner
        if rate != (self.interest.rate if self.interest else 0) and not self.liquidated_at:
            self.interest = Interest(rate, max(start, self.clock)) if rate else None

    @property
    def equity(self) -> float:
        equity = self.account.cash
        for position in self.positions:
            for leg in position.legs:
                equity += leg.units * leg.quote.last
        return equity

    @property
    def gross(self) -> float:
        """What it has at stake once its orders and bids have filled. Each coin counts net."""
        net: dict[str, float] = {}
        for position in self.positions:
            for leg in () if position.sell else position.legs:
                net[leg.symbol] = net.get(leg.symbol, 0.0) + leg.planned
        return sum(map(abs, net.values())) + sum(float(b.cash.sum()) for b in self.bids.values())

    @property
    def free_cash(self) -> float:
        """What no order and no bid has a claim on. On perpetuals, the room under the leverage."""
        if self.account.perpetual:
            return max(self.max_leverage * self.equity - self.gross, 0.0)
        free = self.account.cash
        for position in self.positions:
            for leg in position.legs:
                if leg.order:
                    free -= leg.order.cash
        for cash, _ in self.proceeds.values():
            free -= cash
        for bids in self.bids.values():
            free -= float(bids.cash.sum()) - bids.shortfall
        return max(free, 0.0)

    def held(self, strategy: str) -> list[Position]:
        """The positions that a follower should have: those with no sell signal."""
        return [p for p in self.positions if p.strategy == strategy and not p.sell]

    def take_events(self) -> list[Event]:
        events, self.events = self.events, []
        return events

    # Time passes.

    def advance(self, tapes: Mapping[str, Tape], until: int) -> None:
        """Read each strategy's tape up to `until`."""
        if not self.account.perpetual:
            if self.positions or self.bids:
                self._read(tapes, until)
        else:
            while self._advance_on_margin(tapes, until) < until:
                pass
        self._reach(until)

    def _reach(self, time: int) -> None:
        if self.interest:
            self.events += self.interest.pay(self.account, self.owner, time)
        if time > self.clock:
            self.clock = time

    def _advance_on_margin(self, tapes: Mapping[str, Tape], until: int) -> int:
        """Go on to midnight or, if the margin may fall short, to the next close. Returns where."""
        if not (self.positions or self.bids or self.exposures):
            return until
        stop, close = min(until, floor(self.clock, DAY) + DAY), None
        if not margin.is_safe(self.equity, self.positions, self.bids, tapes, (self.clock, stop)):
            close = margin.next_close(self.positions, self.bids, tapes, self.clock)
            stop = min(stop, close)
        earlier = len(self.events)
        self._read(tapes, stop)
        self._reach(stop)
        if stop == close:
            took_profit = margin.took_profit(self.events[earlier:], close)
            cash, positions = self.account.cash, self.positions
            prices = margin.liquidation_prices(cash, positions, took_profit, tapes, close)
            if prices is not None:
                self._liquidate(prices, close)
        for position in () if stop % DAY else self.positions:
            if any(x.units and x.quote.believed_at <= stop - DELISTED_AFTER for x in position.legs):
                self.sell(position, stop, "delisted")
        return stop

    def _liquidate(self, prices: Mapping[str, float], time: int) -> None:
        """Close everything at these prices. The exchange keeps what is left, or bears the debt."""
        for strategy, bids in self.bids.items():
            self.events.append(BidsWithdrawn(time, strategy, bids, bids.cash, "liquidation"))
        self._close_all(lambda execution: execution.liquidate(prices, time))
        self.interest, self.exposures, self.liquidated_at = None, [], time
        self._apply([CashFlow(time, self.owner, "", "liquidation", _RUIN - self.account.cash)])

    def _read(self, tapes: Mapping[str, Tape], until: int) -> None:
        fills: list[Fill] = []
        earlier, closed = len(self.events), False
        held_back = self._fund_and_bid(tapes, until, fills) if self.proceeds or self.bids else None
        for position in self.positions:
            stop = held_back.get(id(position), until) if held_back else until
            fills += self._follow(position, tapes[position.strategy], stop)
            closed = closed or position.closed_at is not None
        if self.proceeds:
            for time in [time for time in self.proceeds if not self.waiting(time)]:
                del self.proceeds[time]
        if len(self.events) > earlier + 1:
            self.events[earlier:] = sorted(self.events[earlier:], key=attrgetter("time"))
        if self.account.perpetual:
            if fills:
                fills.sort(key=attrgetter("time"))
                funding.note_fills(self.exposures, fills)
            self._apply(funding.charge(self.exposures, self.positions, tapes, until))
        if fills or closed:
            self._settle(fills)

    def sell(self, position: Position, time: int, reason: Reason) -> None:
        if not position.sell and Execution(position).order_sell(time, reason):
            self.events.append(Signal.to_sell(position))
        self._settle([])

    def finish(self, end: int, bars: Mapping[str, int]) -> None:
        """Withdraw the bids, and close whatever is open at the last prices.

        `bars` has each strategy's bar length.
        """
        self._close_all(lambda one: one.close_at_last_price(end, bars[one.position.strategy]))
        self.exposures = []
        if self.account.perpetual and self.account.cash <= 0:  # By a write-off, or the last costs.
            self._liquidate({}, end)
        if self.interest:
            self.events += self.interest.pay(self.account, self.owner, end, last=True)

    def _close_all(self, close: Callable[[Execution], None]) -> None:
        self.bids, self.proceeds, fills = {}, {}, []
        for position in self.positions:
            announced = position.sell
            close(execution := Execution(position))
            fills += execution.fills
            if not announced:
                self.events.append(Signal.to_sell(position))
        self._settle(fills)

    # Fills.

    def _fund_and_bid(
        self, tapes: Mapping[str, Tape], until: int, fills: list[Fill]
    ) -> dict[int, int]:
        """What waits for cash goes no further than it is known to have had none. Gives that."""
        held_back: dict[int, int] = {}
        touches = []
        for time in list(self.proceeds):
            if (known := self._collect(time, tapes, until, fills)) is not None:
                held_back |= dict.fromkeys(map(id, self.waiting(time)), known)
        for strategy, bids in list(self.bids.items()):
            for touch in bids.touches(tapes[strategy], held_back.get(id(bids), until)):
                touches.append((touch.close, strategy, touch.coin, touch, bids))
            if bids.clock >= bids.valid_until:
                del self.bids[strategy]
        for _, strategy, _, touch, bids in sorted(touches, key=lambda one: one[:3]):
            fills += self._fill_bid(strategy, bids, touch, tapes[strategy])
        return held_back

    def waiting(self, time: int) -> list[Position | RestingBids]:
        """The orders and bids of the decision at `time` that still wait for cash."""
        bids = [one for one in self.bids.values() if one.shortfall and one.time == time]
        return [*sale_proceeds.waiting(self.positions, time), *bids]

    def _collect(
        self, time: int, tapes: Mapping[str, Tape], until: int, fills: list[Fill]
    ) -> int | None:
        """Fund the buys of `time` if its sales end by `until`, or say how far they have not."""
        cash, when = sale_proceeds.outcome(self.positions, self.proceeds, time, tapes, until)
        if cash is None:
            return when
        del self.proceeds[time]
        for position in sale_proceeds.waiting(self.positions, time):
            fills += self._follow(position, tapes[position.strategy], when)
        bids = [b for b in self.waiting(time) if isinstance(b, RestingBids)]
        bids.sort(key=lambda one: one.valid_until <= when)
        sale_proceeds.pay_out(sale_proceeds.waiting(self.positions, time), bids, cash, when)
        return None

    def _fill_bid(self, strategy: str, bids: RestingBids, touch: Touch, tape: Tape) -> list[Fill]:
        coin, close = touch.coin, touch.close
        symbol, price = bids.symbols[coin], bids.prices.item(coin)
        if touch.candle.step != 1:
            bids.cash[coin] = 0  # Its price is in units that are gone.
        cash = min(bids.cash.item(coin), touch.units * resting(bids.terms.costs, price).paid)
        if cash < DUST * bids.terms.equity:
            return []
        bids.cash[coin] -= cash
        position = next((p for p in self.positions if p.id == bids.opened.get(symbol)), None)
        fills = self._follow(position, tape, close) if position else []
        # A stop does not withdraw what is left of the bid, which the same fall will fill.
        if first := position is None or bool(position.sell):
            position = bids.position(strategy, touch)
            bids.opened[symbol] = self.add(position)
        assert position
        position.legs[0].weight += cash / bids.terms.equity
        position.stake += cash
        if self.announces:
            if first:
                signal = Signal.to_open(position, close, "bid")
            else:
                signal = Signal.to_resize(position, close, "bid", bids.terms.equity)
            self.events.append(replace(signal, prices={symbol: price}))
        (execution := Execution(position)).on_bid(close, price, cash, touch.candle)
        if position.sell:
            self.events.append(Signal.to_sell(position))
        bought, *sales = execution.fills
        bought = bought._replace(most_units=touch.units, unfilled=bids.cash.item(coin))
        return [*fills, bought, *sales]

    def _follow(self, position: Position, tape: Tape, until: int) -> list[Fill]:
        announced, fills = position.sell, follow(position, tape, until, self.proceeds)
        if position.sell and not announced:
            self.events.append(Signal.to_sell(position))
        return fills

    def _settle(self, fills: list[Fill]) -> None:
        if fills:
            fills.sort(key=attrgetter("time"))
            self._apply(fills)
        if closed := [position for position in self.positions if position.closed_at is not None]:
            self.positions = [position for position in self.positions if position.closed_at is None]
            self.events += sorted(closed, key=attrgetter("closed_at"))

    def _apply(self, events: Sequence[Fill | CashFlow]) -> None:
        account, interest = self.account, self.interest
        for event in events:
            idle = account.idle if interest else 0.0
            account.apply(event)
            if interest:
                interest.changes.append((event.time, account.idle - idle))
        self.events += events

    def add(self, position: Position) -> int:
        """Give a position its id: its signal's second if free, so no lost journal reuses one."""
        position.id = self.last_id = max(position.signal_time // SECOND, self.last_id + 1)
        self.positions.append(position)
        return position.id
