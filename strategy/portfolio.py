"""The portfolio problem, stated once in cvxpy, and the limits that a user adds to it.

minimise  linear·w + wᵀ·risk·w    subject to  0 ≤ w ≤ upper,  Σw = total (or ≤),  groups·w ≤ caps
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.compiled import Compiled, Infeasible
from pennant.strategy.compiled import SolverError as SolverError

if TYPE_CHECKING:
    import cvxpy

# Makes the optimum unique when the risk is singular (twin coins, or more coins than rows).
_RIDGE = 1e-6
_DUST = 1e-4
"""A smaller weight is dropped."""
_MOST_DENSE = 256
"""Variables. DAQP's time grows with their cube, and the compiled problem with their square."""
TOLERANCE = 1e-6
"""A limit that is broken by less than this holds."""

COMPILED: dict[tuple[int, int, bool], Compiled] = {}
"""The problem for each size, number of caps and kind of total. The service keeps it on disk."""


@dataclass(frozen=True)
class Limits:
    """A strategy's caps and constraints at one close, over the coins of its view.

    They limit `base + exposure * weights`, which is what the strategy ends up holding. A cap counts
    a short by its size, and a constraint sees it as a negative weight.
    """

    groups: Floats
    """Shape (caps, coins): 1 where a cap counts a coin."""
    caps: Floats
    exposure: float
    base: Floats
    """Shares of the equity that are committed already."""
    held: "cvxpy.Variable | None" = None
    """What the plug-ins' constraints are written in."""
    constraints: Sequence["cvxpy.Constraint"] = ()
    signs: Floats | float = 1.0
    """For the problem, whose weights are never negative: -1 for each coin that is short."""
    _answers: dict[tuple[bytes, ...], Any] = field(default_factory=dict, repr=False, compare=False)
    """What cvxpy has said of these constraints. At a close, several books often ask the same."""

    @property
    def room(self) -> Floats:
        """What each cap leaves for the weights."""
        return np.maximum(self.caps - self.groups @ np.abs(self.base), 0) / self.exposure

    def excess(self, weights: Floats, coins: Ints | slice = slice(None)) -> float:
        """By how much these coins' weights break the limits in all, or zero if they hold."""
        whole = np.zeros(len(self.base))
        whole[coins] = weights
        excess = np.maximum(self.groups @ np.abs(whole) - self.room, 0).sum()
        if self.held is not None:
            shares = self.base + self.exposure * whole
            excess += self.once(partial(_distance, shares, self.held, self.constraints), shares)
        return 0.0 if excess <= TOLERANCE else float(np.nan_to_num(excess, nan=1))

    def caps_only(self) -> "Limits":
        return replace(self, held=None, constraints=())

    def once(self, ask: Callable[[], Any], *terms: Any) -> Any:
        """The answer, which must depend on these terms, the exposure and the constraints alone."""
        terms = *terms, self.exposure, [one.id for one in self.constraints]
        if (key := tuple(np.asarray(term).tobytes() for term in terms)) not in self._answers:
            self._answers[key] = ask()
        return self._answers[key]


def semi_covariance(returns: Floats, benchmark: float) -> Floats:
    """DᵀD / T with D = min(returns - benchmark, 0), for returns of shape (bars, coins).

    A NaN return is left out of its coin's T, so that an outage does not dilute the coin's risk.
    """
    seen = np.maximum((~np.isnan(returns)).sum(axis=0), 1)
    shortfall = np.fmin(returns - benchmark, 0) / np.sqrt(seen)
    return np.asarray(shortfall.T @ shortfall)


def correlations(risk: Floats) -> Floats:
    """Those of a semi-covariance. A coin that never fell has none, even with itself."""
    variances = risk.diagonal()
    scale = np.sqrt(variances[:, None] * variances)
    return np.asarray(np.divide(risk, scale, np.zeros(risk.shape), where=scale > 0))


def solve(
    linear: Floats, risk: Floats, cap: float, within: tuple[Limits, Ints] | None = None
) -> Floats:
    """The best weights that add up to 1. `within` gives limits, and which of their coins these are.

    Weights under 0.01% are dropped.
    """
    linear = linear - linear.min()
    # With terms near 1, the solver's tolerances mean what they say.
    scale = max(linear.max(), risk.max()) or 1.0
    terms = linear / scale, risk / scale + _ridge(len(risk)), np.full(len(risk), cap)
    weights = _minimise(*terms, 1.0, True)
    weights[weights < _DUST] = 0
    if weights.max() >= cap - _DUST:
        free = (weights > 0) & (weights < cap - _DUST)
        weights[~free & (weights > 0)] = cap
        if free.any():
            weights[free] *= (1 - weights[~free].sum()) / weights[free].sum()
    weights /= weights.sum()
    if within and within[0].excess(weights, within[1]):
        return _minimise_within(*terms, 1.0, True, *within)
    return weights


def solve_with_cash(
    linear: Floats, risk: Floats, cap: float, within: tuple[Limits, Ints] | None = None
) -> Floats:
    """The same with Σw ≤ 1, so that whatever is not worth its risk stays in cash."""
    scale = risk.max()
    terms = linear / scale, risk / scale + _ridge(len(risk)) / 2, np.full(len(risk), cap)
    if within:
        return _minimise_within(*terms, 1.0, False, *within)
    weights = _minimise(*terms, 1.0, False)
    return np.where(weights < _DUST, 0, weights) / max(1, weights.sum())


def solve_long_short(
    gain: Floats, risk: Floats, held: Floats, cost: float, cap: float, max_net: float, own: Floats
) -> Floats:
    """Maximise  gain·w - wᵀ·risk·w - cost·Σ|w - held|  with |w| ≤ cap, Σ|w| ≤ 1, |Σw| ≤ max_net.

    A coin's weight is what is kept of `held` plus what is added on the side of its gain. Both are
    sizes of 0 or more with a linear cost, so this is the same problem in twice the variables.
    `own` is the part of each coin's risk that no other shares. Many coins are solved the faster,
    the lower the rank of the rest.
    """
    sides, each = np.sign(np.concatenate([held, gain])), np.tile(np.arange(len(held)), 2)
    kept = np.minimum(np.abs(held), cap)
    upper = np.concatenate([kept, cap - np.where(held * gain > 0, kept, 0)])
    linear = np.repeat([-cost, cost], len(held)) - sides * gain[each]
    free = np.flatnonzero(upper * np.abs(sides) >= _DUST)
    sides, each, scale = sides[free], each[free], risk.max()
    if not len(free):
        return 0 * held
    linear, upper = linear[free] / scale, upper[free]
    net = np.stack([sides, -sides]), np.full(2, max_net)
    if len(free) <= _MOST_DENSE:
        signed = risk[each][:, each] * np.outer(sides, sides) / scale + _ridge(len(free))
        sizes = _minimise(linear, signed, upper, 1.0, False, *net)
    else:
        sizes = _by_factors(linear, risk / scale, own / scale, each, sides, upper, 1.0, *net)
    weights = np.bincount(each, sides * sizes, len(held))
    return np.where(np.abs(weights) < _DUST, 0, np.clip(weights, -cap, cap))


def nearest(wanted: Floats, upper: Floats, limits: Limits) -> Floats:
    """The weights within the limits that are nearest to `wanted`, and hold no other coin.

    Each gap is weighed against its own weight, so the coins of a capped group shrink in proportion.
    No coin changes its side, and `upper` limits their sizes.
    """
    if not (wanted.any() and limits.excess(wanted)):
        return wanted
    coins, weights = np.flatnonzero(wanted), np.zeros(len(wanted))
    sizes, limits = np.abs(wanted), replace(limits, signs=np.sign(wanted))
    terms = np.full(len(coins), -2.0), np.diag(1 / sizes[coins]), upper[coins]
    weights[coins] = _minimise_within(*terms, max(1.0, sizes.sum()), False, limits, coins)
    weights *= limits.signs
    return np.where(np.isclose(weights, wanted, rtol=0, atol=TOLERANCE / 100), wanted, weights)


def compile_ahead(coins: int, caps: int) -> None:
    """Import cvxpy and compile all that up to `coins` coins can need, so that no decision waits."""
    for size in {_padded(count) for count in range(1, coins + 1)}:
        for shape in {(size, rows, invested) for rows in (0, caps) for invested in (True, False)}:
            _compiled(*shape)


def _problem(
    weights: "cvxpy.Variable",
    terms: Sequence[Any],
    invested: bool,
    others: Sequence["cvxpy.Constraint"] = (),
) -> "cvxpy.Problem":
    """The only statement of the problem. Its terms are cvxpy parameters, or else numbers."""
    import cvxpy as cp

    linear, risk, upper, total, *capped = terms
    constraints = [cp.sum(weights) == total if invested else cp.sum(weights) <= total]
    constraints += [weights <= upper, *others]
    if capped:
        groups, caps = capped
        constraints.append(groups @ weights <= caps)
    cost = linear @ weights + cp.quad_form(weights, risk, assume_PSD=True)
    return cp.Problem(cp.Minimize(cost), constraints)


@lru_cache(maxsize=128)
def _ridge(coins: int) -> Floats:
    return _RIDGE * np.eye(coins)


def _shapes(size: int, caps: int) -> list[tuple[int, ...]]:
    return [(size,), (size, size), (size,), (), *([(caps, size), (caps,)] if caps else [])]


def _padded(coins: int) -> int:
    """The size of problem that serves so many coins. Their number changes from day to day."""
    return next((size for size in (16, 32, 64) if coins <= size), -(-coins // 128) * 128)


def _compiled(size: int, caps: int, invested: bool) -> Compiled:
    if (size, caps, invested) not in COMPILED:
        import cvxpy as cp

        terms = [cp.Parameter(shape) for shape in _shapes(size, caps)]
        problem = _problem(cp.Variable(size, nonneg=True), terms, invested)
        COMPILED[size, caps, invested] = Compiled.of(problem, terms)
    return COMPILED[size, caps, invested]


def _minimise(
    linear: Floats, risk: Floats, upper: Floats, total: float, invested: bool, *capped: Floats
) -> Floats:
    # Bounds that cannot bind would only slow the solver.
    terms = linear, risk, upper if upper.min() < total else upper[:0], np.array(total), *capped
    return _solver(invested, *(term.shape for term in terms))(terms)


@lru_cache(maxsize=32)
def _solver(invested: bool, *shapes: tuple[int, ...]) -> Callable[[Sequence[Floats]], Floats]:
    (coins,), caps = shapes[0], shapes[-1][0] if shapes[-1] else 0
    kept = [np.zeros(shape, bool) for shape in _shapes(_padded(coins), caps)]
    for mask, shape in zip(kept, shapes, strict=True):
        mask[tuple(map(slice, shape))] = True
    return _compiled(_padded(coins), caps, invested).solver(coins, kept)


def _minimise_within(
    linear: Floats,
    risk: Floats,
    upper: Floats,
    total: float,
    invested: bool,
    limits: Limits,
    coins: Ints,
) -> Floats:
    """Drops dust by solving again without it, since rescaling the rest could break a limit."""
    capped = (limits.groups[:, coins], limits.room) if len(limits.caps) else ()
    if limits.constraints:
        given = [linear, risk, upper, total, *capped]
        ask = partial(_by_clarabel, given, invested, limits, coins)
        weights = limits.once(ask, *given, invested, coins, limits.base, limits.signs).copy()
    else:
        weights = _minimise(linear, risk, upper, total, invested, *capped)
    kept = weights >= _DUST
    if kept.any() and np.abs(weights[~kept]).sum() > TOLERANCE / 10:
        terms = linear[kept], risk[kept][:, kept], upper[kept]
        weights[kept] = _minimise_within(*terms, total, invested, limits, coins[kept])
    return np.where(kept, weights, 0)


def _by_clarabel(terms: Sequence[Any], invested: bool, limits: Limits, coins: Ints) -> Floats:
    """A plug-in's constraints may be any convex ones, and differ at each close."""
    import cvxpy as cp

    weights = cp.Variable(len(coins), nonneg=True)
    spread = (np.eye(len(limits.base)) * limits.signs)[:, coins]
    held = limits.held == limits.base + limits.exposure * spread @ weights
    _solve(_problem(weights, terms, invested, [held, *limits.constraints]))
    return np.array(weights.value)


def _by_factors(
    linear: Floats, risk: Floats, own: Floats, coins: Ints, sides: Floats, *limits: Floats | float
) -> Floats:
    """The sizes, each of one of `coins` on one of `sides`, with the risk as `own` plus factors."""
    import cvxpy as cp
    from scipy import sparse
    from scipy.linalg.lapack import dpstrf

    triangle, order, rank, _ = dpstrf(risk - np.diag(own), tol=_RIDGE**2)
    factors = np.triu(triangle[:rank])[:, np.argsort(order)]
    sizes, weights = cp.Variable(len(coins), nonneg=True), cp.Variable(len(risk))
    spread = sparse.coo_array((sides, (coins, np.arange(len(coins)))), (len(risk), len(coins)))
    ridge = _RIDGE * sparse.eye_array(len(coins))
    problem = _problem(sizes, [linear, ridge, *limits], False, [weights == spread @ sizes])
    problem += cp.Problem(cp.Minimize(own @ weights**2 + cp.sum_squares(factors @ weights)))
    _solve(problem, direct_solve_method="qdldl")  # With 2,000 coins the default is far slower.
    return np.array(sizes.value)


def _distance(
    weights: Floats, held: "cvxpy.Variable", constraints: Sequence["cvxpy.Constraint"]
) -> float:
    """How far these weights are from meeting the constraints."""
    import cvxpy as cp

    if all(variable is held for one in constraints for variable in one.variables()):
        held.value = weights
        return sum(float(np.sum(one.violation())) for one in constraints)
    try:  # Only a solver can judge constraints that have variables of their own.
        return _solve(cp.Problem(cp.Minimize(cp.norm1(held - weights)), list(constraints)))
    except SolverError:
        return 1.0


def _solve(problem: "cvxpy.Problem", **options: str) -> float:
    import cvxpy as cp

    try:
        problem.solve(cp.CLARABEL, **options)
    except (cp.SolverError, ValueError) as error:
        raise SolverError(" ".join(str(error).split())[:200]) from None
    if problem.status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE):
        raise Infeasible
    if problem.status != cp.OPTIMAL:
        raise SolverError(f"the solver ended as {problem.status}")
    return float(problem.value)
