"""How a book carries out a decision: which orders and bids it places, and with what cash."""

from collections.abc import Mapping
from operator import attrgetter

from pennant.strategy.trading.bids import RestingBids
from pennant.strategy.trading.book import Book
from pennant.strategy.trading.events import BidsPlaced, BidsWithdrawn, Signal
from pennant.strategy.trading.leg import Leg
from pennant.strategy.trading.position import Position
from pennant.strategy.trading.sizing import DUST, NEARLY_ALL, Instruction, fund, opening, resizing

_ORDER = attrgetter("order")


def submit(book: Book, instruction: Instruction, capital: float = 1.0) -> None:
    """Trade towards a plan, whose weights are shares of `capital` times the book's equity."""
    plan, time, strategy = instruction.plan, instruction.time, instruction.strategy
    if (not plan.targets and plan.bids is None) or book.liquidated_at:
        return
    book.account.perpetual, book.clock = instruction.settings.perpetual, book.clock or time
    old = None if plan.bids is None else book.bids.pop(strategy, None)
    equity, scale = book.equity, capital * instruction.settings.sizing.exposure
    if plan.targets:
        _trade(book, instruction, equity, scale)
    if plan.bids:
        room = capital * equity - _kept(book, strategy, time)
        if bids := RestingBids.place(instruction, equity, scale, book.free_cash, room):
            book.bids[strategy] = bids
            if bids.shortfall and not _await_sales(book, time):
                bids.fund(0, time)
            if book.announces:
                book.events.append(BidsPlaced(time, strategy, bids, bids.cash.copy()))
            return
    if old and old.valid_until > time and book.announces:
        book.events.append(BidsWithdrawn(time, strategy, old, old.cash))


def _kept(book: Book, strategy: str, time: int) -> float:
    """The gross worth of its holdings, but for those that are being closed right now."""
    worth = 0.0
    for p in book.positions:
        if p.strategy != strategy or (p.sell and p.sell.time + p.costs.exit_delay == time):
            continue
        for leg in p.legs:
            worth += (abs(leg.units) - (leg.order.units if leg.order else 0)) * leg.quote.last
    return worth


def _trade(book: Book, instruction: Instruction, equity: float, scale: float) -> None:
    # Bids that fill at different times leave several positions in one coin.
    held: dict[tuple[str, ...], list[Position]] = {}
    for position in (before := book.held(instruction.strategy)):
        held.setdefault(position.symbols, []).append(position)
    opened: list[Position] = []
    time, resized = instruction.time, []
    for target in instruction.plan.targets:
        same = held.get(tuple(target), [])
        for position in same[:] if book.account.perpetual else ():
            if _flips(position, target):
                book.sell(position, time, "rule")
                same.remove(position)
        if not same:
            if new := opening(target, scale, equity, instruction):
                opened.append(new)
            continue
        weights = [share * scale for share in target.values()]
        for position in same:
            own = weights
            if position is not same[-1]:
                values = [x.units * x.quote.last / equity for x in position.legs]
                own = [min(pair, key=abs) for pair in zip(weights, values, strict=True)]
                weights = [w - share for w, share in zip(weights, own, strict=True)]
            if sum(map(abs, own)) < DUST:
                book.sell(position, time, "rule")
            elif _resize(position, target, own, equity, instruction):
                resized.append((position, own))
    legs = [leg for one, _ in resized for leg in one.legs] + [x for p in opened for x in p.legs]
    instruction.update_impact([leg for one in before if one.sell for leg in one.legs] + legs)
    if legs:
        _fund(book, legs, instruction, equity)
    for position, weights in resized:
        _record_resize(book, position, weights, time, equity)
    for position in opened:
        if all(leg.order for leg in position.legs):
            position.stake = position.committed
            book.add(position)
            if book.announces:
                book.events.append(Signal.to_open(position, time, instruction.settings.rule.entry))


def _resize(
    position: Position,
    target: Mapping[str, float],
    weights: list[float],
    equity: float,
    instruction: Instruction,
) -> bool:
    if not any(orders := resizing(position, weights, equity, instruction)):
        return False
    # An order that was replaced at every close would never outlast a long latency.
    if position.watch.overdue or position.entry_time is None or any(map(_ORDER, position.legs)):
        return False
    may_open = instruction.may_open
    if may_open and any(order and order.opens for order in orders) and not may_open(target):
        orders = [order if order and not order.opens else None for order in orders]
    for index, leg in enumerate(position.legs):
        leg.order = orders[index]
    return any(orders)


def _record_resize(
    book: Book, position: Position, weights: list[float], time: int, equity: float
) -> None:
    if not any(map(_ORDER, legs := position.legs)):
        return
    after = [weights[index] if leg.order else leg.weight for index, leg in enumerate(legs)]
    if not any(after):
        book.sell(position, time, "rule")  # It may open nothing, and keeps nothing.
        return
    for index, leg in enumerate(legs):
        leg.weight = after[index]
    if bids := book.bids.get(position.strategy):
        bids.opened = {s: one for s, one in bids.opened.items() if one != position.id}
    if book.announces:
        book.events.append(Signal.to_resize(position, time, "rule", equity))


def _fund(book: Book, legs: list[Leg], instruction: Instruction, equity: float) -> None:
    """Give this decision's buys the cash that is free. They wait for its sales if need be."""
    orders, free = [x.order for x in legs if x.order and x.order.awaited], book.free_cash
    time, wanted = instruction.time, sum([order.awaited for order in orders])
    lacking = wanted * (1 - DUST) > free
    if lacking and instruction.dropped and free + _being_sold(book) < NEARLY_ALL * wanted:
        buys = (leg.symbol for leg in legs if leg.order and leg.order.awaited)
        instruction.drop("weight", buys, "no_margin" if book.account.perpetual else "no_cash")
    fund(orders, free, more_to_come=lacking and _await_sales(book, time))
    for leg in legs:
        if (order := leg.order) and order.opens and order.cash + order.awaited < DUST * equity:
            leg.order = None


def _being_sold(book: Book) -> float:
    """The cash that the sales on order will bring. On perpetuals it is free already."""
    if book.account.perpetual:
        return 0.0
    return sum(
        (leg.units if p.sell else leg.order.units if leg.order else 0) * leg.quote.last
        for p in book.positions
        for leg in p.legs
    )


def _await_sales(book: Book, time: int) -> bool:
    """Whether any sale was ordered at `time`. Its cash is then kept for the buys.

    An earlier one counts too while `costs.exit_delay` holds it back, unless others await it.
    """
    found = False
    for p in () if book.account.perpetual else book.positions:
        times = [p.sell.time] if p.sell else [x.order.time for x in p.legs if x.order]
        delayed = p.sell and p.sell.time < time <= p.sell.time + p.costs.exit_delay
        if p.selling and (time in times or (delayed and not book.waiting(p.watch.pays_for))):
            p.watch.pays_for, found = time, True
            book.proceeds.setdefault(time, (0.0, time))
    return found


def _flips(position: Position, target: Mapping[str, float]) -> bool:
    """Whether the target has any of the position's coins on the other side."""
    return any(leg.sign * target[leg.symbol] < 0 for leg in position.legs)
