"""The long-only semi-covariance portfolio.

minimise  -λ1 w·max_up + λ2 w·max_drop + wᵀΣw    subject to  0 ≤ w ≤ cap, Σw = 1
"""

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
    """Minimise linear·w + wᵀ·risk·w. Weights under 0.01% are dropped."""
    linear = linear - linear.min()
    # With terms near 1, the solver's tolerances mean what they say.
    scale = max(linear.max(), risk.max()) or 1.0
    hessian = 2 * (risk / scale + _ridge(len(linear)))
    weights = _minimise(linear / scale, hessian, cap, invested=True)
    weights[weights < _DUST] = 0
    if weights.max() < cap - _DUST:
        return np.asarray(weights / weights.sum())
    free = (weights > 0) & (weights < cap - _DUST)
    weights[~free & (weights > 0)] = cap
    if free.any():
        weights[free] *= (1 - weights[~free].sum()) / weights[free].sum()
    return np.asarray(weights / weights.sum())


def solve_with_cash(linear: Floats, risk: Floats, cap: float) -> Floats:
    """The same problem with Σw ≤ 1, so that whatever is not worth its risk stays in cash."""
    scale = risk.max()
    hessian = 2 * risk / scale + _ridge(len(linear))
    weights = _minimise(linear / scale, hessian, cap, invested=False)
    return np.where(weights < _DUST, 0, weights) / max(1, weights.sum())


def _minimise(linear: Floats, hessian: Floats, cap: float, invested: bool) -> Floats:
    sums, upper, lower, kinds = _constraints(len(linear), cap, invested)
    weights, _, flag, _ = daqp.solve(hessian, linear, sums, upper, lower, kinds.copy())
    if flag != 1 or not np.isfinite(weights).all():
        raise SolverError(
            "it is infeasible" if flag == -1 else f"the solver ended with flag {flag}"
        )
    return np.asarray(weights)


@lru_cache(maxsize=256)
def _constraints(coins: int, cap: float, invested: bool) -> tuple[Any, ...]:
    """Each weight's bounds, and then those of their sum."""
    upper, lower = np.full(coins + 1, cap, float), np.zeros(coins + 1)
    kinds = np.zeros(coins + 1, np.intc)
    upper[-1], lower[-1], kinds[-1] = 1, invested, _EQUALITY * invested
    return np.ones((1, coins)), upper, lower, kinds


@lru_cache(maxsize=128)
def _ridge(coins: int) -> Floats:
    return _RIDGE * np.eye(coins)
