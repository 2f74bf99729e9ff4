import numpy as np
import pytest

from pennant.strategy import portfolio
from pennant.strategy.parts import Strategy
from tests.strategy.markets import (
    BUSY,
    at,
    candles,
    guesses,
    market_of,
    settings_with,
    told,
    view_of,
    walk,
)

nan = np.nan
RISKLESS = market_of({symbol: candles(*[100] * 70) for symbol in "AB"})


def weights_of(view):
    plan = Strategy.of(view.settings).rule.decide(view)
    return [plan.targets[0].get(s, 0) for s in view.symbols] if plan.targets else None


def proposal(changes=None, **forecast):
    """The weights, and the checks that failed. Both thresholds are 1% unless changed."""
    settings = settings_with(changes or {})
    view = view_of(RISKLESS, told(RISKLESS, at(65), at(66), **forecast), settings)
    failed = {
        c.name: (c.value, c.limit)
        for c in Strategy.of(view.settings).rule.decide(view).checks
        if not c.passed
    }
    return (weights := weights_of(view)) and np.round(weights, 6).tolist(), failed


def test_the_best_coin_is_bought_when_both_thresholds_pass():
    assert proposal(up=[0.011, 0.02], drop=0.009) == ([0, 1], {})


def test_a_forecast_on_a_threshold_does_not_pass_and_says_so():
    assert proposal(up=0.01, drop=0.001) == (None, {"max_up": (0.01, 0.01)})
    assert proposal(up=0.02, drop=0.01) == (None, {"max_drop": (0.01, 0.01)})


def test_the_thresholds_judge_the_portfolio_and_not_its_best_coin():
    weights, failed = proposal({"portfolio.max_weight": 0.6}, up=[0.012, 0.002], drop=0.001)
    assert (weights, failed) == (None, {"max_up": pytest.approx((0.008, 0.01))})


def test_a_coin_with_no_forecast_is_left_out():
    assert proposal(up=[nan, 0.02]) == ([0, 1], {})
    assert proposal(up=nan) == (None, {"coins": (0, 1)})
    assert proposal({"portfolio.max_weight": 0.6}, up=[nan, 0.02]) == (None, {"coins": (1, 2)})


def test_the_spo_gate_weighs_the_costs_of_the_coins_held():
    spo, up = {"spo.enabled": True, "portfolio.max_weight": 0.6}, [0.03, 0.02]
    assert proposal(spo, up=up, spo_cost=[-1, 1]) == ([0.6, 0.4], {})
    assert proposal(spo, up=up, spo_cost=[-1, 2]) == (None, {"spo": pytest.approx((0.2, 0))})
    assert proposal(spo, up=up, spo_cost=[-1, nan]) == (None, {"spo": (None, 0)})
    assert proposal({"spo.enabled": True}, up=up, spo_cost=[-1, nan]) == ([1, 0], {})


def test_a_solver_failure_is_a_visible_reason_and_no_buy(monkeypatch):
    def fail(*_):
        raise portfolio.SolverError("it broke")

    monkeypatch.setattr(portfolio, "solve", fail)
    assert proposal() == (None, {"solver": (0, 1)})


def test_the_screen_changes_no_decision():
    market, settings = market_of(walk(6, coins="ABCDE")), settings_with(BUSY, {"spo.enabled": True})
    forecasts = guesses(market, at(120), at(360))

    def buys(rows):
        found = {row: weights_of(view_of(market, forecasts, settings, row)) for row in rows}
        return {row: weights for row, weights in found.items() if weights}

    columns = {"max_up": forecasts.values[..., 0], "max_drop": forecasts.values[..., 1]}
    misses = np.array(
        [*Strategy.of(settings).rule.screen(forecasts.times, columns, settings).values()]
    )
    quick = buys(np.flatnonzero(~(misses >= 0).any(axis=0)).tolist())
    assert 30 < len(quick) < 210
    assert buys(range(240)) == quick


@pytest.mark.parametrize("spo_cost", [[-1e-5, 1], [-1, nan]])
def test_the_solvers_dust_does_not_stop_a_buy(monkeypatch, spo_cost):
    monkeypatch.setattr(portfolio, "_minimise", lambda *_: np.array([1 - 9e-5, 9e-5]))
    assert proposal({"spo.enabled": True}, up=[0.03, 0.02], spo_cost=spo_cost) == ([1, 0], {})
