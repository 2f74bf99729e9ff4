from types import SimpleNamespace

import numpy as np
import pytest

from pennant.strategy.results.result import Estimate, Robustness, Stress
from pennant.strategy.results.robustness import robustness
from pennant.strategy.results.timeline import years
from pennant.strategy.results.verdict import verdict_by_days
from pennant.strategy.times import DAY, parse_time


def grown(returns):
    return np.cumprod([1, *(1 + np.asarray(returns))])


def track(returns, start="2021-01-01"):
    equity = grown(returns)
    times = parse_time(start) + np.arange(len(equity)) * DAY
    return SimpleNamespace(times=times, equity=equity, low=equity, filled=[])


def test_the_best_ten_days_are_left_out():
    found = robustness(track([0.1] * 10 + [-0.001] * 90), None, [])
    assert found.without_best_days == pytest.approx(0.999**90 - 1)


def test_too_short_a_range_is_not_judged():
    assert robustness(track([0.01, -0.005] * 29), None, []) is None


def test_the_sharpe_interval_holds_the_truth_about_as_often_as_it_says():
    random, truth = np.random.default_rng(0), 0.001 / 0.02 * 365**0.5
    found = [
        robustness(track(random.normal(0.001, 0.02, 400)), None, []).sharpe for _ in range(100)
    ]
    assert 88 <= sum(one.low < truth < one.high for one in found) <= 99


def test_holding_part_btc_shows_as_beta_and_not_as_alpha():
    random = np.random.default_rng(1)
    btc, noise = random.normal(0.004, 0.02, 700), random.normal(0, 0.002, 700)
    held, skilled = (
        robustness(track(0.5 * btc + noise + extra), grown(btc), []) for extra in (0, 0.001)
    )
    assert held.sharpe.low > 0
    assert held.beta == pytest.approx(0.5, abs=0.02)
    assert held.alpha.low < 0 < held.alpha.high
    assert 0 < skilled.alpha.low < 0.365 < skilled.alpha.high


def test_the_years_multiply_up_to_the_whole():
    whole = track([0.1, 0.1, -0.5, 0.2], "2021-12-30")
    found = years(whole, grown([0, 1, 0, 0]))
    assert [(one.year, one.btc) for one in found] == [(2021, 1), (2022, 0)]
    assert [one.net_return for one in found] == pytest.approx([0.21, -0.4])
    assert [one.max_drawdown_from_lows for one in found] == pytest.approx([0, 0.5])


SURE, UNSURE = Estimate(value=2, low=1, high=3), Estimate(value=1, low=-0.1, high=2)
LOSING = Stress.model_construct(name="triple costs", net_return=-0.1)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "Luck is an unlikely cause"),
        ({"sharpe": UNSURE}, "luck could explain it"),
        ({"alpha": UNSURE}, "no proof of an edge: holding some BTC"),
        ({"without_best_days": -0.1}, "no proof of an edge: all of the gain came on ten days"),
        ({"stresses": [LOSING]}, "no proof of an edge: it loses with triple costs"),
    ],
)
def test_the_verdict_weighs_each_test(change, words):
    summary = SimpleNamespace(
        trades=99, net_return=0.5, gross_return=0.6, max_drawdown_from_lows=0.1
    )
    tests = {"without_best_days": 0.2, "sharpe": SURE, "alpha": SURE, "beta": 0, "stresses": []}
    assert words in verdict_by_days(summary, Robustness(**tests | change))
