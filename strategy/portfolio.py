"""The long-only semi-covariance portfolio.

minimise  -λ1 w·max_up + λ2 w·max_drop + wᵀΣw    subject to  0 ≤ w ≤ cap, Σw = 1
"""

import warnings
from functools import lru_cache
from typing import Any

import daqp
import numpy as np

from pennant.strategy.arrays import Floats

# Makes the optimum unique when Σ is singular (twin coins, or more coins than rows).
_RIDGE = 1e-6
_DUST = 1e-4
_EQUALITY = 5


class SolverError(Exception):
    """The weights could not be found."""


def semi_covariance(returns: Floats, benchmark: float) -> Floats:
    """DᵀD / T with D = min(returns - benchmark, 0), for returns of shape (bars, coins).

    A NaN return is left out of its coin's T, so that an outage does not dilute the coin's risk.
    """
    seen = np.maximum((~np.isnan(returns)).sum(axis=0), 1)
    shortfall = np.fmin(returns - benchmark, 0) / np.sqrt(seen)
    return np.asarray(shortfall.T @ shortfall)


def solve(linear: Floats, risk: Floats, cap: float) -> Floats:
    """Minimise linear·w + wᵀ·risk·w with cvxpy. Weights under 0.01% are dropped."""
    import cvxpy

    linear, risk = _conditioned(linear, risk)
    problem = _problem(len(linear))
    try:
        root = np.linalg.cholesky(risk).T
        for name, value in {"linear": linear, "root": root, "cap": cap}.items():
            problem.param_dict[name].value = value
        with warnings.catch_warnings(action="ignore"):  # The status below says the same.
            problem.solve(solver=cvxpy.CLARABEL, warm_start=False)
    except (cvxpy.SolverError, np.linalg.LinAlgError, ValueError) as error:
        raise SolverError(str(error)) from None
    if problem.status != cvxpy.OPTIMAL:
        raise SolverError(f"the solver ended as {problem.status}")
    weights = problem.var_dict["weights"].value
    weights = np.where(weights < _DUST, 0, np.minimum(weights, cap))
    free = (weights > 0) & (weights < cap - _DUST)
    weights[~free & (weights > 0)] = cap
    if free.any():
        weights[free] *= (1 - weights[~free].sum()) / weights[free].sum()
    return np.asarray(weights / weights.sum())


def preview(linear: Floats, risk: Floats, cap: float) -> Floats | None:
    """The same optimum from DAQP, or None if it fails.

    It takes microseconds where cvxpy takes milliseconds, so the rule uses it to see whether a bar
    is worth a solve at all.
    """
    linear, risk = _conditioned(linear, risk)
    coins = len(linear)
    upper, lower = np.full(coins + 1, cap, float), np.zeros(coins + 1)
    kinds = np.zeros(coins + 1, np.intc)
    upper[-1], lower[-1], kinds[-1] = 1, 1, _EQUALITY
    weights, _, flag, _ = daqp.solve(2 * risk, linear, np.ones((1, coins)), upper, lower, kinds)
    return np.asarray(weights) if flag == 1 else None


def solve_with_cash(linear: Floats, risk: Floats, cap: float) -> Floats:
    """The same problem with Σw ≤ 1, so that whatever is not worth its risk stays in cash."""
    coins, scale = len(linear), risk.max()
    upper, lower = np.append(np.full(coins, cap), 1.0), np.zeros(coins + 1)
    hessian, kinds = 2 * risk / scale + _ridge(coins), np.zeros(coins + 1, np.intc)
    weights, _, flag, _ = daqp.solve(
        hessian, linear / scale, np.ones((1, coins)), upper, lower, kinds
    )
    if flag != 1:
        raise SolverError(f"the solver ended with the flag {flag}")
    return np.where(weights < _DUST, 0, weights) / max(1, weights.sum())


def _conditioned(linear: Floats, risk: Floats) -> tuple[Floats, Floats]:
    """The same problem with terms near 1, where a solver's tolerances mean what they say."""
    linear = linear - linear.min()
    scale = max(linear.max(), risk.max()) or 1.0
    return linear / scale, risk / scale + _ridge(len(linear))


@lru_cache(maxsize=128)
def _ridge(coins: int) -> Floats:
    return _RIDGE * np.eye(coins)


@lru_cache(maxsize=128)
def _problem(coins: int) -> Any:
    """Built once for each size, and solved again with new parameters."""
    import cvxpy

    weights = cvxpy.Variable(coins, name="weights")
    linear = cvxpy.Parameter(coins, name="linear")
    root = cvxpy.Parameter((coins, coins), name="root")
    return cvxpy.Problem(
        cvxpy.Minimize(linear @ weights + cvxpy.sum_squares(root @ weights)),
        [weights >= 0, weights <= cvxpy.Parameter(name="cap"), cvxpy.sum(weights) == 1],
    )
