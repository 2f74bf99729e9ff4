"""One account, with its positions and its resting bids."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal

import numpy as np

from pennant.strategy.tape import Tape
from pennant.strategy.times import MILLISECOND, SECOND, ceil
from pennant.strategy.trading.account import Account, Fill
from pennant.strategy.trading.bids import BidTerms, RestingBids, Touch
from pennant.strategy.trading.costs import resting
from pennant.strategy.trading.events import Event, Signal
from pennant.strategy.trading.execution import Execution
from pennant.strategy.trading.following import follow
from pennant.strategy.trading.leg import Leg, Order
from pennant.strategy.trading.position import Position, Reason, Watch
from pennant.strategy.trading.quote import Quote
from pennant.strategy.trading.sizing import DUST, Instruction, fund, resizing


@dataclass
class Book:
    """It is plain data. Several strategies may share one, each with its own positions."""

    account: Account = field(default_factory=Account)
    positions: list[Position] = field(default_factory=list)
    """Those that have not closed, oldest first."""
    bids: dict[str, RestingBids] = field(default_factory=dict)
    """By strategy."""
    last_id: int = 0
    proceeds: dict[int, tuple[float, int]] = field(default_factory=dict)
    """By the time of a decision whose buys wait for its sales: their cash so far, and its time."""
    events: list[Event] = field(default_factory=list)
    """Since `take_events` was last called."""

    @property
    def prices(self) -> dict[str, float]:
        return {x.symbol: x.quote.last for p in self.positions for x in p.legs if x.units}

    @property
    def equity(self) -> float:
        return self.account.cash + sum(
            x.units * x.quote.last for p in self.positions for x in p.legs
        )

    @property
    def free_cash(self) -> float:
        """What no order and no bid has a claim on."""
        ordered = sum(order.cash for order in self._orders())
        promised = sum(cash for cash, _ in self.proceeds.values())
        resting_cash = sum(float(bids.cash.sum()) - bids.shortfall for bids in self.bids.values())
        return max(self.account.cash - ordered - promised - resting_cash, 0.0)

    def held(self, strategy: str) -> list[Position]:
        """The positions that a follower should have: those with no sell signal."""
        return [p for p in self.positions if p.strategy == strategy and not p.sell]

    def take_events(self) -> list[Event]:
        events, self.events = self.events, []
        return events

    # Time passes.

    def advance(self, tapes: Mapping[str, Tape], until: int) -> None:
        """Read each strategy's tape up to `until`."""
        if not (self.positions or self.bids):
            return
        fills: list[Fill] = []
        for time in list(self.proceeds):
            fills += self._collect(time, tapes, until)
        for strategy, bids in list(self.bids.items()):
            for touch in bids.touches(tapes[strategy], until):
                fills += self._fill_bid(strategy, bids, touch, tapes[strategy])
            if bids.clock >= bids.valid_until:
                del self.bids[strategy]
        for position in self.positions:
            fills += self._follow(position, tapes[position.strategy], until)
        self._settle(fills)

    def defer_exits(self, now: int) -> None:
        """Before catching up on a downtime: an exit that fell in it is issued at `now`, as late."""
        for position in self.positions:
            if not position.sell:
                position.watch.exits_deferred_until = now

    def sell(self, position: Position, time: int, reason: Reason) -> None:
        if not position.sell and Execution(position).order_sell(time, reason):
            self._signal_sell(position)
        self._settle([])

    def finish(self, end: int, bars: Mapping[str, int]) -> None:
        """Withdraw the bids, and close whatever is open at the last prices.

        `bars` has each strategy's bar length.
        """
        self.bids, self.proceeds, fills = {}, {}, []
        for position in self.positions:
            announced, execution = position.sell, Execution(position)
            execution.close_at_last_price(end, bars[position.strategy])
            fills += execution.fills
            if not announced:
                self._signal_sell(position)
        self._settle(fills)

    # A decision is carried out.

    def submit(self, instruction: Instruction, capital: float = 1.0) -> None:
        """Trade towards a plan, whose weights are shares of `capital` times this account."""
        plan, time = instruction.plan, instruction.time
        if not plan.targets and plan.bids is None:
            return
        if plan.bids is not None:
            self.bids.pop(instruction.strategy, None)
        equity, scale = self.equity, capital * instruction.settings.sizing.exposure
        held = {position.symbols: position for position in self.held(instruction.strategy)}
        opened = []
        for target in plan.targets:
            weights = target if scale == 1 else {s: w * scale for s, w in target.items()}
            if (position := held.get(tuple(target))) is None:
                opened.append(self._open(target, weights, equity, instruction))
            elif not any(target.values()):
                self.sell(position, time, "rule")
            elif position.entry_time is not None and not position.watch.overdue:
                self._resize(position, target, weights, equity, instruction)
        if plan.targets:
            self._fund(time, list(filter(None, opened)), instruction.settings.rule.entry, equity)
        if plan.bids is not None:
            self._rest_bids(instruction, equity, scale)

    def _open(
        self,
        target: Mapping[str, float],
        weights: Mapping[str, float],
        equity: float,
        instruction: Instruction,
    ) -> Position | None:
        time, coins = (
            instruction.time,
            {s: instruction.symbols.index(s) for s, w in weights.items() if w},
        )
        if sum(weights.values()) < DUST or np.isnan(instruction.prices[list(coins.values())]).any():
            return None
        if instruction.may_buy and not instruction.may_buy(target):
            return None
        if (lines := instruction.lines(target)) is None:
            return None
        prices, spreads = instruction.prices, instruction.half_spreads()
        legs = [
            Leg(
                s,
                weights[s],
                spreads.item(i),
                Quote(prices.item(i), time),
                Order(time, awaited=weights[s] * equity),
            )
            for s, i in coins.items()
        ]
        costs = instruction.settings.costs
        return Position(instruction.strategy, 0, time, legs, lines, costs, Watch(time), stake=0.0)

    def _resize(
        self,
        position: Position,
        target: Mapping[str, float],
        weights: Mapping[str, float],
        equity: float,
        instruction: Instruction,
    ) -> None:
        orders = resizing(position, weights, equity, instruction)
        adds = any(order and order.buys for order in orders)
        if adds and instruction.may_buy and not instruction.may_buy(target):
            orders = [order if order and not order.buys else None for order in orders]
        if any(orders):
            for leg, order in zip(position.legs, orders, strict=True):
                if order:
                    leg.order, leg.weight = order, weights[leg.symbol]
            self._signal(position, instruction.time, "resize", "rule")

    def _fund(self, time: int, opened: list[Position], reason: str, equity: float) -> None:
        """Give this decision's buys the cash that is free. They wait for its sales if need be."""
        legs = [leg for position in (*self.positions, *opened) for leg in position.legs]
        orders = [x.order for x in legs if x.order and x.order.awaited and x.order.time == time]
        if not orders:
            return
        fund(orders, self.free_cash, more_to_come=bool(self._sellers(time)))
        if any(order.awaited for order in orders):
            self.proceeds.setdefault(time, (0.0, time))
        for leg in legs:
            if (order := leg.order) and order.buys and order.cash + order.awaited < DUST * equity:
                leg.order = None
        for position in opened:
            if all(leg.order for leg in position.legs):
                position.stake = _ordered(position)
                self._add(position)
                self._signal(position, time, "buy", reason)

    def _collect(self, time: int, tapes: Mapping[str, Tape], until: int) -> list[Fill]:
        """Follow the sales that were ordered at `time` and, once all have filled, fund its buys."""
        fills = [
            fill
            for position in self._sellers(time)
            for fill in self._follow(position, tapes[position.strategy], until)
        ]
        cash, last = self.proceeds[time]
        cash, last = cash + sum(f.cash for f in fills), max([last, *(f.time for f in fills)])
        orders = [order for order in self._orders() if order.awaited and order.time == time]
        waiting = [bids for bids in self.bids.values() if bids.shortfall and bids.time == time]
        if (orders or waiting) and self._sellers(time):
            self.proceeds[time] = cash, last
            return fills
        del self.proceeds[time]
        cash = fund(orders, cash, more_to_come=False)
        for order in orders:
            order.funded_at = last
        for bids in waiting:
            given = min(cash, bids.shortfall)
            bids.fund(given, last)
            cash -= given
        for position in self.positions:
            if position.signal_time == time and not position.filled and not position.sell:
                position.stake = _ordered(position)
        return fills

    def _rest_bids(self, instruction: Instruction, equity: float, scale: float) -> None:
        bids, symbols, settings = instruction.plan.bids, instruction.symbols, instruction.settings
        assert bids
        placed = (bids.prices > 0) & (bids.weights > 0) & (instruction.prices > bids.prices)
        weights = np.where(placed, bids.weights, 0)
        if not (total := float(weights.sum())):
            return
        if instruction.may_buy and not instruction.may_buy(
            {symbols[coin]: weights.item(coin) for coin in placed.nonzero()[0].tolist()}
        ):
            return
        if (lines := instruction.lines({})) is None:
            return
        time, cash, shortfall = instruction.time, weights * (equity * scale), 0.0
        if (lacking := total * equity * scale - self.free_cash) > DUST * equity:
            shortfall = lacking
        elif lacking > 0:
            cash *= 1 - lacking / cash.sum()
        terms = BidTerms(
            instruction.half_spreads(),
            lines,
            bids.line_scales,
            settings.costs,
            settings.account.size,
            equity,
        )
        self.bids[instruction.strategy] = placed_bids = RestingBids(
            time,
            time + bids.bars * settings.data.bar,
            symbols,
            np.where(placed, bids.prices, np.nan),
            cash,
            terms,
            clock=time,
            ready=time + settings.costs.latency,
            shortfall=shortfall,
        )
        if shortfall and self._sellers(time):
            self.proceeds.setdefault(time, (0.0, time))
        elif shortfall:
            placed_bids.fund(0, time)

    # Fills.

    def _fill_bid(self, strategy: str, bids: RestingBids, touch: Touch, tape: Tape) -> list[Fill]:
        coin, close, candle = touch.coin, touch.close, touch.candle
        symbol, price, fills = bids.symbols[coin], bids.prices.item(coin), []
        position = next((p for p in self.positions if p.id == bids.opened.get(symbol)), None)
        if position:
            fills = self._follow(position, tape, close)
        if symbol in bids.opened and (position is None or position.sell):
            bids.cash[coin] = 0  # It has been sold already, and is not bought again.
        terms = resting(bids.terms.costs, price)
        if not (cash := min(bids.cash.item(coin), touch.units * terms.paid)):
            return fills
        bids.cash[coin] -= cash
        if first := position is None:
            scale = 1.0 if (scales := bids.terms.line_scales) is None else scales.item(coin)
            quote = Quote(price, ceil(close, tape.market.bar))
            leg = Leg(symbol, 0.0, bids.terms.half_spreads.item(coin), quote)
            lines = bids.terms.lines.scaled(scale)
            position = Position(
                strategy, 0, bids.time, [leg], lines, bids.terms.costs, Watch(close), 0.0, close
            )
            bids.opened[symbol] = self._add(position)
        assert position
        execution, (leg,) = Execution(position), position.legs
        leg.weight += cash / bids.terms.equity
        position.stake += cash
        execution.buy(leg, cash, price, terms, close - 2 * MILLISECOND)
        leg.quote.last = price
        self._signal(position, close, "buy" if first else "resize", "bid")
        # The worst order inside the candle: the low came after the fill, and the high before it.
        execution.check_inside(
            0, close, [candle._replace(open=price, high=price, close=price, suspect=0)]
        )
        leg.quote.see(leg.quote.believed_at, candle.close, bool(candle.suspect), buying=False)
        execution.on_clock(close)
        if position.sell:
            self._signal_sell(position)
        return fills + execution.fills

    def _follow(self, position: Position, tape: Tape, until: int) -> list[Fill]:
        announced, fills = position.sell, follow(position, tape, until)
        if position.sell and not announced:
            self._signal_sell(position)
        return fills

    def _settle(self, fills: list[Fill]) -> None:
        if fills:
            fills.sort(key=attrgetter("time"))
            for fill in fills:
                self.account.apply(fill)
            self.events += fills
        if closed := [position for position in self.positions if position.closed_at is not None]:
            self.positions = [position for position in self.positions if position.closed_at is None]
            self.events += sorted(closed, key=attrgetter("closed_at"))

    def _add(self, position: Position) -> int:
        """Its id is the second of its signal if that is free, so no lost journal reuses one."""
        position.id = self.last_id = max(position.signal_time // SECOND, self.last_id + 1)
        self.positions.append(position)
        return position.id

    def _orders(self) -> list[Order]:
        return [leg.order for position in self.positions for leg in position.legs if leg.order]

    def _sellers(self, time: int) -> list[Position]:
        """The positions that only sell as of `time`, and have yet to do so."""
        return [
            p
            for p in self.positions
            if p.closed_at is None
            and (
                p.sell.time == time
                if p.sell
                else {(x.order.time, x.order.buys) for x in p.legs if x.order} == {(time, False)}
            )
        ]

    def _signal(
        self, position: Position, time: int, action: Literal["buy", "resize"], reason: str
    ) -> None:
        prices = {leg.symbol: leg.quote.last for leg in position.legs}
        who = position.strategy, position.id
        self.events.append(
            Signal(time, *who, action, position.weights, prices, reason, position.lines)
        )

    def _signal_sell(self, position: Position) -> None:
        sell = position.sell
        assert sell
        who = position.strategy, position.id
        self.events.append(
            Signal(
                sell.time,
                *who,
                "sell",
                position.weights,
                sell.prices,
                sell.reason,
                position.lines,
                sell.late,
            )
        )


def _ordered(position: Position) -> float:
    return sum(leg.order.cash for leg in position.legs if leg.order)
