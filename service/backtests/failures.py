"""Strategies whose columns or forecasts a user's code could not give, in a run that goes on."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from pennant.strategy.backtest import Outcome
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.checks import Check, yes_no
from pennant.strategy.plugins.plugin import PluginError
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.times import iso


class Failures(dict[str, tuple[int, str]]):
    """By strategy: from when, and why."""

    def note(self, strategies: Iterable[Strategy], time: int, error: PluginError) -> None:
        for strategy in strategies:
            self.setdefault(strategy.name, (time, str(error)))

    def vetoes(self, name: str, time: int) -> list[Check]:
        if name not in self or time < self[name][0]:
            return []
        return [yes_no("plugin", False, self[name][1], "plug-in")]

    def withhold_verdicts(
        self, outcomes: Mapping[str, Outcome], capital: Mapping[str, float]
    ) -> dict[str, Outcome]:
        found = dict(outcomes)
        for name, (time, cause) in self.items():
            for spoiled in found.keys() & ({name, PORTFOLIO} if name in capital else {name}):
                result = found[spoiled].result
                since = iso(max(time // 1000 * 1000, int(found[spoiled].track.times[0])))
                failure = f"{cause}. That stopped the buys of {name} from {since} on"
                verdict = f"No verdict: {failure}."
                if result.market == "simulated":
                    verdict = f"Simulated market, so no evidence of profit. {verdict}"
                result = result.model_copy(update={"verdict": verdict, "failure": failure})
                found[spoiled] = replace(found[spoiled], result=result)
        return found
