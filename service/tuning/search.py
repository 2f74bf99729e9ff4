"""The Bayesian search.

Trial k is drawn knowing exactly the trials up to k - `tune.at_once`, whichever happened to finish
first. So the sequence is the same for any number of workers, and a search resumes by drawing it
again and finding the outcomes on record.
"""

from collections import deque
from contextlib import closing
from functools import partial

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from pennant.service.config.compute import ComputeSettings
from pennant.service.config.ranges import Between, Changes, Choices, read_range
from pennant.service.config.tune import TuneSettings
from pennant.service.progress import Progress
from pennant.service.tuning.records import Records
from pennant.service.tuning.study import Study
from pennant.service.tuning.trial import run_trial
from pennant.service.workers.pools import InlinePool, Pool, ProcessPool
from pennant.strategy.errors import PennantError
from pennant.strategy.tuning.score import Outcome

# The sampler reads only the order of scores. Below every real one come the trials that traded too
# little, nearest first, and then the settings that contradict each other.
_TOO_FEW, _REFUSED = -1e6, -1e12


def search(
    study: Study, tune: TuneSettings, compute: ComputeSettings, records: Records, progress: Progress
) -> list[str]:
    """Put `tune.trials` trials on record. Gives the reason for each that could not be run."""
    ranges = {key: read_range(key, given) for key, given in sorted(tune.ranges.items())}
    space = {key: _distribution(one) for key, one in ranges.items()}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=tune.seed)
    drawing = optuna.create_study(direction="maximize", sampler=sampler)

    portable = all(code.portable for code in study.settings.code.values())
    processes = min(compute.processes, tune.at_once) if portable else 1
    pool: Pool[tuple[int, Outcome]] = ProcessPool(processes) if processes > 1 else InlinePool()
    alone = compute.model_copy(update={"workers": 1})
    untold: deque[int] = deque()
    running: dict[int, Changes] = {}
    scores: dict[int, float] = {}
    refusals: list[str] = []

    def finish(number: int, score: float) -> None:
        scores[number] = score
        progress(f"Trial {len(scores):,} of {tune.trials:,}", len(scores) / tune.trials)

    def draw() -> None:
        trial = drawing.ask(space)
        changes = {key: ranges[key].value(drawn) for key, drawn in trial.params.items()}
        untold.append(trial.number)
        try:
            study.scored_settings(changes)
        except PennantError as error:
            refusals.append(str(error))
            return finish(trial.number, _REFUSED)
        if outcome := records.find(changes):
            return finish(trial.number, _score(outcome, tune))
        running[trial.number] = changes
        pool.start(partial(run_trial, study, alone, trial.number, changes))

    def tell_oldest() -> None:
        while untold[0] not in scores:
            number, outcome = pool.receive()
            records.add(running.pop(number), outcome)
            finish(number, _score(outcome, tune))
        oldest = untold.popleft()
        drawing.tell(oldest, scores[oldest])

    with closing(pool):
        for _ in range(tune.trials):
            if len(untold) == tune.at_once:
                tell_oldest()
            draw()
        while untold:
            tell_oldest()
    return refusals


def _score(outcome: Outcome, tune: TuneSettings) -> float:
    shortfall = outcome.shortfall(tune.min_trades)
    return _TOO_FEW - shortfall if shortfall else outcome.score


def _distribution(values: Choices | Between) -> BaseDistribution:
    if isinstance(values, Choices):
        return CategoricalDistribution(values.values)
    # Doubling a threshold matters about as much wherever it stands.
    by_ratio = values.low > 0
    if values.whole:
        return IntDistribution(int(values.low), int(values.high), log=by_ratio)
    return FloatDistribution(values.low, values.high, log=by_ratio)
