import math

import numpy as np
import pytest

from pennant.strategy.tuning.sharpe import Sharpe, expected_best


def test_the_moments_of_a_known_series():
    sharpe = Sharpe.of(np.array([0.0, 0.0, 0.0, 0.04]))
    assert (sharpe.ratio, sharpe.skewness, sharpe.kurtosis) == pytest.approx(
        (0.5, 2 / math.sqrt(3), 7 / 3)
    )


def test_no_trading_has_a_ratio_of_zero():
    assert Sharpe.of(np.zeros(50)).ratio == 0


@pytest.mark.parametrize(("draws", "exact"), [(1, 0), (10, 1.539), (100, 2.508), (1000, 3.241)])
def test_the_expected_best_is_close_to_the_normal_order_statistic(draws, exact):
    assert expected_best(draws) == pytest.approx(exact, abs=0.04)


def test_a_ratio_that_passes_alone_fails_as_the_best_of_a_hundred():
    # The standard error is sqrt(1 + 0.1 + 0.01) / 30, and luck's best is 2.5306 / 30.
    sharpe = Sharpe(ratio=0.1, periods=901, skewness=-1, kurtosis=5)
    assert sharpe.deflated(1) == pytest.approx(0.9978, abs=1e-4)
    assert sharpe.deflated(100) == pytest.approx(0.6720, abs=1e-3)


def test_a_few_large_wins_earn_no_extra_confidence():
    assert Sharpe(0.1, 401, 8, 90).deflated(1) == pytest.approx(0.97725, abs=1e-5)


def test_the_best_of_many_worthless_strategies_seldom_passes():
    random, plain, deflated = np.random.default_rng(0), 0, 0
    for _ in range(200):
        returns = random.standard_t(4, (50, 200)) * (random.random((50, 200)) < 0.3)
        best = Sharpe.of(returns[(returns.mean(axis=1) / returns.std(axis=1)).argmax()])
        plain += best.deflated(1) >= 0.95
        deflated += best.deflated(50) >= 0.95
    assert plain > 150
    assert deflated <= 10
