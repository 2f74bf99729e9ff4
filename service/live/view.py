"""The ledger and the latest forecasts, put as `/signals` gives them."""

import math
from dataclasses import dataclass

from pennant.strategy.position import Position

from pennant.service.config.schema import Config
from pennant.service.live.condition import Condition
from pennant.service.live.ledger import position_id
from pennant.service.live.trader import Trader, describe
from pennant.service.schemas import (
    Action,
    BareSignal,
    CoinForecast,
    MarketKind,
    ModelView,
    PaperRecord,
    PositionView,
    Signals,
    Status,
)
from pennant.strategy.checks import Check, check
from pennant.strategy.engine import Engine
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.market import Market
from pennant.strategy.times import DAY, MINUTE, SECOND, ceil, to_datetime

_PATH_POINTS = 500


@dataclass(frozen=True)
class Evidence:
    """What changes only at a bar's close."""

    forecasts: dict[str, CoinForecast]
    model: ModelView | None
    record: PaperRecord
    gates: list[Check]

    @classmethod
    def of(cls, engine: Engine, time: int, market: Market, known: Forecasts | None) -> "Evidence":
        settings, coins, model = engine.settings, {}, None
        if known:
            prices = market.prices(time, time + 1, settings.data.stale_after)[0].tolist()
            rows = zip(market.symbols, prices, known.values[-1].tolist(), strict=True)
            for symbol, price, (up, drop) in rows:
                coins[symbol] = CoinForecast(
                    price=_number(price), max_up=_number(up), max_drop=_number(drop)
                )
        if known and known.fits:
            fit = known.fits[-1]
            model = ModelView(
                id=fit.id,
                fitted_at=to_datetime(fit.time),
                expires_at=to_datetime(fit.time + settings.model.refit + settings.model.delay),
                history_days=round(min(fit.history, settings.model.window) / DAY, 2),
                window_days=settings.model.window / DAY,
            )
        record = engine.record(time)
        paper = PaperRecord(
            window_days=settings.guard.window / DAY,
            trades=record.trades,
            net_mean=record.net_mean,
            interval=record.interval if record.trades > 1 else None,
            drawdown=record.drawdown,
        )
        return cls(coins, model, paper, engine.gate_checks(time))


def signals(
    trader: Trader,
    config: Config,
    market: MarketKind,
    now: int,
    condition: Condition,
    evidence: Evidence,
    warnings: list[str],
) -> Signals:
    ledger, last, status = trader.ledger, trader.last_event, condition.status
    held, bare = ledger.held, ledger.bare_held
    stands_until = trader.stands_until(now)
    action = _action(held, now < stands_until, status)
    bare_since = bare.signal_time if bare else ledger.bare_sold_at
    bare_action = _action(bare, now < bare_since + config.signals.valid_for, status)

    # While a position is open, its own checks stay: they say why it was bought, or why not.
    fresh = [] if bare and ledger.reasons else evidence.gates
    reasons = {one.name: one for one in (*ledger.reasons, *fresh, *condition.checks)}
    if (held or bare) and action != "buy":
        detail = "Positions that the rule has open, for real or on paper"
        reasons["flat"] = check("flat", 1, "at most", 0, detail)
    position = _position(held, now) if held else None
    message = _message(action, trader, position, list(reasons.values()), condition)
    return Signals(
        as_of=to_datetime(now),
        valid_until=to_datetime(
            stands_until if action in ("buy", "sell") else ceil(now + 1, config.data.bar)
        ),
        status=status,
        market=market,
        action=action,
        target_weights=held.weights if held else {},
        message=f"Simulated market. {message}" if market == "simulated" else message,
        reasons=list(reasons.values()),
        forecasts=evidence.forecasts,
        position=position,
        model=evidence.model,
        guarded=config.guard.enabled,
        paper_record=evidence.record,
        bare=BareSignal(
            action=bare_action,
            target_weights=bare.weights if bare else {},
            position=_position(bare, now) if bare else None,
        ),
        feed_lag_seconds=None if condition.lag is None else round(condition.lag / SECOND, 3),
        warnings=warnings,
        last_event_id=last.id if last else 0,
    )


def _action(held: Position | None, standing: bool, status: Status) -> Action:
    if held:
        return "buy" if standing and status == "ok" else "hold"
    return "sell" if standing and status != "finished" else "wait"


def _position(position: Position, now: int) -> PositionView:
    triangle, entry = position.triangle, position.entry_time
    profit_line, loss_line = triangle.lines(max(0, now - entry) if entry else 0)
    path = []
    if entry:
        closes = position.path[:: len(position.path) // _PATH_POINTS + 1]
        points = [(entry, 0.0), *closes, (position.clock, position.gross_return)]
        path = [(round((time - entry) / MINUTE, 2), round(value, 5)) for time, value in points]
    return PositionView(
        id=position_id(position),
        signal_time=to_datetime(position.signal_time),
        entry_time=to_datetime(entry) if entry else None,
        apex_time=to_datetime(entry + triangle.apex) if entry else None,
        weights=position.weights,
        entry_prices={leg.symbol: leg.entry for leg in position.legs if leg.entry},
        gross_return=position.gross_return,
        profit_line=profit_line,
        loss_line=loss_line,
        profit_line_start=triangle.profit_line,
        loss_line_start=triangle.loss_line,
        apex_minutes=triangle.apex / MINUTE,
        apex_return=triangle.apex_return,
        path=path,
    )


def _message(
    action: Action,
    trader: Trader,
    position: PositionView | None,
    reasons: list[Check],
    condition: Condition,
) -> str:
    last, trouble = trader.last_event, f" {condition.cause}." if condition.cause else ""
    if position and action == "buy":
        return f"Buy {describe(position.weights)}."
    if position:
        return f"Hold {describe(position.weights)}, {position.gross_return:+.2%} so far.{trouble}"
    if last and action == "sell":
        return f"Sell {describe(last.weights)}: {last.reason.replace('_', ' ')}.{trouble}"
    if condition.status == "finished":
        return "The market has reached its end."
    if trouble:
        return trouble.lstrip()
    for one in reasons:
        if not one.passed:
            value = "unknown" if one.value is None else f"{one.value:.3g}"
            needed = f"{one.needs} {one.limit:.3g}"
            return f"Wait: {one.name} is {value} and must be {needed}. {one.detail}."
    return "Wait for the next bar."


def _number(value: float) -> float | None:
    return None if math.isnan(value) else value
