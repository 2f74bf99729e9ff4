"""Which checks stopped buys, and how close they came to passing."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from pennant.strategy.arrays import Bools, Floats
from pennant.strategy.engine import Decision
from pennant.strategy.plugins.checks import YES_NO, Check
from pennant.strategy.results.result import Blocker
from pennant.strategy.wording import apart, figure


class BlockerTally:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._closest: dict[str, Check] = {}
        self._reach: dict[str, tuple[bool, int]] = {}
        """For each: whether it is a gate's, and the most checks that a buy met on its way to it."""

    def add(self, decision: Decision) -> None:
        for one in decision.checks:
            self._note(one, 1, (False, len(decision.checks)))
        for one in {one.name: one for one in decision.gate_checks if not one.passed}.values():
            self._note(one, 1, (True, 0))

    def add_screened(
        self, misses: Mapping[str, Floats], rows: Bools, explain: Callable[[int], Sequence[Check]]
    ) -> None:
        """Account for those of `rows` that the rule's screen ruled out, by each nearest miss."""
        for name, miss in misses.items():
            if len(found := np.flatnonzero(rows & (miss >= 0))):
                checks = explain(int(found[miss[found].argmin()]))
                for one in checks:
                    if one.name == name:
                        self._note(one, len(found), (False, len(checks)))

    def blockers(self) -> list[Blocker]:
        """The check that blocked most often comes first."""
        return [blocker(self._closest[name], count) for name, count in self._counts.most_common()]

    def decisive(self) -> Blocker | None:
        """What stood in the way most often, among the checks that buys got furthest to."""
        name = max(self._counts, key=lambda n: (self._reach[n], self._counts[n]), default=None)
        return None if name is None else blocker(self._closest[name], self._counts[name])

    def _note(self, check: Check, times: int, reach: tuple[bool, int]) -> None:
        if not check.passed:
            self._counts[check.name] += times
            self._reach[check.name] = max(reach, self._reach.get(check.name, reach))
            if _miss(check) <= _miss(self._closest.get(check.name, check)):
                self._closest[check.name] = check


def blocker(check: Check, blocked: int) -> Blocker:
    """A check that stopped buys at so many bars, as it was when it came nearest to passing."""
    return Blocker(
        check=check.name,
        source=check.source,
        blocked=blocked,
        closest=check.value,
        needs=check.needs,
        limit=check.limit,
        detail=check.detail,
        sentence=_nearest_miss(check),
    )


def _nearest_miss(check: Check) -> str:
    if check.unit == YES_NO:
        return check.detail
    subject = f"The {check.label}" if check.label else f"“{check.detail or check.name}”"
    needed = f"{subject} had to be {check.needs}"
    if check.value is None:
        return f"{needed} {figure(check.limit, check.unit)}, and could not be measured"
    value, limit = apart(check.value, check.limit, check.unit)
    return f"{needed} {limit}, and its nearest miss was {value}"


def _miss(check: Check) -> float:
    return np.inf if check.value is None else abs(check.value - check.limit)
