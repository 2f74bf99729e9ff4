"""A backtest, streamed so that memory does not grow with the range."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from pennant.service.backtests.failures import Failures
from pennant.service.config.compute import ComputeSettings
from pennant.service.forecasts.cache import ForecastCache
from pennant.service.forecasts.scheduler import bar_stream, forecast_stream
from pennant.service.forecasts.weights import WeightsOnDisk
from pennant.service.history import StoredHistory, check_range, choose_symbols
from pennant.service.patience import PatientCaller
from pennant.service.progress import Progress, silent
from pennant.service.store import Store
from pennant.service.universe import WithMembers, coins_to_load, find_members, thin_months
from pennant.strategy.backtest import Backtest, Outcome, Stream, in_step
from pennant.strategy.driver import Chunk
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.walk_forward import forecast_settings
from pennant.strategy.history import History
from pennant.strategy.lookahead.columns import column_leaks, refuse_leaks
from pennant.strategy.lookahead.decisions import decision_leaks
from pennant.strategy.lookahead.probe import Leak, Probe
from pennant.strategy.market import Market
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins import PluginError
from pennant.strategy.results.result import Result
from pennant.strategy.settings import PORTFOLIO, Settings
from pennant.strategy.times import iso
from pennant.strategy.universe import Members

PLUGIN_SECONDS, FIT_SECONDS = 30.0, 900.0
"""How long a user's code may take over one answer, and over one block of forecasts."""
MAX_CUTS = 1000

_MEGABYTE = 1_000_000


@dataclass(frozen=True)
class Workbench:
    """The prices, the cache and the cores that a run over history draws on."""

    history: History
    folder: Path
    """The data folder, under which forecasts are cached."""
    compute: ComputeSettings

    @classmethod
    def of(cls, store: Store, compute: ComputeSettings) -> "Workbench":
        return cls(StoredHistory(store), store.root, compute)

    def chunks(
        self,
        strategies: Sequence[Strategy],
        symbols: Sequence[str],
        start: int,
        end: int,
        progress: Progress = silent,
        members: Mapping[str, Members] | None = None,
        failures: Failures | None = None,
    ) -> Generator[tuple[dict[str, Chunk], int]]:
        """All that a driver needs to decide in [start, end), each strategy's warm-up included.

        Strategies whose forecasts would be the same share them. A user's feature or forecaster that
        fails raises its error, unless there are `failures` to note it in.
        """
        if members is None:
            members = find_members(self.history, symbols, strategies, start, end)
        groups: dict[str, list[Strategy]] = {}
        for one in strategies:
            key = (
                forecast_settings(one.settings)
                if one.uses_forecasts
                else f"{one.settings.data} {one.settings.universe}"
            )
            groups.setdefault(key, []).append(one)
        with ExitStack() as stack:
            streams: list[tuple[list[Strategy], Stream]] = []
            for group in groups.values():
                span = min(one.warm_up_start(start) for one in group), end
                bench, told = self._knowing(members, group), silent if streams else progress
                stream = bench._stream(group, symbols, span, told, failures)
                streams.append((group, stack.enter_context(closing(stream))))
            yield from in_step(streams, self.history.tape, start, end)

    def backtest(
        self,
        strategies: Sequence[Strategy],
        symbols: Sequence[str],
        start: int,
        end: int,
        capital: Mapping[str, float] | None = None,
        progress: Progress = silent,
        on_forecasts: Callable[[str, Forecasts], None] | None = None,
        wanted: Sequence[str] | None = None,
    ) -> dict[str, Outcome]:
        """By name. Empty `symbols` means all that there are. `capital` adds their portfolio."""
        symbols = choose_symbols(self.history, symbols, strategies)
        for strategy in strategies:
            strategy.check_runnable(len(symbols))
            check_range(self.history, symbols, strategy, start, end)
        last, notes = max(last for _, last in self.history.spans().values()), []
        # Past the store's end, a whole universe would be written off as dead.
        if last < end and all(one.settings.universe.top for one in strategies):
            end, notes = last, [f"The store ends at {iso(last)}, and so does this result."]
        members = find_members(self.history, symbols, strategies, start, end)
        symbols = coins_to_load(symbols, strategies, members, start, end)
        caller, failures = PatientCaller(PLUGIN_SECONDS, for_good=True), Failures()
        for strategy in strategies:
            try:
                history = self._knowing(members, [strategy]).history
                refuse_leaks(Probe(history, strategy, symbols, (start, end), caller))
            except PluginError as error:
                failures.note([strategy], 0, error)
        backtest = Backtest(strategies, symbols, start, end, capital, caller, wanted)
        with closing(
            self.chunks(strategies, symbols, start, end, progress, members, failures)
        ) as parts:
            for chunks, until in parts:
                backtest.add(chunks, until, failures.vetoes)
                for name, chunk in chunks.items() if on_forecasts else ():
                    on_forecasts(name, chunk.forecasts.between(start, end))  # type: ignore[misc]
        for strategy in strategies:
            if not (backtest.could_decide(strategy.name) or strategy.name in failures):
                raise PennantError(
                    f"no coin had a fresh price and enough history for {strategy.name} from "
                    f"{iso(start)} to {iso(end)}; `pennant data` shows what the store covers"
                )
        outcomes = backtest.finish()
        for name, outcome in outcomes.items():
            outcome.result.notes.extend(notes)
            for one in strategies:
                is_part = one.name == name or (name == PORTFOLIO and one.name in (capital or ()))
                if is_part and one.name in members:
                    outcome.result.notes.extend(thin_months(one, members[one.name], start, end))
        return failures.withhold_verdicts(outcomes, capital or {})

    def leaks(
        self,
        strategy: Strategy,
        symbols: Sequence[str],
        span: tuple[int, int],
        cuts: int,
        seed: int,
    ) -> list[Leak]:
        """The first leak of each plug-in that has one. A plug-in that fails raises its error."""
        if not (1 <= cuts <= MAX_CUTS and seed >= 0):
            raise PennantError(f"cuts must be from 1 to {MAX_CUTS:,}, and the seed 0 or more")
        symbols = choose_symbols(self.history, symbols, [strategy])
        strategy.check_runnable(len(symbols))
        check_range(self.history, symbols, strategy, *span)
        caller = PatientCaller(PLUGIN_SECONDS, for_good=True)
        firsts, lasts = zip(
            *(s for n, s in self.history.spans().items() if n in symbols and s[1]), strict=True
        )
        span = max(span[0], min(firsts)), min(span[1], max(lasts) + 1)
        members = find_members(self.history, symbols, [strategy], *span)
        symbols = coins_to_load(symbols, [strategy], members, *span)
        history = self._knowing(members, [strategy]).history
        probe = Probe(history, strategy, symbols, span, caller, np.random.default_rng(seed))
        if not any(probe.windows(1, 2)):
            raise PennantError("that range holds under two bars, so it cannot be cut; widen it")
        # Decisions go first, before a plug-in has seen any later bar that it could keep. But where
        # a column leaks, they only repeat its fault under another name.
        decided = decision_leaks(probe, cuts)
        return column_leaks(probe, cuts) or decided

    def _forecasts(
        self,
        settings: Settings,
        symbols: Sequence[str],
        span: tuple[int, int],
        lookback: int,
        progress: Progress,
    ) -> Generator[tuple[Market, Forecasts]]:
        """Through the cache, each with the bars from `lookback` before them."""
        if self.compute.cache_megabytes:
            with suppress(OSError):  # The cache says so itself if it cannot be written.
                self.folder.mkdir(exist_ok=True)
        cache = ForecastCache(self.folder / "cache", self.compute.cache_megabytes * _MEGABYTE)
        # Workers need only the model's code, so a rule from a notebook does not hold them back.
        names = settings.code.keys() & {settings.model.recipe, *settings.model.features}
        settings = settings.with_code({name: settings.code[name] for name in names})
        caller = PatientCaller(FIT_SECONDS, for_good=True)

        def told(stage: str, done: float) -> None:
            caller.progressed()
            progress(stage, done)

        saved = WeightsOnDisk(self.folder, settings) if self.compute.cache_megabytes else None
        terms = symbols, settings, self.compute, span, lookback, told, saved
        stream, who = forecast_stream(self.history, cache, *terms), " or ".join(sorted(names))
        try:
            while (
                piece := caller.run(who, partial(next, stream, None)) if who else next(stream, None)
            ):
                yield piece
        finally:
            with suppress(ValueError):  # It is still running, in the thread that hung.
                stream.close()

    def _knowing(self, members: Mapping[str, Members], group: Sequence[Strategy]) -> "Workbench":
        """Whose markets know the universe of these strategies, if they have one."""
        months = {m: coins for one in group for m, coins in members.get(one.name, {}).items()}
        return replace(self, history=WithMembers(self.history, months)) if months else self

    def _stream(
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
                with closing(
                    self._forecasts(settings, symbols, span, lookback, progress)
                ) as stream:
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


def run_backtest(
    store: Store,
    symbols: Sequence[str],
    settings: Settings,
    compute: ComputeSettings,
    start: int,
    end: int,
    progress: Progress = silent,
) -> Result:
    """One strategy over the store."""
    strategy, bench = Strategy.of(settings), Workbench.of(store, compute)
    return bench.backtest([strategy], symbols, start, end, None, progress)[strategy.name].result
