"""The live state as the journal keeps it, in format 2.

Every stored name is spelt out here. To change one, raise `journal.FORMAT_VERSION` and add a step
to `upgrade`.
"""

import json
import math
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

import numpy as np

from pennant.service.state.live_state import LiveState, StrategyState, Watched
from pennant.service.state.score import Basket, Score
from pennant.strategy.engine import Books
from pennant.strategy.gates.record import ShadowTrade
from pennant.strategy.loss_limit import LossRecord
from pennant.strategy.plugins.checks import Check
from pennant.strategy.settings import CostSettings
from pennant.strategy.trading.account import Account
from pennant.strategy.trading.bids import BidTerms, RestingBids
from pennant.strategy.trading.book import Book
from pennant.strategy.trading.funding import HeldLeg
from pennant.strategy.trading.interest import Interest
from pennant.strategy.trading.leg import Leg, LostOrder, Order
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position, SellSignal, Watch
from pennant.strategy.trading.quote import Quote

Form = tuple[Callable[[Any], Any], Callable[[Any], Any]]
"""How a value is written, and how it is read."""

_PATH_POINTS = 100


def _watched(position: Position, origin: Position | None, provisional: bool) -> Watched:
    """It is read again, since trades may have been on their way when the last process ended."""
    return Watched(position, origin or position, provisional, outdated=True)


_ATTRIBUTES: dict[object, dict[str, str]] = {
    _watched: {"settled": "origin"},
    LiveState: {"sheets": "strategies"},
    StrategyState: {
        "basis": "settings_digest",
        "owed": "pending_decision",
        "told": "published_sells",
    },
}
"""By class, the attribute for each stored name that differs from it."""
_PLAIN: Form = (lambda value: value, lambda value: value)

as_json = json.JSONEncoder(
    separators=(",", ":"), check_circular=False, default=lambda number: number.item()
).encode
"""A plug-in's figures may be NumPy's."""


def dump(state: LiveState) -> str:
    return as_json(_STATE[0](state))


def load(text: str) -> LiveState:
    """Raises a `ValueError` if it is damaged."""
    try:
        state: LiveState = _STATE[1](json.loads(text))
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"the ledger cannot be read: {error!r}") from None
    return state


def _record(kind: Callable[..., Any], plain: str, added: str = "", **others: Form) -> Form:
    """The form of an object, whose fields are given by their stored names.

    The `added` fields came later, and take their defaults where a journal lacks them.
    """
    later = added.split()
    forms = dict.fromkeys([*plain.split(), *later], _PLAIN) | others
    own = {name: name for name in forms} | _ATTRIBUTES.get(kind, {})
    attributes = attrgetter(*map(own.__getitem__, forms))

    def write(value: object) -> dict[str, Any]:
        kept = dict(zip(forms, attributes(value), strict=True))
        for name, form in others.items():
            kept[name] = form[0](kept[name])
        return kept

    return write, lambda kept: kind(
        **{own[n]: form[1](kept[n]) for n, form in forms.items() if n in kept or n not in later}
    )


def _optional(form: Form) -> Form:
    return (
        lambda value: None if value is None else form[0](value),
        lambda kept: None if kept is None else form[1](kept),
    )


def _list(form: Form) -> Form:
    return lambda values: list(map(form[0], values)), lambda kept: list(map(form[1], kept))


def _by(key: Callable[[str], Any], form: Form) -> Form:
    return (
        lambda values: {name: form[0](value) for name, value in values.items()},
        lambda kept: {key(name): form[1](value) for name, value in kept.items()},
    )


def _numbers(kind: Callable[[list[float]], Any]) -> Form:
    """JSON has no NaN, so that is null."""

    def write(values: Iterable[float]) -> list[float | None]:
        return [float(value) if math.isfinite(value) else None for value in values]

    return write, lambda kept: kind([math.nan if value is None else value for value in kept])


def _thinned(path: list[tuple[int, float]]) -> list[tuple[int, float]]:
    """It is only drawn, but for its lowest point, which the guard reads."""
    if len(path) <= _PATH_POINTS:
        return path
    lowest = min(path, key=lambda point: point[1])
    return sorted({*path[:: len(path) // _PATH_POINTS + 1], lowest, path[-1]})


_TUPLE: Form = (list, tuple)
_ARRAY = _numbers(np.array)
_COSTS = _record(
    CostSettings.model_construct,
    "fee slippage latency exit_delay spread_window buy_timeout sell_timeout write_off "
    "trade_through volume_share",
    added="impact",
)
_LINES = _record(Lines, "take_profit stop_loss time_limit apex_return trail deadline")
_SELL = _record(SellSignal, "time reason prices late", added="gross_return net_return")
_LEG = _record(
    Leg,
    "symbol weight half_spread entry exit units basis net gross written_off",
    added="sold sold_entry lost short funding impact",
    lost=(list, lambda kept: tuple(map(LostOrder._make, kept))),
    quote=_record(Quote, "last believed_at doubted ceiling"),
    order=_optional(_record(Order, "time cash units awaited funded_at", added="wanted")),
)
_POSITION = _record(
    Position,
    "strategy id signal_time stake entry_time exit_time closed_at from_bid",
    added="resized",
    legs=_list(_LEG),
    lines=_LINES,
    costs=_COSTS,
    watch=_record(
        Watch, "clock peak exits_deferred_until overdue pays_for", path=(_thinned, _list(_TUPLE)[1])
    ),
    sell=_optional(_SELL),
)
_BIDS = _record(
    RestingBids,
    "time valid_until clock ready shortfall opened",
    symbols=_TUPLE,
    prices=_ARRAY,
    cash=_ARRAY,
    terms=_record(
        BidTerms,
        "account_size equity",
        added="impacts",
        impacts=_optional(_ARRAY),
        half_spreads=_ARRAY,
        lines=_LINES,
        line_scales=_optional(_ARRAY),
        costs=_COSTS,
    ),
)
_BOOK = _record(
    Book,
    "last_id",
    added="clock interest liquidated_at exposures",
    account=_record(Account, "cash units", added="perpetual posted"),
    interest=_optional(_record(Interest, "rate paid_until", changes=_list(_TUPLE))),
    exposures=_list(_record(HeldLeg, "strategy position_id symbol", held=_list(_TUPLE))),
    positions=_list(_POSITION),
    bids=_by(str, _BIDS),
    proceeds=_by(int, _TUPLE),
)
_CONTEXT = _by(str, _numbers(list))
_BOOKS = _record(
    Books,
    "start peak",
    published=_BOOK,
    ungated=_optional(_BOOK),
    shadows=_by(int, _BOOK),
    contexts=_by(int, _by(int, _CONTEXT)),
    record=_list(_record(ShadowTrade, "closed_at signal_time net_return worst", context=_CONTEXT)),
)
_BASKET = _optional(_record(Basket, "reached worth", coins=_by(str, _numbers(tuple))))
_STRATEGY = _record(
    StrategyState,
    "basis warm decided reached reasons_at withdrawn owed",
    added="undecided in_portfolio left_out unranked sizing held_back loss",
    books=_BOOKS,
    loss=_record(LossRecord, "peak stopped_at fall"),
    reasons=_list(
        _record(Check, "name passed value needs limit detail label unit", "source obstacle")
    ),
    sold=_optional(_POSITION),
    sold_on_paper=_optional(_POSITION),
    score=_record(Score, "since peak max_drawdown trades", basket=_BASKET, btc=_BASKET),
    members=_by(int, _TUPLE),
    watched=_by(
        int, _record(_watched, "provisional", position=_POSITION, settled=_optional(_POSITION))
    ),
    told=_by(int, _SELL),
)
_STATE = _record(
    LiveState,
    "followed recorded exchange clock_offset finished inspected",
    added="halted market",
    sheets=_by(str, _STRATEGY),
)
