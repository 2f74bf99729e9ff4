"""Buys that wait for the sales that were ordered with them."""

from collections.abc import Mapping, Sequence

from pennant.strategy.data.tape import Tape
from pennant.strategy.trading.advance import follow
from pennant.strategy.trading.bids import RestingBids
from pennant.strategy.trading.execution import Proceeds
from pennant.strategy.trading.position import Position
from pennant.strategy.trading.sizing import fund


def waiting(positions: Sequence[Position], time: int) -> list[Position]:
    return [
        position
        for position in positions
        if any(x.order and x.order.awaited and x.order.time == time for x in position.legs)
    ]


def outcome(
    positions: Sequence[Position],
    proceeds: Proceeds,
    time: int,
    tapes: Mapping[str, Tape],
    until: int,
) -> tuple[float | None, int]:
    """What the sales of `time` bring, and when; or None, and how far that is known to hold.

    It follows copies, because a position may itself be waiting to buy with what it sells.
    """
    found, clocks = {time: proceeds[time]}, []
    for position in positions:
        if position.watch.pays_for == time:
            follow(copy := position.copy(), tapes[position.strategy], until, found)
            if copy.watch.pays_for:
                clocks.append(copy.watch.clock)
    return (None, min(clocks)) if clocks else found[time]


def pay_out(
    positions: Sequence[Position], bids: Sequence[RestingBids], cash: float, time: int
) -> None:
    """Share among those that wait the cash that had come in by `time`. Orders come first."""
    orders = [x.order for p in positions for x in p.legs if x.order and x.order.awaited]
    cash = fund(orders, cash, more_to_come=False)
    for order in orders:
        order.funded_at = time
    for position in positions:
        if position.entry_time is None:
            position.stake = position.committed
    for one in bids:
        given = min(cash, one.shortfall)
        one.fund(given, time)
        cash -= given
