"""The bars and forecasts of strategies, a piece at a time, and the plug-ins that fail at them."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pennant.service.config.compute import ComputeSettings
from pennant.service.forecasts.scheduler import ForecastScheduler, bar_stream
from pennant.service.patience import PatientCaller
from pennant.service.progress import Progress
from pennant.service.workers.pools import Crew
from pennant.strategy.backtest import Outcome
from pennant.strategy.data.history import History
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.walk_forward import forecast_settings
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.checks import Check, yes_no
from pennant.strategy.plugins.plugin import PluginError
from pennant.strategy.settings import PORTFOLIO, Settings
from pennant.strategy.wording import when

FIT_SECONDS = 900.0
"""How long a user's model may take over one block of forecasts."""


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
                since = when(max(time, int(found[spoiled].track.times[0])))
                failure = f"{cause}. That stopped the buys of {name} from {since} on"
                verdict = f"No verdict: {failure}."
                if result.market == "simulated":
                    verdict = f"Simulated market, so no evidence of profit. {verdict}"
                result = result.model_copy(update={"verdict": verdict, "failure": failure})
                found[spoiled] = replace(found[spoiled], result=result)
        return found


def sharing_a_stream(strategies: Sequence[Strategy]) -> list[list[Strategy]]:
    groups: dict[str, list[Strategy]] = {}
    for one in strategies:
        settings = one.settings
        bars = f"{settings.data} {settings.universe}"
        key = forecast_settings(settings) if one.uses_forecasts else bars
        groups.setdefault(key, []).append(one)
    return list(groups.values())


@dataclass(frozen=True)
class Source:
    history: History
    folder: Path
    compute: ComputeSettings
    crew: Crew
    """For the built-in models. A user's gets workers of its own, which can be killed."""

    def stream(
        self,
        group: Sequence[Strategy],
        symbols: Sequence[str],
        span: tuple[int, int],
        progress: Progress,
        failures: Failures | None,
    ) -> Generator[tuple[Market, Forecasts]]:
        """Once a user's model has failed, the bars go on alone, and so do the exits."""
        settings, lookback = group[0].settings, max(one.market_lookback for one in group)
        reached, end = span
        if group[0].uses_forecasts and not all(one.name in (failures or ()) for one in group):
            try:
                stream = self._forecasts(settings, symbols, span, lookback, progress)
                with closing(stream):
                    for market, found in stream:
                        reached = int(found.times[-1]) + 1
                        yield market, found
                return
            except PluginError as error:
                if failures is None:
                    raise
                failures.note(group, reached, error)
        bar = settings.data.bar
        yield from bar_stream(self.history, symbols, bar, (reached, end), lookback, progress)

    def _forecasts(
        self,
        settings: Settings,
        symbols: Sequence[str],
        span: tuple[int, int],
        lookback: int,
        progress: Progress,
    ) -> Generator[tuple[Market, Forecasts]]:
        """Run the scheduler, and give up on a user's model that hangs."""
        # Workers need only the model's code, so a rule from a notebook does not hold them back.
        settings = settings.with_code(own := settings.model_code)
        caller = PatientCaller(FIT_SECONDS, for_good=True)

        def told(stage: str, done: float) -> None:
            caller.progressed()
            progress(stage, done)

        crew, who = None if own else self.crew, " or ".join(sorted(own))
        scheduler = ForecastScheduler(self.folder, settings, self.compute, told, crew)
        stream = scheduler.stream(self.history, symbols, span, lookback)
        try:
            while (
                piece := caller.run(who, partial(next, stream, None)) if who else next(stream, None)
            ):
                yield piece
        finally:
            with suppress(ValueError):  # It is still running, in the thread that hung.
                stream.close()
