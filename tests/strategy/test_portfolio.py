from dataclasses import replace
from itertools import product

import cvxpy
import numpy as np
import pytest
from scipy.optimize import minimize

from pennant.strategy.portfolio import Limits, SolverError, nearest, semi_covariance, solve


def problem(seed, coins, rows=200):
    random = np.random.default_rng(seed)
    returns = 0.001 * (random.normal(size=(rows, coins)) + random.normal(size=(rows, 1)))
    return random.normal(0, 1e-5, coins), 30 * semi_covariance(returns, 0)


def by_slsqp(linear, risk, cap, others=()):
    linear, risk, coins = linear * 1e5, risk * 1e5, len(linear)
    found = minimize(
        lambda w: (linear @ w + w @ risk @ w, linear + 2 * risk @ w),
        np.full(coins, 1 / coins),
        jac=True,
        method="SLSQP",
        bounds=[(0, cap)] * coins,
        constraints=[
            {"type": "eq", "fun": lambda w: w.sum() - 1},
            *({"type": "ineq", "fun": one} for one in others),
        ],
        options={"ftol": 1e-12, "maxiter": 500},
    )
    assert found.success
    return found.x


def test_the_semi_covariance_of_a_known_case():
    returns = np.array([[-2, 1, -1, 3], [-1, -2, 2, 1]]).T / 100
    np.testing.assert_allclose(semi_covariance(returns, 0) * 1e4, [[1.25, 0.5], [0.5, 1.25]])
    np.testing.assert_allclose(semi_covariance(returns, 0.01) * 1e4, [[3.25, 1.5], [1.5, 3.25]])


def test_missing_returns_do_not_dilute_the_risk():
    returns = np.array([[-0.02, 0.01, np.nan, np.nan]]).T
    np.testing.assert_allclose(semi_covariance(returns, 0), [[0.0002]])


def test_two_coins_get_the_weights_worked_out_on_paper():
    # With w and 1 - w, the slope -1 + 2w - 6(1 - w) is zero at 7/8.
    weights = solve(np.array([-1e-4, 0]), np.diag([1e-4, 3e-4]), 1)
    np.testing.assert_allclose(weights, [7 / 8, 1 / 8], atol=1e-5)


@pytest.mark.parametrize(("coins", "cap"), [(2, 1), *product([3, 10, 30], [1, 0.4])])
def test_weights_agree_with_an_independent_solver(coins, cap):
    for seed in range(5):
        linear, risk = problem(seed, coins)
        expected = by_slsqp(linear, risk, cap)
        np.testing.assert_allclose(solve(linear, risk, cap), expected, atol=5e-4)


@pytest.mark.parametrize(
    ("linear", "risk", "cap", "expected"),
    [
        ([0, -1e-4, 0], np.zeros((3, 3)), 1, [0, 1, 0]),
        ([0, 0], np.zeros((2, 2)), 1, [0.5, 0.5]),
        ([-1e-4, -1e-4], np.full((2, 2), 1e-4), 1, [0.5, 0.5]),
        ([-3, -2, -1], np.zeros((3, 3)), 0.4, [0.4, 0.4, 0.2]),
        ([-3, -2, -1], np.eye(3), 1 / 3, [1 / 3] * 3),
    ],
    ids=["no risk", "nothing to choose by", "twins", "a cap", "a cap with no room"],
)
def test_a_degenerate_problem_solves(linear, risk, cap, expected):
    np.testing.assert_allclose(solve(np.array(linear, float), risk, cap), expected, atol=1e-6)


@pytest.mark.parametrize(("coins", "rows"), [(95, 200), (40, 5)])
def test_many_coins_and_few_rows_reach_the_optimum(coins, rows):
    linear, risk = problem(1, coins, rows)
    weights = solve(linear, risk, 1)
    assert weights.sum() == pytest.approx(1) and weights.min() >= 0
    # At the optimum, no coin's marginal cost is below that of those held.
    slopes = linear + 2 * risk @ weights
    assert slopes @ weights - slopes.min() < 1e-3 * np.ptp(slopes)


def test_a_solve_does_not_depend_on_the_one_before():
    first = solve(*problem(0, 5), 1)
    solve(*problem(1, 5), 0.3)
    np.testing.assert_array_equal(solve(*problem(0, 5), 1), first)


def test_a_problem_with_no_answer_is_an_error():
    with pytest.raises(SolverError, match="infeasible"):
        solve(*problem(0, 3), 0.2)


def test_awkward_problems_all_reach_the_optimum():
    for seed in range(300):
        random = np.random.default_rng(seed)
        coins = int(random.integers(2, 60))
        linear, risk = problem(seed, coins, rows=int(random.choice([1, 3, 200])))
        twins = random.integers(0, coins, coins) if seed % 2 else np.arange(coins)
        linear, risk = linear[twins] * 10.0 ** random.integers(-6, 6), risk[twins][:, twins]
        cap = random.choice([1, 0.5, 1 / coins])
        weights = solve(linear, risk, cap)
        assert (
            weights.sum() == pytest.approx(1) and 0 <= weights.min() <= weights.max() < cap + 1e-6
        )
        slopes = (linear + 2 * risk @ weights) / max(np.ptp(linear), risk.max())
        assert slopes[weights > 0].max() - slopes[weights < cap - 1e-4].min(initial=np.inf) < 1e-3


@pytest.mark.parametrize("coins", [2, 16, 17, 70])
def test_the_compiled_matrices_give_what_cvxpy_itself_solves(coins):
    linear, risk = problem(3, coins)
    weights = cvxpy.Variable(coins)
    cost = 1e5 * linear @ weights + cvxpy.quad_form(weights, 1e5 * risk)
    bounds = [weights >= 0, weights <= 0.6, cvxpy.sum(weights) == 1]
    cvxpy.Problem(cvxpy.Minimize(cost), bounds).solve(cvxpy.CLARABEL)
    np.testing.assert_allclose(solve(linear, risk, 0.6), weights.value, atol=5e-4)


@pytest.mark.parametrize("cap", [0, 0.1])
def test_a_cap_that_counts_none_of_the_coins_leaves_the_others_in_force(cap):
    limits = Limits(np.array([[0.0, 0], [1, 0]]), np.array([cap, 0.2]), 1, np.zeros(2))
    assert nearest(np.array([0.5, 0.3]), np.ones(2), limits) == pytest.approx([0.2, 0.3])


@pytest.mark.parametrize("norm", [None, 0.5])
def test_weights_within_limits_agree_with_an_independent_solver(norm):
    coins, group, held = np.arange(1, 7), np.array([1.0, 1, 1, 1, 0, 0, 0]), cvxpy.Variable(7)
    own = (held, [cvxpy.norm(held) <= 0.8 * norm]) if norm else ()
    limits = Limits(group[None], np.array([0.2]), 0.8, np.zeros(7), *own)
    others = [lambda w: 0.25 - group[1:] @ w, lambda w: (norm or 1) ** 2 - w @ w]
    for seed in range(5):
        linear, risk = problem(seed, 6)
        expected = by_slsqp(linear, risk, 1, others)
        np.testing.assert_allclose(solve(linear, risk, 1, (limits, coins)), expected, atol=5e-4)


def test_limits_that_are_asked_again_answer_as_new_ones_do():
    held = cvxpy.Variable(2)
    own = held, [held[0] <= 0.3, held[1] >= -0.1]
    limits = Limits(np.zeros((0, 2)), np.zeros(0), 1, np.zeros(2), *own)
    for wanted, change, expected in [
        ([0.5, 0.2], {}, [0.3, 0.2]),
        ([0.5, 0.25], {}, [0.3, 0.25]),
        ([0.5, -0.2], {}, [0.3, -0.1]),
        ([0.5, 0.2], {"base": np.array([0.1, 0])}, [0.2, 0.2]),
        ([0.5, 0.2], {"exposure": 2}, [0.15, 0.2]),
        ([0.5, 0.2], {"constraints": [held <= 0.1]}, [0.1, 0.1]),
    ] * 2:
        found = nearest(np.array(wanted), np.ones(2), replace(limits, **change))
        assert found == pytest.approx(expected, abs=1e-4)
