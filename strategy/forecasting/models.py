"""The forecaster and the features that the settings name."""

from __future__ import annotations

from functools import partial

import numpy as np

from pennant.strategy.arrays import Floats, grid
from pennant.strategy.data.bars import timestamps
from pennant.strategy.data.market import Market
from pennant.strategy.data.screening import between_breaks
from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.cross_section import CrossSectionForecaster
from pennant.strategy.forecasting.features import Features, chosen_series
from pennant.strategy.forecasting.forecaster import Forecaster
from pennant.strategy.forecasting.paper import PaperForecaster
from pennant.strategy.forecasting.pooled import PooledForecaster
from pennant.strategy.forecasting.regressor import RegressorForecaster
from pennant.strategy.forecasting.swing import SwingForecaster
from pennant.strategy.forecasting.volatility import VolatilityForecaster, ratio_window
from pennant.strategy.plugins import indicators
from pennant.strategy.plugins.indicators import Bars, Columns, Feature
from pennant.strategy.plugins.plugin import PluginError, blamed, create
from pennant.strategy.settings import Settings
from pennant.strategy.times import ceil, months_of

FORECASTERS: dict[str, type[Forecaster]] = {
    "pooled": PooledForecaster,
    "swing": SwingForecaster,
    "cross_section": CrossSectionForecaster,
    "paper": PaperForecaster,
    "volatility": VolatilityForecaster,
}


def forecaster_of(settings: Settings) -> Forecaster:
    name, options = settings.model.recipe, settings.model.options
    found = settings.code[name].load() if name in settings.code else None
    if callable(found) and not (isinstance(found, type) and issubclass(found, Forecaster)):
        forecaster = RegressorForecaster(regressor=found, parameters=options)
        with blamed(name):
            if not all(hasattr(found(**forecaster.parameters), m) for m in ("fit", "predict")):
                raise PennantError("it must be a pennant.Forecaster, or have fit and predict")
        return forecaster
    return create(Forecaster, FORECASTERS, settings, "model.recipe", name, options)  # type: ignore[type-abstract]


def custom_features(settings: Settings) -> dict[str, Feature]:
    return {
        name: create(Feature, {}, settings, "model.features", name, options)  # type: ignore[type-abstract]
        for name, options in settings.model.features.items()
    }


def columns_of(name: str, feature: Feature, bars: Bars) -> Columns:
    found = feature.compute(bars)
    if isinstance(found, dict):
        return {f"{name}.{key}": column for key, column in found.items()}
    return {name: found}


def used_series(market: Market, settings: Settings) -> list[SideSeries]:
    """The side series that the models read."""
    if not market.side_series or not forecaster_of(settings).reads_side_series:
        return []
    return chosen_series(market, settings)


class FeatureSet:
    """A forecaster's features and the user's. None reads a suspect price or crosses a break."""

    def __init__(self, forecaster: Forecaster, settings: Settings) -> None:
        self._forecaster, self._settings = forecaster, settings
        self._custom = custom_features(settings) if forecaster.reads_features else {}
        data = settings.data
        self._own_lookback = forecaster.lookback(settings) + data.stale_after + 2 * data.bar
        reaches = [
            indicators.reach(one.bars_back(settings), settings) for one in self._custom.values()
        ]
        self.lookback = max([self._own_lookback, *reaches])
        """How much market it needs before its first row."""

    @property
    def may_read_across_coins(self) -> bool:
        """If so, the model must be handed only the coins that are shown at each fit."""
        shipped = type(self._forecaster).__module__.startswith("pennant.")
        return bool(self._custom) or not (shipped and self._forecaster.coin_by_coin)

    def __call__(
        self, market: Market, start: int, end: int, members_only: bool = False
    ) -> Features:
        """The features of [start, end). To save work, coins outside the universe are left NaN."""
        if market.members is None or market.side_series:
            return self._of(market, start, end)
        # A fit may be from the month before, and may learn from any earlier rows of its coins.
        settings, model = self._settings, self._settings.model
        last = end if members_only else end + model.window + ratio_window(settings) + model.rebuild
        months = months_of(start - model.refit - model.delay, last)
        wanted = np.any([market.in_universe(month) for month in months], axis=0)
        coins = np.flatnonzero(wanted) if wanted.any() else np.zeros(1, int)
        some = self._of(market.between(start - self.lookback, end).of_coins(coins), start, end)
        values = np.full((len(some.sigma), len(wanted), len(some.names)), np.nan, np.float32)
        sigma = np.full(values.shape[:2], np.nan)
        values[:, coins], sigma[:, coins] = some.values, some.sigma
        return Features(some.names, values, sigma)

    def table(self, market: Market, start: int, end: int) -> pd.DataFrame:
        """By close and symbol, each row from the coins shown then. Any other coin's is missing."""

        def index(first: int, last: int, symbols: tuple[str, ...]) -> pd.MultiIndex:
            closes = timestamps(grid(ceil(first, market.bar), last, market.bar))
            return pd.MultiIndex.from_product([closes, symbols], names=["close_time", "symbol"])

        parts = []
        for first, last in market.shown_spans(start, end):
            coins = np.flatnonzero(market.shown(first))
            some = market.within(first - self.lookback, last).only(coins)
            if not len(rows := index(first, last, some.symbols)):
                continue
            try:
                found = self._of(some, first, last)
            except PluginError as error:
                if market.awaited(error, first):
                    continue
                raise
            parts.append(pd.DataFrame(found.values.reshape(len(rows), -1), rows, list(found.names)))
        whole = index(start, end, market.symbols)
        return pd.concat(parts).reindex(whole) if parts else pd.DataFrame(index=whole)

    def _of(self, market: Market, start: int, end: int) -> Features:
        settings, spans = self._settings, between_breaks(market, start, end, self._own_lookback)
        parts = [self._forecaster.features(bars, settings, a, b) for bars, a, b in spans]
        table: dict[str, Floats] = {}
        for name, feature in self._custom.items():
            with blamed(f"the feature {name}"):
                compute, back = partial(columns_of, name, feature), feature.bars_back(settings)
                table |= indicators.computed(
                    compute, back, market, settings, start, end, for_model=True
                )
        if len(parts) == 1 and not table:
            return parts[0]
        values = np.concatenate([part.values for part in parts])
        added = [column[..., None] for column in table.values()]
        return Features(
            (*parts[0].names, *table),
            np.concatenate([values, *added], axis=-1, dtype=np.float32),
            np.concatenate([part.sigma for part in parts]),
        )
