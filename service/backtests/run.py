"""A backtest, streamed so that memory does not grow with the range."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from pennant.service.backtests.extent import common_end
from pennant.service.backtests.streams import Failures, Source, sharing_a_stream
from pennant.service.coins import unseen_caps
from pennant.service.config.compute import ComputeSettings
from pennant.service.forecasts.cache import kept_problems
from pennant.service.history import StoredHistory, check_range, choose_symbols
from pennant.service.patience import PatientCaller
from pennant.service.progress import Progress, silent
from pennant.service.store import Store
from pennant.service.universe import (
    WithMembers,
    coins_to_load,
    find_members,
    thin_months,
    unmatched_in,
)
from pennant.service.workers.pools import Crew
from pennant.strategy.backtest import Backtest, Outcome, Stream, in_step
from pennant.strategy.data.history import History, extent
from pennant.strategy.data.universe import Members
from pennant.strategy.driver import Chunk
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.lookahead.columns import column_leaks, refuse_leaks
from pennant.strategy.lookahead.decisions import decision_leaks, range_leaks
from pennant.strategy.lookahead.probe import Leak, Probe
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plugin import PluginError
from pennant.strategy.risk_settings import RiskSettings
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.times import iso
from pennant.strategy.wording import when

PLUGIN_SECONDS = 30.0
"""How long a user's code may take over one answer."""
MAX_CUTS = 1000


@dataclass(frozen=True)
class Workbench:
    """The prices, the cache and the cores that a run over history draws on."""

    history: History
    folder: Path
    """The data folder, under which forecasts are cached."""
    compute: ComputeSettings
    notes: Sequence[str] = ()
    """What every result should say of these prices."""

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
        with ExitStack() as stack:
            crew = stack.enter_context(closing(Crew(self.compute.processes)))
            streams: list[tuple[list[Strategy], Stream]] = []
            for group in sharing_a_stream(strategies):
                span = min(one.warm_up_start(start) for one in group), end
                source = Source(self._knowing(members, group), self.folder, self.compute, crew)
                told = silent if streams else progress
                stream = source.stream(group, symbols, span, told, failures)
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
        risk: RiskSettings | None = None,
    ) -> dict[str, Outcome]:
        """By name. Empty `symbols` means all that there are. `capital` adds their portfolio."""
        symbols = self._runnable(strategies, symbols, start, end)
        chosen = symbols
        with suppress(PennantError):  # As for a store of several quote currencies.
            chosen = () if symbols == choose_symbols(self.history, (), strategies) else chosen
        last, notes = max(last for _, last in self.history.spans().values()), []
        # Past the store's end, a whole universe would be written off as dead.
        if last < end and all(one.settings.universe.top for one in strategies):
            end, notes = last, [f"The store ends at {when(last)}, and so does this result."]
        members = find_members(self.history, symbols, strategies, start, end)
        symbols = coins_to_load(symbols, strategies, members, start, end)
        end, why = common_end(
            self.history, symbols, [one.settings for one in strategies], start, end
        )
        notes = [*self.notes, *(why or notes), *unmatched_in(self.history, strategies)]
        caller, failures = PatientCaller(PLUGIN_SECONDS, for_good=True), Failures()
        for strategy in strategies:
            seen = chain(*members.get(strategy.name, {0: symbols}).values())
            notes += [f"{warning}." for warning in unseen_caps(strategy, seen)]
            try:
                history = self._knowing(members, [strategy])
                refuse_leaks(Probe(history, strategy, symbols, (start, end), caller))
            except PluginError as error:
                failures.note([strategy], 0, error)
        backtest = Backtest(strategies, symbols, start, end, capital, caller, wanted, risk)
        parts = self.chunks(strategies, symbols, start, end, progress, members, failures)
        with closing(parts), kept_problems(self.folder, self.compute.cache_megabytes):
            for chunks, until in parts:
                backtest.add(chunks, until, failures.vetoes if failures else None)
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
            outcome.result.chosen_symbols.extend(chosen)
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
        symbols = self._runnable([strategy], symbols, *span)
        caller = PatientCaller(PLUGIN_SECONDS, for_good=True)
        first, last = extent(self.history, symbols)
        span = max(span[0], first), min(span[1], last + 1)
        members = find_members(self.history, symbols, [strategy], *span)
        symbols = coins_to_load(symbols, [strategy], members, *span)
        history = self._knowing(members, [strategy])
        probe = Probe(history, strategy, symbols, span, caller, np.random.default_rng(seed))
        if not any(probe.windows(1, 2)):
            raise PennantError("that range holds under two bars, so it cannot be cut; widen it")
        # Decisions go first, before a plug-in has seen any later bar that it could keep. But where
        # a column leaks, they only repeat its fault under another name.
        decided = decision_leaks(probe, cuts)
        return column_leaks(probe, cuts) or decided or range_leaks(probe, cuts)

    def _runnable(
        self, strategies: Sequence[Strategy], wanted: Sequence[str], start: int, end: int
    ) -> tuple[str, ...]:
        """The symbols to use. Refuses a run in which nothing could be decided."""
        symbols = choose_symbols(self.history, wanted, strategies)
        for strategy in strategies:
            strategy.check_runnable(len(symbols))
            check_range(self.history, symbols, strategy, start, end)
        return symbols

    def _knowing(self, members: Mapping[str, Members], group: Sequence[Strategy]) -> History:
        """Whose markets know the universe of these strategies, if they have one."""
        months = {m: coins for one in group for m, coins in members.get(one.name, {}).items()}
        return WithMembers(self.history, months) if months else self.history
