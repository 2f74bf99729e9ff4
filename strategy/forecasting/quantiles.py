"""How far beyond its forecast a rise or a fall may go.

A quantile is the forecast times a multiple: that quantile of outcome over forecast, among the
latest finished labels of all the coins.
"""

from dataclasses import replace
from itertools import count

import numpy as np

from pennant.strategy.arrays import Bools, Floats, Ints, at_cells
from pennant.strategy.forecasting.features import Features
from pennant.strategy.forecasting.forecaster import FittedModel
from pennant.strategy.forecasting.forecasts import LEVELS
from pennant.strategy.forecasting.training import TrainingSet
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, floor

_FEWEST_ROWS, _MOST_ROWS = 100, 8000


def calibration_window(settings: Settings) -> int:
    """The history behind the multiples: short, but at least 52 labels that do not overlap."""
    return min(max(14 * DAY, 52 * settings.model.horizon), settings.model.window)


def calibration_time(settings: Settings, time: int) -> int:
    """When the multiples in effect at `time` were learned. That is about four times a window."""
    return floor(time, max(floor(calibration_window(settings) // 4, DAY), settings.model.refit))


class Scales:
    """One model's forecasts of the rows that it is calibrated on. The windows overlap, so a row's
    forecast is kept for the next."""

    def __init__(self, model: FittedModel) -> None:
        self.model = model
        self._times: Ints = np.empty(0, np.int64)
        self._found: Floats = np.empty((0, 1, 2))

    def __call__(self, times: Ints, features: Features, wanted: Bools) -> Floats:
        found = np.full((*wanted.shape, 2), np.nan)
        _, new, old = np.intersect1d(times, self._times, assume_unique=True, return_indices=True)
        found[new] = self._found[old]
        missing = wanted & np.isnan(found[..., 0])
        asked = replace(features, sigma=np.where(missing, features.sigma, np.nan))
        np.copyto(found, self.model.predict(asked)[..., :2], where=missing[..., None])
        self._times, self._found = times, found
        return found


def learn_multiples(known: TrainingSet, scales_of: Scales) -> list[list[float]] | None:
    """For each label, a multiple at each of `LEVELS`. None with too few rows."""
    # Thinned by whole bars, with a step that visits every hour of the day.
    step = next(n for n in count(int(known.counts.sum()) // _MOST_ROWS + 1) if n % 2 and n % 3)
    if np.count_nonzero(usable := known.usable[::step]) < _FEWEST_ROWS:
        return None
    scales = scales_of(known.times[::step], known.features[::step], usable)
    cells = np.flatnonzero(usable & (scales[..., 0] > 0) & (scales[..., 1] > 0))
    if len(cells) < _FEWEST_ROWS:
        return None
    ratios = at_cells(known.labels[::step], cells) / at_cells(scales, cells)
    ratios.sort(axis=0)  # It is quicker than the partition that it spares.
    multiples: list[list[float]] = np.quantile(ratios, LEVELS, axis=0, method="weibull").T.tolist()
    return multiples
