"""The ledger and the latest forecasts, put as the replies give them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pennant.service.config.schema import Config
from pennant.service.live.announcer import describe
from pennant.service.live.condition import Condition
from pennant.service.live.ledger import Sheet
from pennant.service.live.orders import line_prices, orders_of
from pennant.service.live.trader import Trader
from pennant.service.schemas import (
    Action,
    BareSignal,
    Brake,
    Event,
    LiveRecord,
    MarketKind,
    Order,
    PaperRecord,
    PositionView,
    Signals,
    Status,
)
from pennant.strategy.checks import YES_NO, Check, check
from pennant.strategy.engine import Engine
from pennant.strategy.parts import Strategy
from pennant.strategy.times import MINUTE, SECOND, ceil, to_datetime
from pennant.strategy.trading.position import Position

_PATH_POINTS = 500
_NO_RECORD = PaperRecord(window_days=0, trades=0, net_mean=None, interval=None, drawdown=0)


@dataclass(frozen=True)
class Moment:
    """What is the same for every strategy."""

    now: int
    market: MarketKind
    config: Config
    warnings: list[str]


def signals(trader: Trader, name: str, condition: Condition, moment: Moment) -> Signals:
    """Of a strategy, or of the portfolio."""
    now, status, lineup = moment.now, condition.status, trader.lineup
    sheet, evidence = trader.ledger.sheets[name], trader.evidence.get(name)
    strategy = lineup.strategies.get(name)
    members = [strategy] if strategy else [lineup.strategies[one] for one in lineup.capital]
    held, standing = sheet.held, trader.announcer.standing(name, now)
    action = _action(held, standing.action if standing else None, status)
    positions, orders = [_position(one, now) for one in held], _orders(sheet, now)
    weights = _weights(held)
    bare = BareSignal(action=action, target_weights=weights, position=next(iter(positions), None))
    if name in trader.bare:
        bare = _bare(trader.bare[name], sheet.score.bare_sold_at, status, moment)

    # While a position is open, its own checks stay: they say why it was bought, or why not.
    gates = evidence.gates if evidence and not (bare.position and sheet.reasons) else []
    reasons = {one.name: one for one in (*sheet.reasons, *gates, *condition.checks)}
    if strategy and strategy.rule.one_position and (held or bare.position) and action != "buy":
        detail = "The rule holds a position, published or on paper, and buys one at a time"
        reasons["flat"] = check("flat", 1, "at most", 0, detail, "open position", YES_NO)
    message = _message(action, standing, positions, orders, list(reasons.values()), condition)
    bar = min((one.settings.data.bar for one in members), default=MINUTE)
    return Signals(
        as_of=to_datetime(now),
        valid_until=standing.valid_until
        if standing and action in ("buy", "sell")
        else to_datetime(ceil(now + 1, bar)),
        status=status,
        market=moment.market,
        action=action,
        target_weights=weights,
        message=f"Simulated market. {message}" if moment.market == "simulated" else message,
        reasons=list(reasons.values()),
        forecasts=evidence.coins if evidence else {},
        position=next(iter(positions), None),
        model=evidence.model if evidence else None,
        guarded=bool(members) and all(one.settings.guard.enabled for one in members),
        paper_record=evidence.record if evidence else _NO_RECORD,
        bare=bare,
        feed_lag_seconds=None if condition.lag is None else round(condition.lag / SECOND, 3),
        warnings=moment.warnings,
        last_event_id=trader.announcer.last_id(name),
        strategy=name,
        positions=positions,
        cash=max(0.0, 1 - sum(weights.values())),
        orders=orders,
    )


def live_record(sheet: Sheet) -> LiveRecord | None:
    score, equity = sheet.score, sheet.books.published.equity
    if not 0 < score.since <= sheet.reached + 1:
        return None
    return LiveRecord(
        since=to_datetime(score.since),
        net_return=equity - 1,
        drawdown=max(0.0, 1 - equity / score.peak),
        max_drawdown=score.max_drawdown,
        trades=score.trades,
    )


def brake(strategy: Strategy, sheet: Sheet) -> Brake | None:
    if (limit := strategy.settings.brake.max_drawdown) is None:
        return None
    found = Engine(strategy, sheet.books).brake_check(limit)
    return Brake(max_drawdown=limit, drawdown=found.value or 0, engaged=not found.passed)


def _weights(positions: Sequence[Position | PositionView]) -> dict[str, float]:
    """As each was last sized, so that they change only with an event."""
    weights: dict[str, float] = defaultdict(float)
    for position in positions:
        for symbol, weight in position.weights.items():
            weights[symbol] += weight
    total = sum(weights.values())
    return {s: w / total if total > 1 + 1e-6 else w for s, w in weights.items() if w}


def _orders(sheet: Sheet, now: int) -> list[Order]:
    return [
        order
        for strategy, bids in sheet.standing_bids(now).items()
        for order in orders_of(strategy, bids, bids.terms.equity)
    ]


def _action(held: Sequence[Position], standing: str | None, status: Status) -> Action:
    if standing == "sell" and status != "finished":
        return "sell"
    if held:
        return "buy" if standing in ("buy", "resize") and status == "ok" else "hold"
    return "wait"


def _bare(positions: list[Position], sold_at: int, status: Status, moment: Moment) -> BareSignal:
    held = [position for position in positions if not position.sell]
    orders = [(one.sell.time, "sell") for one in positions if one.sell] + [(sold_at, "sell")]
    time, last = max([*((one.signal_time, "buy") for one in held), *orders], key=lambda o: o[0])
    standing = last if moment.now < time + moment.config.signals.valid_for else None
    return BareSignal(
        action=_action(held, standing, status),
        target_weights=_weights(held),
        position=_position(held[0], moment.now) if held else None,
    )


def _position(position: Position, now: int) -> PositionView:
    lines, entry, watch = position.lines, position.entry_time, position.watch
    age, path = max(0, now - entry) if entry else 0, []
    profit, loss = (float(x) if math.isfinite(x) else None for x in lines.at(age, watch.peak))
    entries = {leg.symbol: leg.entry for leg in position.legs if leg.entry}
    targets, stops = line_prices(lines, entries, age, watch.peak)
    gain = position.return_at([leg.quote.last for leg in position.legs])
    if entry:
        closes = watch.path[:: len(watch.path) // _PATH_POINTS + 1]
        points = [(entry, 0.0), *closes, (watch.clock, gain)]
        path = [(round((time - entry) / MINUTE, 2), round(value, 5)) for time, value in points]
    due = lines.due(entry) if entry else None
    return PositionView(
        id=position.id,
        signal_time=to_datetime(position.signal_time),
        entry_time=to_datetime(entry) if entry else None,
        apex_time=to_datetime(due) if due else None,
        weights=position.weights,
        entry_prices=entries,
        gross_return=gain,
        profit_line=profit,
        loss_line=loss,
        profit_line_start=lines.take_profit,
        loss_line_start=lines.stop_loss,
        apex_minutes=lines.time_limit and lines.time_limit / MINUTE,
        apex_return=lines.apex_return,
        path=path,
        strategy=position.strategy,
        stop_prices=stops,
        target_prices=targets,
        from_bid=position.from_bid,
        units={leg.symbol: leg.units for leg in position.legs},
    )


def _message(
    action: Action,
    standing: Event | None,
    positions: list[PositionView],
    orders: list[Order],
    reasons: list[Check],
    condition: Condition,
) -> str:
    trouble = f" {condition.cause}." if condition.cause else ""
    bids = f" Rest {len(orders)} bid{'s' * (len(orders) > 1)}." * bool(orders)
    held = describe(_weights(positions))
    if standing and action == "sell":
        reason = standing.reason.replace("_", " ")
        return f"Sell {describe(standing.weights)}: {reason}.{bids}{trouble}"
    if action == "buy":
        return f"{'Buy' if len(positions) == 1 else 'Rebalance to'} {held}.{bids}"
    if positions:
        so_far = f", {positions[0].gross_return:+.2%} so far" * (len(positions) == 1)
        return f"Hold {held}{so_far}.{bids}{trouble}"
    if condition.status == "finished":
        return "The market has reached its end."
    if bids or trouble:
        return f"{bids}{trouble}".lstrip()
    for one in reasons:
        if not one.passed:
            return f"Wait. {one.sentence}."
    return "Wait for the next bar."
