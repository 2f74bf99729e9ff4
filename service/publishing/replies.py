"""The live state and the latest forecasts, put as the replies give them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter, itemgetter
from typing import Protocol

from pennant.service.config.schema import Config
from pennant.service.publishing.close_summary import CloseSummary
from pennant.service.publishing.events import Announcer
from pennant.service.publishing.health import StrategyHealth
from pennant.service.publishing.messages import LASTING, Situation, lasting_obstacle, message
from pennant.service.publishing.orders import orders_of
from pennant.service.publishing.position_view import position_view, sale_view
from pennant.service.schemas import (
    Action,
    BareSignal,
    Brake,
    CoinForecast,
    Event,
    LiveRecord,
    MarketKind,
    Order,
    PaperRecord,
    PositionView,
    Signals,
    Status,
)
from pennant.service.state import halts
from pennant.service.state.live_state import LiveState, StrategyState, last_sold
from pennant.service.state.strategy_group import StrategyGroup
from pennant.strategy.checks import YES_NO, Check, check
from pennant.strategy.dropped import tells_of_dropped
from pennant.strategy.engine import Engine
from pennant.strategy.parts import Strategy
from pennant.strategy.times import MINUTE, SECOND, ceil, to_datetime
from pennant.strategy.trading.position import Position

_NO_RECORD = PaperRecord(window_days=0, trades=0, net_mean=None, interval=None, drawdown=0)


class Publishable(Protocol):
    """The part of the loop's `StateStore` that replies are made from."""

    state: LiveState
    group: StrategyGroup
    announcer: Announcer
    summaries: dict[str, CloseSummary]
    ungated: dict[str, list[Position]]

    def commit(self) -> None: ...


@dataclass(frozen=True)
class Moment:
    """What is the same for every strategy."""

    now: int
    market: MarketKind
    config: Config
    warnings: list[str]
    unavailable: Mapping[str, str]
    conditions: Mapping[str, StrategyHealth]
    """Of each strategy."""


def signals(
    state_store: Publishable, name: str, condition: StrategyHealth, moment: Moment, decided: bool
) -> Signals:
    """Of a strategy, or of the portfolio."""
    now, status, group = moment.now, condition.status, state_store.group
    strategy_state, close_summary = (
        state_store.state.strategies[name],
        state_store.summaries.get(name),
    )
    strategy = group.strategies.get(name)
    members = [strategy] if strategy else [group.strategies[one] for one in group.capital]
    members.sort(key=lambda one: one.settings.data.bar)
    bar = members[0].settings.data.bar if members else MINUTE
    held, standing = (
        strategy_state.held,
        next(reversed(state_store.announcer.orders(name, now)), None),
    )
    side = ("sell" if standing.reduces else standing.action) if standing else None
    action = _action(held, side, status)
    positions, orders = [position_view(one, now) for one in held], _orders(strategy_state, now)
    weights, position, sale = (
        _at_market(held),
        next(iter(positions), None),
        sale_view(strategy_state.sold),
    )
    bare = BareSignal(action=action, target_weights=weights, position=position, last_sale=sale)
    if name in state_store.ungated:
        bare = _bare(state_store.ungated[name], strategy_state.sold_on_paper, status, moment)

    checks, hold_ups = [(one, now) for one in condition.checks], []
    if strategy:
        checks = _checks(state_store, strategy, condition, now)
    for member in () if strategy else members:
        own = _checks(state_store, member, its := moment.conditions[member.name], now)
        checks += [
            (replace(one, name=f"{member.name}.{one.name}"), time)
            for one, time in own
            if one not in condition.checks
        ]
        why = its.cause or lasting_obstacle([one for one, _ in own])
        if why and why not in (condition.cause or ""):
            hold_ups.append(f"{why} ({member.name})")
    if strategy and strategy.rule.one_position and (held or bare.position) and action != "buy":
        detail = f"A {'paper ' * (not held)}position is open, and the rule holds one at a time"
        checks.append((check("flat", 1, "at most", 0, detail, "open position", YES_NO), now))
    latest = {one.name: (one, time) for one, time in checks}
    reasons = [one for one, _ in latest.values()]
    reasons.sort(key=lambda one: one.name.rpartition(".")[2] not in LASTING)

    recent = state_store.announcer.orders(name, now, max(bar, moment.config.signals.valid_for))
    to_trade = _to_trade(recent, held, status, now)
    missed = [] if to_trade else [one for one in recent if one.action == "sell"]
    halted = halts.held_in(strategy_state.books.published, state_store.state.halts(now))
    said = message(
        Situation(
            to_trade, missed, weights, positions, orders, reasons, condition, halted, hold_ups
        )
    )
    shown = [state_store.summaries[one.name] for one in members]
    return Signals(
        as_of=to_datetime(now),
        valid_until=standing.valid_until
        if standing and action in ("buy", "sell")
        else to_datetime(ceil(now + 1, bar)),
        status=status,
        market=moment.market,
        action=action,
        target_weights=weights,
        message=f"Simulated market. {said}" if moment.market == "simulated" else said,
        reasons=reasons,
        forecasts=_forecasts(shown),
        position=position,
        model=next((one.model for one in shown if one.model), None),
        guarded=bool(members) and all(one.settings.guard.enabled for one in members),
        paper_record=close_summary.record if close_summary else _NO_RECORD,
        bare=bare,
        feed_lag_seconds=None if condition.lag is None else round(condition.lag / SECOND, 3),
        warnings=[*moment.warnings, *_dropped(state_store, members)],
        last_event_id=state_store.announcer.last_id(name),
        strategy=name,
        positions=positions,
        cash=max(0.0, 1 - sum(weights.values())),
        orders=orders,
        to_trade=to_trade,
        last_sale=sale,
        checked_at={key: to_datetime(time) for key, (_, time) in latest.items()},
        decided=decided,
        halted=halted,
        unavailable=dict(moment.unavailable),
    )


def _checks(
    state_store: Publishable, strategy: Strategy, condition: StrategyHealth, now: int
) -> list[tuple[Check, int]]:
    """A strategy's checks for a buy, each with the time at which it was made."""
    strategy_state, close_summary = (
        state_store.state.strategies[strategy.name],
        state_store.summaries[strategy.name],
    )
    checks = [(one, strategy_state.reasons_at) for one in strategy_state.reasons]
    # While a position is open, its own checks stay: they say why it was bought, or why not.
    is_open = any(
        not one.sell for one in state_store.ungated.get(strategy.name, strategy_state.held)
    )
    if not (is_open and strategy_state.reasons):
        checks += [(one, close_summary.time) for one in close_summary.gates]
    checks += [(one, now) for one in condition.checks]
    if (braking := _brake_check(strategy, strategy_state)) and not braking.passed:
        checks.append((braking, now))
    return checks


def _forecasts(shown: Sequence[CloseSummary]) -> dict[str, CoinForecast]:
    """Each coin's forecast, from the first of these strategies that has one."""
    found: dict[str, CoinForecast] = {}
    for symbol, forecast in (pair for one in shown for pair in one.coins.items()):
        if symbol not in found or (found[symbol].max_up is None and forecast.max_up is not None):
            found[symbol] = forecast
    return found


def _dropped(state_store: Publishable, strategies: list[Strategy]) -> list[str]:
    """The weights and bids of each one's last decision that came to nothing."""
    return [
        f"{reason.detail} [{one.name}]"
        for one in strategies
        for reason in state_store.state.strategies[one.name].reasons
        if tells_of_dropped(reason)
    ]


def live_record(strategy_state: StrategyState, halted: Collection[str]) -> LiveRecord | None:
    score, equity = strategy_state.score, halts.equity(strategy_state.books.published, halted)
    if not 0 < score.since <= strategy_state.reached + 1:
        return None
    return LiveRecord(
        since=to_datetime(score.since),
        net_return=equity - 1,
        drawdown=max(0.0, 1 - equity / score.peak),
        max_drawdown=score.max_drawdown,
        trades=score.trades,
    )


def brake(strategy: Strategy, strategy_state: StrategyState) -> Brake | None:
    if not (found := _brake_check(strategy, strategy_state)):
        return None
    return Brake(max_drawdown=found.limit, drawdown=found.value or 0, engaged=not found.passed)


def _brake_check(strategy: Strategy, strategy_state: StrategyState) -> Check | None:
    limit = strategy.settings.brake.max_drawdown
    return None if limit is None else Engine(strategy, strategy_state.books).brake_check(limit)


def _at_market(positions: Sequence[Position]) -> dict[str, float]:
    """The weights that a client may buy at market, where a bid's rebound would be gone."""
    return total_weights([one for one in positions if not one.from_bid])


def total_weights(positions: Sequence[Position | PositionView]) -> dict[str, float]:
    """Each coin's weight as its positions were last sized, so it changes only with an event."""
    weights: dict[str, float] = defaultdict(float)
    for position in positions:
        for symbol, weight in position.weights.items():
            weights[symbol] += weight
    total = sum(weights.values())
    return {s: w / total if total > 1 + 1e-6 else w for s, w in weights.items() if w}


def _orders(strategy_state: StrategyState, now: int) -> list[Order]:
    return [
        order
        for strategy, bids in strategy_state.standing_bids(now).items()
        for order in orders_of(strategy, bids, bids.terms.equity)
    ]


def _action(held: Sequence[Position], standing: str | None, status: Status) -> Action:
    if standing == "sell" and status != "finished":
        return "sell"
    if any(not one.from_bid for one in held):
        return "buy" if standing in ("buy", "resize") and status == "ok" else "hold"
    return "wait"


def _to_trade(recent: list[Event], held: list[Position], status: Status, now: int) -> list[Event]:
    """Of the recent orders. A sell is not lost behind a buy that came while it was valid."""
    if status == "finished":
        return []
    ids, time = {position.id for position in held}, to_datetime(now)
    buys = [
        one
        for one in recent
        if one.action != "sell" and one.position_id in ids
        if (status == "ok" or one.reduces) and one.valid_until > time
    ]
    sells = [
        one
        for one in recent
        if one.action == "sell"
        if one.valid_until > time or (buys and one.valid_until >= buys[0].time)
    ]
    return sorted([*sells, *buys], key=attrgetter("id"))


def _bare(
    positions: list[Position], sold: Position | None, status: Status, moment: Moment
) -> BareSignal:
    held, sold = [one for one in positions if not one.sell], last_sold([*positions, sold])
    sell = sold.sell.time if sold and sold.sell else 0, "sell"
    time, last = max([*((one.signal_time, "buy") for one in held), sell], key=itemgetter(0))
    standing = last if moment.now < time + moment.config.signals.valid_for else None
    return BareSignal(
        action=_action(held, standing, status),
        target_weights=_at_market(held),
        position=position_view(held[0], moment.now) if held else None,
        last_sale=sale_view(sold),
    )
