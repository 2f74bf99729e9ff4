"""Refit on the clock, and forecast each bar with the fit then in effect.

A forecast depends on the settings and on the bars from `history_start` up to its own time, and on
nothing else. So any stretch can be worked out apart from the rest, in any process, or cached.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pennant.strategy.arrays import Bools, grid
from pennant.strategy.forecasting.examples import Features, History, feature_lookback, features_of
from pennant.strategy.forecasting.forecasts import Fit, Forecasts
from pennant.strategy.forecasting.labels import learning_window
from pennant.strategy.forecasting.paper import PaperRecipe
from pennant.strategy.forecasting.pooled import PooledRecipe
from pennant.strategy.forecasting.recipe import Predictor, Recipe
from pennant.strategy.forecasting.spo import CostModel
from pennant.strategy.forecasting.volatility import VolatilityRecipe, VolatilityRule, ratio_window
from pennant.strategy.market import Market
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, ceil, floor, to_datetime

RECIPES: dict[str, type[Recipe]] = {
    "pooled": PooledRecipe,
    "paper": PaperRecipe,
    "volatility": VolatilityRecipe,
}


@dataclass(frozen=True)
class Model:
    """All that one refit learned."""

    fit: Fit
    feature_names: tuple[str, ...]
    ready: Bools
    """The coins with enough history to be forecast."""
    predictor: Predictor
    baseline: VolatilityRule
    spo: CostModel | None


def forecast_settings(settings: Settings) -> str:
    """The settings that a forecast depends on, as text."""
    sections = {"data", "model", "spo"} if settings.spo.enabled else {"data", "model"}
    return settings.model_dump_json(include=sections)


def fit_time(settings: Settings, time: int) -> int:
    """The refit that is in effect at `time`."""
    return floor(time - settings.model.delay, settings.model.refit)


def fit_times(settings: Settings, start: int, end: int) -> range:
    """The refits that the decisions in [start, end) need."""
    bar = settings.data.bar
    first, last = fit_time(settings, ceil(start, bar)), fit_time(settings, floor(end - 1, bar))
    return range(first, last + 1, settings.model.refit)


def feature_memory(settings: Settings) -> int:
    """How much market `predict` needs ahead of the first bar that it forecasts."""
    return feature_lookback(RECIPES[settings.model.recipe], settings)


def history_start(settings: Settings, start: int) -> int:
    """No forecast from `start` on depends on a bar that closed before this."""
    time = fit_time(settings, start)
    oldest = min(
        RECIPES[settings.model.recipe].oldest_row(settings, time),
        time - max(ratio_window(settings), settings.model.window),
        time - learning_window(settings, settings.spo.window) * settings.spo.enabled,
    )
    return oldest - feature_memory(settings)


def fit_models(market: Market, settings: Settings, times: Iterable[int]) -> Iterator[Model]:
    """Fit at each of `times`, in order, skipping any at which no coin has enough history."""
    model = settings.model
    recipe = RECIPES[model.recipe](market, settings)
    rule_window = ratio_window(settings)
    recent_window = min(model.window, max(rule_window, 2 * model.min_history))
    plain = History(market, settings, VolatilityRecipe, max(rule_window, recent_window))
    for_spo = History(market, settings, recipe, learning_window(settings, settings.spo.window))
    digest = hashlib.sha256(f"{forecast_settings(settings)}{market.symbols}".encode()).hexdigest()
    names = recipe.features(market, settings, market.first, market.first + 1).names
    active = market.times[market.traded.any(axis=1)]
    for time in times:
        week = plain.known_at(time, rule_window)
        recent = week if recent_window == rule_window else plain.known_at(time, recent_window)
        ready = recent.usable.sum(axis=0) >= market.count(model.min_history)
        if not ready.any() or (predictor := recipe.fit(time)) is None:
            continue
        oldest = int(active[np.searchsorted(active, time - model.window, side="right")])
        name = f"{model.recipe}-{to_datetime(time):%Y%m%dT%H%M}-{digest[:8]}"
        spo = None
        if settings.spo.enabled:
            spo = CostModel.learn(for_spo.known_at(time), settings.spo, model.seed)
        fit = Fit(name, time, time - oldest + market.bar, predictor.importance)
        yield Model(fit, names, ready, predictor, VolatilityRule.learn(week), spo)


def predict(
    market: Market, settings: Settings, models: Iterable[Model], start: int, end: int
) -> Forecasts:
    """Forecast the closes in [start, end). Where the fit that is due is absent, nothing is."""
    times = grid(ceil(start, market.bar), end, market.bar)
    due = (times - settings.model.delay) // settings.model.refit * settings.model.refit
    in_effect = np.zeros_like(times)
    values, baseline = np.full((2, len(times), len(market.symbols), 2), np.nan, np.float32)
    sigma, spo_cost = np.full((2, len(times), len(market.symbols)), np.nan, np.float32)
    fits = []
    stretch: Features | None = None
    offset = 0
    for model in models:
        low, high = np.searchsorted(due, [model.fit.time, model.fit.time + 1])
        if low == high:
            continue
        if stretch is None or high > offset + len(stretch.sigma):
            offset, first = low, int(times[low])
            recipe = RECIPES[settings.model.recipe]
            stretch = features_of(recipe, market, settings, first, min(end, first + DAY))
        rows, features = (
            slice(low, high),
            stretch[low - offset : high - offset].select(model.feature_names),
        )
        forecast = np.maximum(model.predictor.predict(features), 0)
        unknown = ~model.ready | np.isnan(features.sigma)
        for begins, coin in market.breaks:
            if begins > model.fit.time:
                unknown[times[rows] >= begins, coin] = True
        values[rows] = np.where(unknown[..., None], np.nan, forecast)
        baseline[rows] = model.baseline.predict(features)
        sigma[rows], in_effect[rows] = features.sigma, model.fit.time
        if model.spo:
            spo_cost[rows] = model.spo.predict(features)
        fits.append(model.fit)
    return Forecasts(
        market.symbols, times, in_effect, values, baseline, sigma, spo_cost, tuple(fits)
    )


def forecast(market: Market, settings: Settings, start: int, end: int) -> Forecasts:
    """Walk forward through [start, end), refitting on the way."""
    models = fit_models(market, settings, fit_times(settings, start, end))
    return predict(market, settings, models, start, end)
