"""Users' caps and constraints, and the step that holds a plan's final weights to them.

The step comes after the rule, so it serves every rule, and it runs for each account apart, since
each holds its own amounts. A rule that optimises can also put `view.limits` into its problem.
"""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from pennant.strategy.arrays import Bools, Floats
from pennant.strategy.errors import PennantError
from pennant.strategy.plugins.plan import Plan
from pennant.strategy.plugins.plugin import Adviser, Caller, PluginError
from pennant.strategy.portfolio import Limits, SolverError, nearest
from pennant.strategy.symbols import read_pairs
from pennant.strategy.trading.book import Book
from pennant.strategy.trading.sizing import DUST, Instruction, within_band
from pennant.strategy.view import Holding, View

if TYPE_CHECKING:
    import cvxpy

Positions = dict[tuple[str, ...], Floats]
"""The weights of positions, each over all of a view's coins, by the coins that name them."""


class Constraint(Adviser):
    """Limits the weights that a strategy holds. Name it under `constraints`."""

    @abstractmethod
    def constrain(
        self, view: View, weights: "cvxpy.Variable"
    ) -> "cvxpy.Constraint | Sequence[cvxpy.Constraint]":
        """Convex constraints on `weights`: each of `view.symbols`' share of the equity."""


def limits_of(
    view: View,
    constraints: Collection[Constraint],
    caller: Caller,
    failed: Callable[[PluginError], None],
) -> Limits:
    """The caps and these constraints over the view's coins. One that fails is never met."""
    caps, exposure = view.settings.portfolio.caps, view.settings.sizing.exposure
    groups, count = _groups(view.symbols, tuple(caps)).copy(), len(view.symbols)
    limits = Limits(groups, np.array([*caps.values()], float), exposure, np.zeros(count))
    if not constraints:
        return limits
    import cvxpy as cp

    held, found = cp.Variable(count), []
    for one in constraints:
        try:
            found += caller.ask(one, partial(_ask, one, view, held))
        except PluginError as error:
            failed(error)
            found.append(held <= -1)
    return replace(limits, held=held, constraints=found)


@lru_cache(maxsize=64)
def _groups(symbols: tuple[str, ...], caps: tuple[str, ...]) -> Floats:
    """Shape (caps, coins): 1 where a cap counts a coin."""
    names = [pair.names(symbol) for symbol, pair in read_pairs(symbols).items()]
    groups = [[not own.isdisjoint(group.split(",")) for own in names] for group in caps]
    return np.array(groups, float).reshape(len(caps), len(names))


def _ask(constraint: Constraint, view: View, held: "cvxpy.Variable") -> list["cvxpy.Constraint"]:
    import cvxpy as cp

    said = constraint.constrain(view, held)
    found = list(said) if isinstance(said, list | tuple) else [said]
    if not all(isinstance(one, cp.Constraint | bool) for one in found):
        raise PennantError("constrain must give cvxpy constraints, like [weights <= 0.2], or []")
    if not (problem := cp.Problem(cp.Minimize(0), found)).is_dcp() or problem.is_mixed_integer():
        raise PennantError("a constraint must be convex by cvxpy's rules (DCP), with no integers")
    if any(np.isnan(leaf.value.sum()) for leaf in problem.constants()):
        raise PennantError("a constraint holds NaN, as the figures of a stale coin do; replace it")
    return list(problem.constraints)


class Limiter:
    """Brings one account's plan within the limits. Weights are the rule's, before the exposure."""

    def __init__(self, view: View, book: Book, instruction: Instruction, capital: float) -> None:
        assert view.limits
        self._symbols, self._limits, self._instruction = view.symbols, view.limits, instruction
        self._columns = [instruction.symbols.index(symbol) for symbol in view.symbols]
        self._held: Positions = {}
        equity = book.equity
        for position in book.held(instruction.strategy):
            shares = self._over_coins(Holding.of(position, equity).weights)
            shares /= capital * self._limits.exposure
            self._held[position.symbols] = self._held.get(position.symbols, 0) + shares
        resting = book.bids.get(instruction.strategy)
        cash = dict(zip(resting.symbols, resting.cash, strict=True)) if resting else {}
        self._resting = self._over_coins(cash) / (capital * equity)

    def fit(self) -> Plan:
        """The plan with its final targets, to which no band applies, and with its bids cut to fit.

        If no weights meet the limits, nothing is opened. Reductions and the caps still go ahead.
        """
        plan = self._instruction.plan
        limits = self._limits if plan.bids else replace(self._limits, base=self._resting)
        seen = [target for target in plan.targets if target.keys() <= set(self._symbols)]
        named = {tuple(target): self._over_coins(target) for target in seen}
        goals, bids = self._held | named, self._bids(plan)
        try:
            final = self._trade(goals, limits, self._total(named) != 0)
            base = limits.exposure * self._total(self._held | final)
            allowed = self._nearest(bids, bids, replace(limits, base=base))
        except SolverError:
            added = np.abs(self._total(goals)) - np.abs(self._total(self._held)) + bids
            self._instruction.drop("weight", compress(self._symbols, added > DUST), "infeasible")
            goals = {key: _no_larger(goal, self._held.get(key, 0.0)) for key, goal in goals.items()}
            final, allowed = self._trade(goals, limits.caps_only(), False), 0 * bids
        targets = [target for target in plan.targets if target not in seen]
        for key, weights in final.items():
            shares = {symbol: weights.item(self._symbols.index(symbol)) for symbol in key}
            targets.append({s: w for s, w in shares.items() if w or key in self._held})
        if plan.bids:
            sizes = plan.bids.weights.copy()
            sizes[self._columns] = np.where(bids > 0, allowed, sizes[self._columns])
            plan = replace(plan, bids=replace(plan.bids, weights=sizes))
        return replace(plan, targets=list(filter(None, targets)))

    def _trade(self, goals: Positions, limits: Limits, may_grow: Bools | bool) -> Positions:
        """The positions that must be traded, with their new weights.

        One that is within the band of its goal stays, unless it is in the way of a limit.
        """
        wanted, held, band = self._total(goals), self._held, self._instruction.settings.sizing.band
        allowed = self._nearest(wanted, np.where(may_grow, 1, np.abs(wanted)), limits)
        scale = np.divide(allowed, wanted, out=np.ones(len(wanted)), where=wanted != 0)
        goals = {key: goal * scale for key, goal in goals.items()}
        staying = {
            key: now
            for key, now in held.items()
            if goals[key].any() and within_band(goals[key] - now, goals[key], band)
        }
        excess = limits.excess(self._total(goals | staying)) if staying else 0.0
        for key in sorted(staying, key=lambda key: -np.abs(goals[key] - held[key]).sum()):
            rest = {other: now for other, now in staying.items() if other != key}
            if excess and (less := limits.excess(self._total(goals | rest))) < excess:
                staying, excess = rest, less
        return {key: goal for key, goal in goals.items() if excess or key not in staying}

    def _nearest(self, wanted: Floats, upper: Floats, limits: Limits) -> Floats:
        """The accounts that follow one plan often have the same problem. It is solved once."""
        figures = np.concatenate([wanted, upper, limits.base]).tobytes()
        key, notes = (self._symbols, limits.held is None, figures), self._instruction.notes
        if key not in notes:
            notes[key] = nearest(wanted, upper, limits)
        return notes[key]  # type: ignore[no-any-return]

    def _bids(self, plan: Plan) -> Floats:
        """The weights of the bids that can rest."""
        if not plan.bids:
            return np.zeros(len(self._symbols))
        prices, weights = plan.bids.prices[self._columns], plan.bids.weights[self._columns]
        below = prices < self._instruction.prices[self._columns]
        return np.where(below & (np.minimum(prices, weights) > 0), weights, 0)

    def _over_coins(self, weights: Mapping[str, float]) -> Floats:
        return np.array([weights.get(symbol, 0.0) for symbol in self._symbols], float)

    def _total(self, positions: Positions) -> Floats:
        return sum(positions.values(), np.zeros(len(self._symbols)))


def _no_larger(goal: Floats, held: Floats | float) -> Floats:
    """The weights nearest to the goal that only make what is held smaller."""
    return np.clip(goal, np.minimum(held, 0), np.maximum(held, 0))
