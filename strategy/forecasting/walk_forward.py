"""Refit on the clock, and forecast each bar with the fit then in effect.

A forecast depends on the settings and on the bars from `history_start` up to its own time, and on
nothing else. So any chunk can be worked out apart from the rest, in any process, or cached.

Nor does it depend on coins that come later. A model that may read across coins is handed only those
that are shown at its fit, with all their history, and is built afresh whenever they change.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import compress, groupby
from operator import attrgetter

import numpy as np

from pennant.strategy.arrays import Bools, Ints
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting.forecaster import FittedModel, Forecaster
from pennant.strategy.forecasting.forecasts import FitInfo, Forecasts
from pennant.strategy.forecasting.labels import learning_window
from pennant.strategy.forecasting.models import FeatureSet, forecaster_of
from pennant.strategy.forecasting.quantiles import (
    Scales,
    calibration_time,
    calibration_window,
    learn_multiples,
)
from pennant.strategy.forecasting.spo import CostModel, Spo, spo_of
from pennant.strategy.forecasting.training import FeatureCache, SavedWeights, chunk_length
from pennant.strategy.forecasting.volatility import (
    VolatilityForecaster,
    VolatilityRule,
    ratio_window,
)
from pennant.strategy.plugins.plugin import PluginError, blamed
from pennant.strategy.settings import Settings
from pennant.strategy.times import ceil, floor, to_datetime


@dataclass(frozen=True)
class Refit:
    """All that one refit learned."""

    fit: FitInfo
    feature_names: tuple[str, ...]
    symbols: tuple[str, ...] | None
    """The coins that the model was handed. None if it was handed the market's own."""
    ready: Bools
    """Those with enough history to be forecast."""
    model: FittedModel
    baseline: VolatilityRule
    spo: CostModel | None


def forecast_settings(settings: Settings) -> str:
    """The settings and the users' code that a forecast depends on, as text."""
    sections = {"data", "universe", "model", *["spo"] * bool(spo_of(settings))}
    code = "".join(one.digest for one in settings.model_code.values())
    return settings.model_dump_json(include=sections) + code


def fit_time(settings: Settings, time: int) -> int:
    """The refit that is in effect at `time`."""
    return floor(time - settings.model.delay, settings.model.refit)


def fit_times(settings: Settings, start: int, end: int) -> range:
    """The refits that the decisions in [start, end) need."""
    bar = settings.data.bar
    first, last = fit_time(settings, ceil(start, bar)), fit_time(settings, floor(end - 1, bar))
    return range(first, last + 1, settings.model.refit)


def feature_lookback(settings: Settings) -> int:
    """How much market `predict` needs ahead of the first bar that it forecasts."""
    features = FeatureSet(forecaster_of(settings), settings)
    return max(features.lookback, FeatureSet(VolatilityForecaster(), settings).lookback)


def model_start(settings: Settings, start: int) -> int:
    """The earliest time at which anything is learned that the forecasts from `start` on use."""
    rebuilt = floor(fit_time(settings, start), forecaster_of(settings).rebuild(settings))
    return min(rebuilt, calibration_time(settings, rebuilt))


def history_start(settings: Settings, start: int) -> int:
    """No forecast from `start` on depends on a bar that closed before this."""
    model, time = settings.model, fit_time(settings, start)
    forecaster, spo = forecaster_of(settings), spo_of(settings)
    oldest = min(
        floor(time, forecaster.rebuild(settings)) - model.window,
        calibration_time(settings, time) - max(model.window, ratio_window(settings)),
        time - max(ratio_window(settings), forecaster.update_window(settings)),
        time - learning_window(settings, spo.window) if spo else time,
    )
    return oldest - feature_lookback(settings)


class WalkForward:
    """Fits in order of time, and keeps between them whatever the next can use."""

    def __init__(
        self, market: Market, settings: Settings, saved: SavedWeights | None = None
    ) -> None:
        self._market, self._settings, self._saved = market, settings, saved
        self._forecaster, self._spo = forecaster_of(settings), spo_of(settings)
        self._features = FeatureSet(self._forecaster, settings)
        self._recipe = forecast_settings(settings)
        self._coins: Ints | None = None
        """Those that the caches are for, once there are any."""

    def _begin(self, coins: Ints) -> None:
        """Forget all that was learned, and go on with these coins."""
        settings, model, saved = self._settings, self._settings.model, self._saved
        forecaster, features, market = self._forecaster, self._features, self._handed(coins)
        plain = FeatureSet(VolatilityForecaster(), settings)
        windows = model.window, ratio_window(settings), forecaster.update_window(settings)
        stride = calibration_window(settings) // 4 + model.refit
        keep = max(windows) + max(forecaster.rebuild(settings), stride)
        self._history = FeatureCache(
            market, settings, features, keep, forecaster.sample_every(settings), saved
        )
        longest = max(ratio_window(settings), 2 * model.min_history, calibration_window(settings))
        self._plain = FeatureCache(market, settings, plain, longest + stride)
        spo_window = learning_window(settings, (self._spo or Spo()).window)
        self._for_spo = FeatureCache(market, settings, features, spo_window)
        self._base: tuple[int, FittedModel | None] = (-1, None)
        self._multiples: tuple[int, list[list[float]] | None] = (-1, None)
        self._scales: Scales | None = None
        self._names = features(market, market.first, market.first + 1).names
        self._coins = coins
        self._take(market)

    def _handed(self, coins: Ints) -> Market:
        return self._market.only(coins) if self._features.may_read_across_coins else self._market

    def extend(self, market: Market, changed: int) -> None:
        """Go on with a market that differs from the last only in the closes from `changed` on."""
        self._market = market
        if self._coins is not None:
            market = self._handed(self._coins)
            for cache in (self._history, self._plain, self._for_spo):
                cache.extend(market, changed)
            self._take(market)

    def fit(self, time: int) -> Refit | None:
        """Learn from what was known at `time`. None if no coin has enough history."""
        shown, narrowed = self._market.shown(time), self._features.may_read_across_coins
        if not shown.any():
            return None
        coins = np.flatnonzero(shown) if narrowed else np.arange(len(shown))
        try:
            if self._coins is None or not np.array_equal(coins, self._coins):
                self._coins = None
                self._begin(coins)
            return self._refit(time, tuple(compress(self._market.symbols, shown)))
        except (PluginError, KeyError) as error:
            if self._market.awaited(error, time):
                return None
            raise

    def _refit(self, time: int, shown: tuple[str, ...]) -> Refit | None:
        settings, model, bar = self._settings, self._settings.model, self._settings.data.bar
        week = self._plain.known_at(time, window := ratio_window(settings))
        counted = min(model.window, max(window, 2 * model.min_history))
        counts = week.counts if counted == window else self._plain.counts_at(time, counted)
        ready = counts >= max(1, model.min_history // bar)
        if not ready.any() or (fitted := self._fit(time)) is None:
            return None
        spo = None
        if self._spo:
            known = self._for_spo.known_at(time, learning_window(settings, self._spo.window))
            spo = CostModel.learn(known, self._spo, model.seed)
        oldest = int(self._active[np.searchsorted(self._active, time - model.window, side="right")])
        digest = hashlib.sha256(f"{self._recipe}{shown}".encode()).hexdigest()
        name = f"{model.recipe}-{to_datetime(time):%Y%m%dT%H%M}-{digest[:8]}"
        multiples = self._calibrate(time, fitted)
        closely = self._forecaster.fits_closely
        fit = FitInfo(name, time, time - oldest + bar, dict(fitted.importance), multiples, closely)
        handed = shown if self._features.may_read_across_coins else None
        return Refit(fit, self._names, handed, ready, fitted, VolatilityRule.learn(week), spo)

    def fits(self, times: Iterable[int]) -> Iterator[Refit]:
        return filter(None, map(self.fit, times))

    def _fit(self, time: int) -> FittedModel | None:
        forecaster, history = self._forecaster, self._history
        rebuilt = floor(time, forecaster.rebuild(self._settings))
        with _blame(forecaster, self._settings):
            if self._base[0] != rebuilt:
                self._base = (rebuilt, forecaster.build(history, rebuilt))
            if (base := self._base[1]) is not None:
                return forecaster.update(base, history, time)
            # While history is too young for a scheduled build, every refit makes its own.
            return forecaster.build(history, time) if time > rebuilt else None

    def _calibrate(self, time: int, fitted: FittedModel) -> list[list[float]] | None:
        settings, (rebuilt, base) = self._settings, self._base
        closely, window = self._forecaster.fits_closely, calibration_window(settings)

        def learn(time: int, model: FittedModel) -> list[list[float]] | None:
            if closely:
                model = VolatilityRule.learn(self._plain.known_at(time, ratio_window(settings)))
            if self._scales is None or self._scales.model is not model:
                self._scales = Scales(model)
            known = (self._plain if closely else self._history).known_at(time, window)
            with _blame(self._forecaster, settings):
                return learn_multiples(known, self._scales)

        due = calibration_time(settings, time)
        if base and self._multiples[0] != (due := due if closely else max(due, rebuilt)):
            self._multiples = (due, learn(due, base))
        # While history is too young for the scheduled multiples, every refit learns its own.
        return (base and self._multiples[1]) or learn(time, fitted)

    def _take(self, market: Market) -> None:
        self._scales = None
        self._active = market.times[market.traded.any(axis=1)]


def predict(
    market: Market, settings: Settings, refits: Iterable[Refit], start: int, end: int
) -> Forecasts:
    """Forecast the closes in [start, end). Where the fit that is due is absent, nothing is."""
    found = Forecasts.blank(market.symbols, market.bar, start, end)
    outputs = {name: found.output(name) for name in forecaster_of(settings).outputs}
    found, fits = replace(found, outputs=outputs), []
    for symbols, alike in groupby(refits, attrgetter("symbols")):
        if symbols is None:
            fits += _predict_into(found, slice(None), market, settings, alike)
        else:
            coins = np.array([market.symbols.index(symbol) for symbol in symbols])
            oldest = min(start - feature_lookback(settings), fit_time(settings, start))
            handed = market.within(oldest, end).only(coins)
            fits += _predict_into(found, coins, handed, settings, alike)
    return replace(found, fits=tuple(fits))


def _predict_into(
    found: Forecasts,
    coins: Ints | slice,
    market: Market,
    settings: Settings,
    refits: Iterable[Refit],
) -> list[FitInfo]:
    """Fill in the rows that these refits are due at. `coins` are the market's columns there."""
    times, forecaster = found.times, forecaster_of(settings)
    due = (times - settings.model.delay) // settings.model.refit * settings.model.refit
    make, fits, offset = FeatureSet(forecaster, settings), [], 0
    chunk, plain, length, needed = None, None, chunk_length(market.bar), set(due.tolist())

    def call(refit: Refit) -> tuple[int, int]:
        """Refits that share a model ask it at once, if it is known to forecast each row apart."""
        since = refit.fit.time - int(due[0])
        return since // length, id(refit.model) if forecaster.built_in else since

    for _, group in groupby((refit for refit in refits if refit.fit.time in needed), call):
        alike = list(group)
        low, high = due.searchsorted((alike[0].fit.time, alike[-1].fit.time + 1))
        if chunk is None or high > offset + len(chunk.sigma):
            offset, first = low, int(times[low])
            span = market, first, min(int(times[-1]) + 1, first + length)
            chunk = make(*span, members_only=True)
            if forecaster.has_own_sigma:
                plain = FeatureSet(VolatilityForecaster(), settings)(*span, members_only=True)
        features = chunk[low - offset : high - offset].select(alike[0].feature_names)
        unit = plain[low - offset : high - offset] if plain else features
        unknown = np.ones(features.sigma.shape, bool)
        for refit in alike:
            begin, end = due.searchsorted((refit.fit.time, refit.fit.time + 1))
            rows, own = slice(begin, end), slice(begin - low, end - low)
            unknown[own] = ~refit.ready | np.isnan(sigma := features.sigma[own])
            for begins, coin in market.breaks:
                if begins > refit.fit.time:
                    unknown[own][times[rows] >= begins, coin] = True
            found.baseline[rows, coins] = refit.baseline.predict(unit[own])
            found.sigma[rows, coins], found.fit_times[rows] = sigma, refit.fit.time
            if market.members is not None:
                # Whether any other coin has features here depends on the months to come.
                members = market.between(int(times[begin]), int(times[end - 1]) + 1).universe_rows()
                found.sigma[rows][~(members | market.in_universe(refit.fit.time))] = np.nan
            if refit.spo:
                found.spo_cost[rows, coins] = refit.spo.predict(features[own])
            fits.append(refit.fit)
        with _blame(forecaster, settings):
            wanted = replace(features, sigma=np.where(unknown, np.nan, features.sigma))
            said = alike[0].model.predict(wanted)
            forecast = np.maximum(said[..., :2], 0)
            unknown |= ~np.isfinite(forecast).all(axis=-1)
            found.values[low:high, coins] = np.where(unknown[..., None], np.nan, forecast)
            for index, output in enumerate(found.outputs.values(), 2):
                output[low:high, coins] = np.where(unknown, np.nan, said[..., index])
    return fits


def forecast(market: Market, settings: Settings, start: int, end: int) -> Forecasts:
    """Walk forward through [start, end), refitting on the way."""
    refits = WalkForward(market, settings).fits(fit_times(settings, start, end))
    return predict(market, settings, refits, start, end)


def _blame(forecaster: Forecaster, settings: Settings) -> AbstractContextManager[None]:
    name = f"the forecaster {settings.model.recipe}"
    return nullcontext() if forecaster.built_in else blamed(name)
