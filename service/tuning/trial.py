"""One trial: the engine over the searched period, with no report built around it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

from pennant.service.backtests.run import PLUGIN_SECONDS, Workbench
from pennant.service.config.compute import ComputeSettings
from pennant.service.config.ranges import Changes
from pennant.service.history import StoredHistory
from pennant.service.patience import PatientCaller
from pennant.service.progress import Progress, silent
from pennant.service.tuning.study import Study
from pennant.strategy.driver import Chunk, Driver
from pennant.strategy.engine import Books, Engine
from pennant.strategy.forecasting.walk_forward import forecast_settings
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins import PluginError
from pennant.strategy.results.track import Track
from pennant.strategy.settings import Settings
from pennant.strategy.tuning.score import Outcome

_KEPT_TICKS = 14_000_000  # 340 MB.


def run_trial(
    study: Study, compute: ComputeSettings, number: int, changes: Changes
) -> Iterator[tuple[int, Outcome]]:
    """As a job for a pool."""
    try:
        yield number, outcome_of(study, compute, study.scored_settings(changes))
    except PluginError as error:
        values = ", ".join(f"{key}={value}" for key, value in changes.items())
        raise PluginError(f"with {values}, {error}") from None


def outcome_of(
    study: Study, compute: ComputeSettings, settings: Settings, progress: Progress = silent
) -> Outcome:
    (start, end), strategy = study.split.searched, Strategy.of(settings, study.name)
    first, held = (
        strategy.warm_up_start(start),
        _held(study, strategy.uses_forecasts and forecast_settings(settings)),
    )
    if not held.chunks or first < held.first or strategy.market_lookback > held.lookback:
        bench = Workbench(_history(study), study.store.root, compute)
        found = bench.chunks([strategy], study.symbols, start, end, progress)
        held.chunks = [(chunks[study.name], until) for chunks, until in found]
        held.first, held.lookback = first, strategy.market_lookback

    engine, track = (
        Engine(strategy, Books(start), PatientCaller(PLUGIN_SECONDS, for_good=True)),
        Track(start),
    )
    driver, book = Driver([engine]), engine.books.published
    for chunk, until in held.chunks:
        chunks = {study.name: replace(chunk, forecasts=chunk.forecasts.between(first, end))}
        for decision in driver.run(chunks, until)[study.name].decisions:
            if decision.failure:
                raise PluginError(decision.failure)
        track.add(chunk.market, until, book.take_events())
    driver.finish(end)
    track.finish(end, book.take_events())
    return Outcome.of(track, study.split.intervals)


@lru_cache(maxsize=1)
def _history(study: Study) -> StoredHistory:
    return StoredHistory(study.store, _KEPT_TICKS)


@dataclass
class _Held:
    chunks: list[tuple[Chunk, int]] = field(default_factory=list)
    first: int = 0
    lookback: int = 0


@lru_cache(maxsize=1)
def _held(study: Study, forecasts: str | bool) -> _Held:
    """What this process last loaded, which serves every trial that leaves the models alone."""
    return _Held()
