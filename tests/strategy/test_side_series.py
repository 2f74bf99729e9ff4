import numpy as np

from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.times import HOUR
from tests.strategy.markets import at


def series(*values):
    return SideSeries("funding", None, at(0) + np.arange(len(values)) * HOUR, np.array(values))


def test_a_value_counts_from_its_publication_until_the_window_has_passed():
    times = np.array([at(-1), at(240) - 1, at(240), at(840) - 1, at(840)])
    # The median is 3, and the median distance from it is 1.
    scores = series(1.0, 2, 3, 4, 7).scaled(times, 10 * HOUR)
    np.testing.assert_array_equal(scores, [np.nan, np.nan, 4, 4, np.nan])


def test_only_the_trailing_window_sets_the_scale():
    assert series(900.0, 900, 1, 2, 3, 4, 7).scaled(np.array([at(360)]), 5 * HOUR) == [4]


def test_a_series_that_rests_on_one_value_stays_finite():
    scores = series(1.0, 1, 1, 1, 1, 7).scaled(np.array([at(240), at(300)]), 10 * HOUR)
    assert scores.tolist() == [0, 6]


def test_an_outlier_is_clipped():
    assert series(1.0, 2, 3, 4, 1e9).scaled(np.array([at(240)]), 10 * HOUR) == [10]
