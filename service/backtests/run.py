"""A backtest, streamed so that memory does not grow with the range."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from pennant.service.config.compute import ComputeSettings
from pennant.service.forecasts.cache import ForecastCache
from pennant.service.forecasts.scheduler import bar_stream, forecast_stream
from pennant.service.history import StoredHistory, check_range, choose_symbols
from pennant.service.patience import PatientCaller
from pennant.service.progress import Progress, silent
from pennant.service.store import Store
from pennant.service.universe import WithMembers, coins_to_load, find_members
from pennant.strategy.backtest import Backtest, Outcome, Stream, in_step
from pennant.strategy.driver import Chunk
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.walk_forward import forecast_settings
from pennant.strategy.history import History
from pennant.strategy.parts import Strategy
from pennant.strategy.results.result import Result
from pennant.strategy.settings import Settings
from pennant.strategy.times import iso
from pennant.strategy.universe import Members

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
    ) -> Generator[tuple[dict[str, Chunk], int]]:
        """All that a driver needs to decide in [start, end), each strategy's warm-up included.

        Strategies whose forecasts would be the same share them.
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
        cache = ForecastCache(self.folder / "cache", self.compute.cache_megabytes * _MEGABYTE)
        with ExitStack() as stack:
            streams: list[tuple[list[Strategy], Stream]] = []
            for group in groups.values():
                settings, lookback = group[0].settings, max(s.market_lookback for s in group)
                span = min(one.warm_up_start(start) for one in group), end
                months = {
                    m: coins for one in group for m, coins in members.get(one.name, {}).items()
                }
                history = WithMembers(self.history, months) if months else self.history
                told = silent if streams else progress
                if group[0].uses_forecasts:
                    terms = symbols, settings, self.compute, span, lookback, told
                    stream = forecast_stream(history, cache, *terms)
                else:
                    stream = bar_stream(history, symbols, settings.data.bar, span, lookback, told)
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
        symbols = choose_symbols(self.history, symbols)
        for strategy in strategies:
            strategy.check_runnable(len(symbols))
            check_range(self.history, symbols, strategy, start, end)
        members = find_members(self.history, symbols, strategies, start, end)
        symbols = coins_to_load(symbols, strategies, members, start, end)
        backtest = Backtest(strategies, symbols, start, end, capital, PatientCaller(), wanted)
        with closing(self.chunks(strategies, symbols, start, end, progress, members)) as parts:
            for chunks, until in parts:
                backtest.add(chunks, until)
                for name, chunk in chunks.items() if on_forecasts else ():
                    on_forecasts(name, chunk.forecasts.between(start, end))  # type: ignore[misc]
        for strategy in strategies:
            if not backtest.could_decide(strategy.name):
                raise PennantError(
                    f"no coin had a fresh price and enough history for {strategy.name} from "
                    f"{iso(start)} to {iso(end)}; `pennant data` shows what the store covers"
                )
        return backtest.finish()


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
