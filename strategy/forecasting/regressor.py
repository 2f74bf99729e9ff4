"""Any scikit-learn-style regressor, as a forecaster."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import field_validator

from pennant.strategy.arrays import Floats
from pennant.strategy.forecasting.features import Features
from pennant.strategy.forecasting.forecaster import Forecaster, shares
from pennant.strategy.forecasting.training import FeatureCache


@dataclass(frozen=True)
class Regressors:
    models: tuple[Any, ...]
    """One for each label."""
    medians: Floats
    importance: Mapping[str, float]

    def predict(self, features: Features) -> Floats:
        rows = _filled(features.values.reshape(-1, len(self.medians)), self.medians)
        sigmas = np.stack([np.ravel(model.predict(rows)) for model in self.models], axis=-1)
        return np.asarray(sigmas.reshape(*features.sigma.shape, 2) * features.sigma[..., None])


class RegressorForecaster(Forecaster):
    """One model for each label, on all coins together, with labels in units of sigma."""

    regressor: Callable[..., Any]
    parameters: dict[str, Any] = {}  # noqa: RUF012

    @property
    def built_in(self) -> bool:
        return False

    @field_validator("parameters")
    @classmethod
    def _typed(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        return {name: _typed(value) for name, value in parameters.items()}

    def build(self, history: FeatureCache, time: int) -> Regressors | None:
        known = history.known_at(time)
        if known.history < history.settings.model.min_history:
            return None
        rows, targets, _ = known.table(history.settings)
        medians = np.nanmedian(np.where(np.isnan(rows).all(axis=0), 0, rows), axis=0)
        rows = _filled(rows, medians)
        models, gain = [], np.zeros(len(medians))
        for target in targets.T:
            models.append(model := self.regressor(**self.parameters))
            # Left to chance, a fit would differ between a backtest and live.
            if getattr(model, "random_state", 0) is None:
                model.random_state = history.settings.model.seed
            # LightGBM would take every core, and its threads spin while other fits hold them.
            if getattr(model, "n_jobs", 1) is None:
                model.n_jobs = 1
            model.fit(rows, target)
            gain += getattr(model, "feature_importances_", 0)
        return Regressors(tuple(models), medians, shares(known.features.names, gain))


def _filled(rows: Floats, medians: Floats) -> Floats:
    """Many regressors refuse a missing value."""
    return np.where(np.isfinite(rows), rows, medians)


def _typed(value: Any) -> Any:
    """The config file leaves every value as text, and a regressor does not convert its own."""
    if isinstance(value, list | tuple):
        return [_typed(one) for one in value]
    if isinstance(value, dict):
        return {name: _typed(one) for name, one in value.items()}
    if value == "None":
        return None
    if isinstance(value, str):
        with suppress(ValueError):
            return json.loads(value.lower() if value in ("True", "False") else value)
        with suppress(ValueError):
            return float(value)
    return value
