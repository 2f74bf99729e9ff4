"""A quadratic programme that cvxpy has compiled, kept as plain arrays and solved by DAQP.

cvxpy compiles a problem into a linear map from its parameters to the solver's matrices. Applying
that map here takes microseconds where `Problem.solve` takes milliseconds, and needs no import of
cvxpy.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import daqp
import numpy as np

from pennant.strategy.arrays import Bools, Floats, Ints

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

    def solver(self, count: int, kept: Sequence[Bools]) -> Callable[[Sequence[Floats]], Floats]:
        """A function from the parameters to the optimum, for a smaller problem of the same form.

        That has the first `count` variables and the `kept` entries of each parameter. A constraint
        whose bound is not kept is left out.
        """
        size, rows = len(self.lower), len(self.equalities)
        given = (at + np.flatnonzero(one.T) for at, one in zip(self.starts, kept, strict=False))
        sources = _places(self.sources, np.concatenate([*given, self.starts[-1:]]))
        entries = np.arange(size * size + (size + 1) * (1 + rows))
        hessian, linear, table = np.split(entries, [size * size, size * size + size + 1])
        table = table.reshape(size + 1, rows).T
        used = np.isin(table[:, -1], self.targets[sources >= 0])
        parts = hessian.reshape(size, size)[:count, :count], linear[:count], table[used, :count]
        wanted = np.concatenate([*(part.ravel() for part in parts), table[used, -1]])
        targets = _places(self.targets, wanted)
        live = (sources >= 0) & (targets >= 0)
        sources, targets, factors = sources[live], targets[live], self.factors[live]
        marks = np.concatenate([np.zeros(count), self.equalities[used]]).astype(np.intc)
        q, a, b = np.cumsum([part.size for part in parts]).tolist()
        floor, slack, one = self.lower[:count], np.where(marks, 0, np.inf), np.ones(1)

        def solve(values: Sequence[Floats]) -> Floats:
            terms = np.concatenate([*(value.ravel("F") for value in values), one])
            flat = np.bincount(targets, factors * terms[sources], len(wanted))
            lower = np.concatenate([floor, -flat[b:]])
            matrices = flat[:q].reshape(count, count), flat[q:a], flat[a:b].reshape(-1, count)
            found, _, flag, _ = daqp.solve(*matrices, lower + slack, lower, marks.copy())
            if flag == _INFEASIBLE:
                raise Infeasible
            if flag != _SOLVED or not np.isfinite(found).all():
                raise SolverError(f"the solver ended with flag {flag}")
            return np.asarray(found)

        return solve


def _places(entries: Ints, wanted: Ints) -> Ints:
    """Where each entry is among those wanted, or -1."""
    places = np.full(max(entries.max(), wanted.max()) + 1, -1)
    places[wanted] = np.arange(len(wanted))
    return places[entries]
