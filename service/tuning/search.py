"""The Bayesian search.

Trial k is drawn knowing exactly the trials up to k - `tune.at_once`, whichever happened to finish
first. So the sequence is the same for any number of workers, and a search resumes by drawing it
again and finding the outcomes on record.
"""

from collections import deque
from contextlib import suppress
from functools import partial

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from pennant.service.config.compute import ComputeSettings
from pennant.service.config.ranges import Between, Changes, Choices, Value
from pennant.service.config.tune import TuneSettings
from pennant.service.progress import Progress
from pennant.service.tuning.records import Records
from pennant.service.tuning.study import Study
from pennant.service.tuning.trial import Done, run_trial
from pennant.service.workers.pools import InlinePool, Pool, ProcessPool
from pennant.strategy.errors import PennantError
from pennant.strategy.tuning.score import Outcome, Quota

# The sampler reads only the order of scores. Below every real one come the trials that traded too
# little, nearest first, and then the settings that contradict each other.
_TOO_FEW, _REFUSED = -1e6, -1e12


def open_pool(study: Study, tune: TuneSettings, compute: ComputeSettings) -> Pool[Done]:
    each = study.space.choice.settings.values()
    portable = all(code.portable for settings in each for code in settings.code.values())
    processes = min(compute.processes, tune.at_once) if portable else 1
    return ProcessPool(processes) if processes > 1 else InlinePool()


def search(
    study: Study, tune: TuneSettings, pool: Pool[Done], records: Records, progress: Progress
) -> list[str]:
    """Put `tune.trials` trials on record. Gives the reason for each that could not be run."""
    ranges = dict(sorted(study.space.ranges.items()))
    space = {key: _distribution(one) for key, one in ranges.items()}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=tune.seed)
    drawing = optuna.create_study(direction="maximize", sampler=sampler)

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
            study.scored(changes)
        except PennantError as error:
            refusals.append(str(error))
            return finish(trial.number, _REFUSED)
        if outcome := records.find(changes):
            return finish(trial.number, _score(outcome, study.quota))
        running[trial.number] = changes
        pool.start(partial(run_trial, study, trial.number, changes))

    def tell_oldest() -> None:
        while untold[0] not in scores:
            number, outcome = pool.receive()
            records.add(running.pop(number), outcome)
            finish(number, _score(outcome, study.quota))
        oldest = untold.popleft()
        drawing.tell(oldest, scores[oldest])

    for _ in range(tune.trials):
        if len(untold) == tune.at_once:
            tell_oldest()
        draw()
    while untold:
        tell_oldest()
    return refusals


def run_beside(
    study: Study, winner: Changes, pool: Pool[Done], records: Records, progress: Progress
) -> dict[str, list[tuple[Value, Outcome]]]:
    """By setting: what a step to each side of the winner gives, with all else as it is."""
    steps, kept = [], records.neighbours
    for key, values in study.space.ranges.items():
        for value in values.beside(winner[key]):
            with suppress(PennantError):  # It contradicts another setting.
                study.scored(changes := winner | {key: value})
                steps.append((key, changes))

    def find(changes: Changes) -> Outcome | None:
        return records.find(changes) or kept.find(changes)

    lacking = [changes for _, changes in steps if not find(changes)]
    for number, changes in enumerate(lacking):
        pool.start(partial(run_trial, study, number, changes))
    for done in range(len(lacking)):
        progress("Testing beside the winner", done / len(lacking))
        number, outcome = pool.receive()
        kept.add(lacking[number], outcome)
    return {
        wanted: [(c[key], found) for key, c in steps if key == wanted and (found := find(c))]
        for wanted in study.space.ranges
    }


def _score(outcome: Outcome, quota: Quota) -> float:
    shortfall = quota.shortfall(outcome)
    return _TOO_FEW - shortfall if shortfall else outcome.score


def _distribution(values: Choices | Between) -> BaseDistribution:
    if isinstance(values, Choices):
        return CategoricalDistribution(values.values)
    if values.whole:
        return IntDistribution(int(values.low), int(values.high), log=values.by_ratio)
    return FloatDistribution(values.low, values.high, log=values.by_ratio)
