"""One trial: the engine over the searched period, with no report built around it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from pennant.service.backtests.forecasting import stretches
from pennant.service.backtests.settings import ComputeSettings
from pennant.service.history import stored_ticks
from pennant.service.progress import Progress, silent
from pennant.service.tuning.ranges import Changes
from pennant.service.tuning.study import Study
from pennant.strategy.engine import Books, Engine, Trade, warm_up_start
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.rolling import forecast_settings
from pennant.strategy.market import Market
from pennant.strategy.outlook import Outlook, outlook_memory
from pennant.strategy.settings import Settings
from pennant.strategy.tape import Tape, TickSource
from pennant.strategy.tuning.score import Outcome

_KEPT_TICKS = 20_000_000  # 320 MB.


def run_trial(
    study: Study, compute: ComputeSettings, number: int, changes: Changes
) -> Iterator[tuple[int, Outcome]]:
    """As a job for a pool."""
    yield number, outcome_of(study, compute, study.scored_settings(changes))


def outcome_of(
    study: Study, compute: ComputeSettings, settings: Settings, progress: Progress = silent
) -> Outcome:
    start, end = study.split.searched
    first = warm_up_start(settings, start)
    held = _held(study, forecast_settings(settings))
    if not held.parts or first < held.first or outlook_memory(settings) > held.memory:
        held.parts = list(
            stretches(study.store, study.symbols, settings, compute, first, end, progress)
        )
        held.first, held.memory = first, outlook_memory(settings)

    engine = Engine(settings, Books(start))
    ticks = _ticks(study)
    trades: list[Trade] = []
    for market, everything in held.parts:
        if len((forecasts := everything.between(first, end)).times):
            until = min(int(forecasts.times[-1]) + market.bar, end)
            decisions = engine.run(Outlook(market, forecasts, settings), Tape(market, ticks), until)
            trades += [one.trade for one in decisions if one.trade and one.trade.real]
    positions = [trade.position for trade in trades if trade.position.filled]
    for position in positions:
        position.abandon(end)
    return Outcome.of([(p.signal_time, p.net_return) for p in positions], study.split.intervals)


@lru_cache(maxsize=1)
def _ticks(study: Study) -> TickSource | None:
    return stored_ticks(study.store, study.symbols, study.settings.data.bar, _KEPT_TICKS)


@dataclass
class _Held:
    parts: list[tuple[Market, Forecasts]] = field(default_factory=list)
    first: int = 0
    memory: int = 0


@lru_cache(maxsize=1)
def _held(study: Study, recipe: str) -> _Held:
    """What this process last loaded, which serves every trial that leaves the models alone."""
    return _Held()
