"""Which checks stopped buys, and how close they came to passing."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from pennant.strategy.arrays import Bools
from pennant.strategy.checks import Check
from pennant.strategy.outlook import Outlook
from pennant.strategy.results.result import Blocker
from pennant.strategy.rule import coins_needed, propose, worth_a_look
from pennant.strategy.settings import Settings


class BlockerTally:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._closest: dict[str, Check] = {}

    def add(self, checks: Iterable[Check], times: int = 1) -> None:
        for check in checks:
            if not check.passed:
                self._counts[check.name] += times
                if _miss(check) <= _miss(self._closest.get(check.name, check)):
                    self._closest[check.name] = check

    def add_skipped(self, outlook: Outlook, settings: Settings, rows: Bools) -> None:
        """Account for those of `rows` that the engine skipped, by the nearest miss of each kind."""
        rows = rows & ~worth_a_look(outlook, settings)
        rule, known = settings.rule, outlook.buyable.sum(axis=1) >= coins_needed(settings)
        kinds = {"coins": (~known, np.zeros(len(rows)))}
        if rule.entry == "crossover":
            kinds["crossover"] = (known, np.zeros(len(rows)))
        else:
            short = rule.up_threshold - np.fmax.reduce(outlook.max_up, axis=1)
            over = np.fmin.reduce(outlook.max_drop, axis=1) - rule.drop_threshold
            kinds["max_up"] = (known & (short >= 0), short)
            kinds["max_drop"] = (known & (over >= 0), over)
        for name, (failed, miss) in kinds.items():
            if len(found := np.flatnonzero(rows & failed)):
                checks = propose(outlook, int(found[miss[found].argmin()]), settings)[1]
                self.add([check for check in checks if check.name == name], len(found))

    def blockers(self) -> list[Blocker]:
        """The check that blocked most often comes first."""
        return [
            Blocker(
                check=name,
                blocked=count,
                closest=(check := self._closest[name]).value,
                needs=check.needs,
                limit=check.limit,
                detail=check.detail,
            )
            for name, count in self._counts.most_common()
        ]


def _miss(check: Check) -> float:
    return np.inf if check.value is None else abs(check.value - check.limit)
