"""A quadratic programme that cvxpy has compiled, kept as plain arrays and solved by DAQP.

cvxpy compiles a problem into a linear map from its parameters to the solver's matrices. Applying
that map here takes microseconds where `Problem.solve` takes milliseconds, and needs no import of
cvxpy.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import daqp
import numpy as np

from pennant.strategy.arrays import Floats, Ints

if TYPE_CHECKING:
    import cvxpy

_EQUALITY, _SOLVED, _INFEASIBLE = 5, 1, -1


class SolverError(Exception):
    """The weights could not be found."""


class Infeasible(SolverError):
    def __init__(self) -> None:
        super().__init__("the caps and constraints are infeasible")


class Compiled(NamedTuple):
    """Minimise ½xᵀPx + qᵀx, with x ≥ `lower` and Ax + b ≥ 0, or = 0 in the first rows.

    P, q, A and b lie end to end in one vector, as do the parameters, which are followed by a 1.
    Entry `targets[i]` of the first has `factors[i]` times entry `sources[i]` of the second.
    """

    targets: Ints
    sources: Ints
    factors: Floats
    starts: Ints
    """Where each parameter begins, and then where the 1 is."""
    lower: Floats
    equalities: Ints
    """DAQP's mark for each row of A."""

    @classmethod
    def of(cls, problem: "cvxpy.Problem", parameters: Sequence["cvxpy.Parameter"]) -> "Compiled":
        from scipy.sparse import vstack

        for parameter in parameters:
            parameter.value = np.zeros(parameter.shape)
        data = problem.get_problem_data("DAQP", enforce_dpp=True)[0]
        maps = data["param_prob"]
        whole = vstack([maps.P, maps.q, maps.A]).tocoo()
        starts = [*(maps.param_id_to_col.get(one.id, 0) for one in parameters), whole.shape[1] - 1]
        marks = np.repeat([_EQUALITY, 0], [data["n_eq"], data["n_ineq"]])
        targets, sources = np.array(whole.coords, np.int64)
        return cls(targets, sources, whole.data, np.array(starts), data["lower_bounds"], marks)

    def solve(self, values: Sequence[Floats], count: int) -> Floats:
        """The first `count` variables at the optimum, with the others held at zero."""
        size, rows = len(self.lower), len(self.equalities)
        given = np.ones(self.starts[-1] + 1)
        for start, value in zip(self.starts.tolist(), values, strict=False):
            given[start : start + value.size] = value.ravel("F")
        length = size * size + (size + 1) * (1 + rows)
        flat = np.bincount(self.targets, self.factors * given[self.sources], length)
        hessian = flat[: size * size].reshape(size, size)[:count, :count].copy()
        linear = flat[size * size :][:count]
        table = flat[length - (size + 1) * rows :].reshape(size + 1, rows).T
        used = table[:, :count].any(axis=1)
        marks = np.concatenate([np.zeros(count), self.equalities[used]]).astype(np.intc)
        lower = np.concatenate([self.lower[:count], -table[used, -1]])
        upper, matrix = np.where(marks, lower, np.inf), np.ascontiguousarray(table[used, :count])
        found, _, flag, _ = daqp.solve(hessian, linear, matrix, upper, lower, marks)
        if flag == _INFEASIBLE:
            raise Infeasible
        if flag != _SOLVED or not np.isfinite(found).all():
            raise SolverError(f"the solver ended with flag {flag}")
        return np.asarray(found)
