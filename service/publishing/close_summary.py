"""A strategy's forecasts, model and paper record, which change only at a bar's close."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from pennant.service.schemas import CoinForecast, HorizonForecast, ModelView, PaperRecord, Spread
from pennant.strategy.data.market import Market, silence
from pennant.strategy.engine import Books, Decision, Engine
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.market_view import MarketView
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.checks import Check
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, ceil, format_duration, to_datetime

CHART_BARS = 1440


@dataclass(frozen=True)
class CloseSummary:
    market: Market
    record: PaperRecord
    forecasts: Forecasts | None = None
    coins: dict[str, CoinForecast] = field(default_factory=dict)
    horizons: list[HorizonForecast] = field(default_factory=list)
    model: ModelView | None = None
    gates: list[Check] = field(default_factory=list)
    failure: str | None = None
    """How a plug-in failed at the last close."""
    time: int = 0
    """The time of that close."""

    @classmethod
    def at_start(
        cls, strategy: Strategy, books: Books, time: int, coins: Sequence[str]
    ) -> "CloseSummary":
        nothing = silence(tuple(coins), strategy.settings.data.bar)
        # An engine starts its books' interest, and these may not have been given their start yet.
        return cls(nothing, _record(Engine(strategy, books.copy()), time))

    def after(
        self, engine: Engine, view: MarketView, decisions: Sequence[Decision]
    ) -> "CloseSummary":
        time, row, market = view.times[-1], len(view.times) - 1, view.market
        oldest, forecasts = time - CHART_BARS * market.bar, view.forecasts
        if self.forecasts and self.forecasts.symbols == forecasts.symbols:
            forecasts = Forecasts.join([self.forecasts.between(oldest, view.times[0]), forecasts])
        latest = forecasts.between(time, time + 1)
        among = market.in_universe(time).tolist()
        figures = view.symbols, among, view.prices[row].tolist(), latest.values[0].tolist()
        horizon = format_duration(view.settings.model.horizon)
        coins = {
            symbol: CoinForecast(
                horizon=horizon, price=_number(price), max_up=_number(up), max_drop=_number(drop)
            )
            for symbol, member, price, (up, drop) in zip(*figures, strict=True)
            if member
        }
        earlier, gates = engine.failure, engine.gate_checks(view, row, {})
        failure = decisions[-1].failure if decisions and decisions[-1].time == time else None
        if engine.failure != earlier:  # A gate has failed, though no buy was put to it.
            failure = failure or engine.failure
        return CloseSummary(
            market.within(oldest, time + 1),
            _record(engine, time),
            forecasts.between(oldest, time + 1),
            coins,
            _horizons(engine.strategy, view, latest, coins),
            _model(view.settings, forecasts),
            gates,
            failure,
            time,
        )


def last_prices(market: Market, within: int) -> dict[str, float]:
    """The last price of each coin that has traded within this long of the market's last close."""
    close = market.end - market.bar
    prices = market.prices(close, close + 1, within)[0].tolist()
    return {
        symbol: price for symbol, price in zip(market.symbols, prices, strict=True) if price > 0
    }


def _record(engine: Engine, time: int) -> PaperRecord:
    record = engine.record(time)
    return PaperRecord(
        window_days=engine.strategy.settings.guard.window / DAY,
        trades=record.trades,
        net_mean=record.net_mean,
        interval=record.interval if record.trades > 1 else None,
        drawdown=record.drawdown,
    )


def _model(settings: Settings, forecasts: Forecasts) -> ModelView | None:
    if not forecasts.fits:
        return None
    fit, model = forecasts.fits[-1], settings.model
    return ModelView(
        id=fit.id,
        fitted_at=to_datetime(fit.time),
        expires_at=to_datetime(ceil(fit.time + model.refit + model.delay, settings.data.bar)),
        history_days=round(min(fit.history, model.window) / DAY, 2),
        window_days=model.window / DAY,
    )


def _horizons(
    strategy: Strategy, view: MarketView, latest: Forecasts, coins: dict[str, CoinForecast]
) -> list[HorizonForecast]:
    time, horizon = view.times[-1], strategy.settings.model.horizon
    quantiles, found = latest.quantiles()[0].tolist(), []
    scores, days = None, None
    if lookbacks := strategy.rule.trend_lookbacks():
        scores, bar = view.columns.get("score"), strategy.settings.data.bar
        days = min(lookbacks) * bar / DAY, max(lookbacks) * bar / DAY
    for coin, symbol in enumerate(view.symbols):
        if (own := coins.get(symbol)) and own.max_up is not None and own.max_drop is not None:
            up, drop = (
                Spread(mean=mean, q50=_number(q50), q90=_number(q90), q99=_number(q99))
                for mean, (q50, q90, q99) in zip(
                    (own.max_up, own.max_drop), quantiles[coin], strict=True
                )
            )
            found.append(
                HorizonForecast(
                    symbol=symbol,
                    strategy=strategy.name,
                    horizon=format_duration(horizon),
                    start=to_datetime(time),
                    end=to_datetime(time + horizon),
                    price=own.price,
                    max_up=up,
                    max_drop=drop,
                    trend_score=None if scores is None else _number(scores.item(-1, coin)),
                    trend_days=days,
                )
            )
    return found


def _number(value: float) -> float | None:
    return None if math.isnan(value) else value
