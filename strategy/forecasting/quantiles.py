"""How far beyond its forecast a rise or a fall may go.

A quantile is the forecast times a multiple: that quantile of outcome over forecast, among the
latest finished labels of all the coins.
"""

from collections.abc import Callable
from itertools import count

import numpy as np

from pennant.strategy.arrays import Floats
from pennant.strategy.forecasting.features import Features
from pennant.strategy.forecasting.forecasts import LEVELS
from pennant.strategy.forecasting.training import TrainingSet
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, floor

_FEWEST_ROWS, _MOST_ROWS = 100, 8000


def calibration_window(settings: Settings) -> int:
    """Short, so as to follow the market's mood; but of at least 52 labels that do not overlap."""
    return min(max(14 * DAY, 52 * settings.model.horizon), settings.model.window)


def calibration_time(settings: Settings, time: int) -> int:
    """The multiples are learned about four times a window."""
    return floor(time, max(floor(calibration_window(settings) // 4, DAY), settings.model.refit))


def learn_multiples(
    known: TrainingSet, predict: Callable[[Features], Floats]
) -> list[list[float]] | None:
    """For each label, a multiple at each of `LEVELS`. None with too few rows."""
    # Thinned by whole bars, with a step that visits every hour of the day.
    step = next(n for n in count(int(known.usable.sum()) // _MOST_ROWS + 1) if n % 2 and n % 3)
    features, usable = known.features[::step], known.usable[::step]
    if usable.sum() < _FEWEST_ROWS:
        return None
    scales = predict(
        Features(features.names, features.values, np.where(usable, features.sigma, np.nan))
    )[..., :2]
    usable = usable & (scales > 0).all(axis=-1)
    if usable.sum() < _FEWEST_ROWS:
        return None
    ratios = known.labels[::step][usable] / scales[usable]
    multiples: list[list[float]] = np.quantile(ratios, LEVELS, axis=0, method="weibull").T.tolist()
    return multiples
