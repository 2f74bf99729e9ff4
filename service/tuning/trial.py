"""One trial: the engine over the searched period, with no report built around it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import gt

from pennant.service.backtests.choice import Choice
from pennant.service.backtests.run import PLUGIN_SECONDS, Workbench
from pennant.service.config.compute import ComputeSettings
from pennant.service.config.ranges import Changes
from pennant.service.history import StoredHistory
from pennant.service.patience import PatientCaller
from pennant.service.progress import Progress, silent
from pennant.service.tuning.study import Study
from pennant.service.universe import coins_to_load, find_members
from pennant.strategy.driver import Chunk, Driver
from pennant.strategy.engine import Books, Engine
from pennant.strategy.forecasting.walk_forward import forecast_settings
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plugin import PluginError
from pennant.strategy.results.track import Track
from pennant.strategy.trading.book import Book
from pennant.strategy.tuning.score import Outcome

_KEPT_TICKS = 14_000_000  # 340 MB.


Done = tuple[int, Outcome]


def run_trial(study: Study, number: int, changes: Changes) -> Iterator[Done]:
    """As a job for a pool."""
    alone = study.compute.model_copy(update={"workers": 1})
    try:
        yield number, outcome_of(study, alone, study.scored(changes))
    except PluginError as error:
        values = ", ".join(f"{key}={value}" for key, value in changes.items())
        raise PluginError(f"with {values}, {error}") from None


def outcome_of(
    study: Study, compute: ComputeSettings, choice: Choice, progress: Progress = silent
) -> Outcome:
    (start, end), strategies = study.split.searched, choice.strategies
    caller = PatientCaller(PLUGIN_SECONDS, for_good=True)
    engines = [Engine(one, Books.for_results(start), caller) for one in strategies]
    driver = Driver(engines, choice.capital, Book(announces=False), choice.risk)
    track = Track(start)
    book = driver.portfolio if choice.capital else engines[0].books.published
    finest = min(strategies, key=lambda one: one.settings.data.bar).name
    firsts = {one.name: one.warm_up_start(start) for one in strategies}
    for loaded, until in _chunks(study, compute, strategies, progress):
        chunks = {
            name: replace(chunk, forecasts=chunk.forecasts.between(firsts[name], end))
            for name, chunk in loaded.items()
        }
        for done in driver.run(chunks, until).values():
            for decision in done.decisions:
                if decision.failure:
                    raise PluginError(decision.failure)
        if finest in chunks:
            track.add(chunks[finest].market, until, book.take_events())
    driver.finish(end)
    track.finish(end, book.take_events())
    interest = book.interest.rate if book.interest else 0
    return Outcome.of(track, study.split.intervals, study.split.period, interest)


def _chunks(
    study: Study, compute: ComputeSettings, strategies: Sequence[Strategy], progress: Progress
) -> list[tuple[dict[str, Chunk], int]]:
    (start, end), history = study.split.searched, _history(study)
    inputs = (
        forecast_settings(one.settings) if one.uses_forecasts else str(one.settings.universe)
        for one in strategies
    )
    held = _held(study, tuple(inputs))
    reaches = [
        reach
        for one in strategies
        for reach in (start - one.warm_up_start(start), one.market_lookback)
    ]
    if not held.chunks or any(map(gt, reaches, held.reaches)):
        members = find_members(history, study.symbols, strategies, start, end)
        coins = coins_to_load(study.symbols, strategies, members, start, end)
        bench = Workbench(history, study.store.root, compute)
        held.chunks = list(bench.chunks(strategies, coins, start, end, progress, members))
        held.reaches = reaches
    return held.chunks


@lru_cache(maxsize=1)
def _history(study: Study) -> StoredHistory:
    return StoredHistory(study.store, _KEPT_TICKS)


@dataclass
class _Held:
    chunks: list[tuple[dict[str, Chunk], int]] = field(default_factory=list)
    reaches: list[int] = field(default_factory=list)
    """How far back each strategy's warm-up and look-back can go in them."""


@lru_cache(maxsize=1)
def _held(study: Study, inputs: tuple[str, ...]) -> _Held:
    """What this process last loaded. It serves every trial with the same models and universe."""
    return _Held()
