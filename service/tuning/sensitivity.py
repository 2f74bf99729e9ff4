"""Each setting's sensitivity, in figures and in words."""

from collections.abc import Sequence
from statistics import median

from pennant.service.config.ranges import Between, Changes, Choices, Value
from pennant.service.tuning.findings import Neighbour, RangePart, Sensitivity, Trial
from pennant.service.tuning.setting_words import SettingWords
from pennant.strategy.tuning.score import (
    FEWEST_TRIALS,
    Effect,
    Footing,
    Outcome,
    Quota,
    effect,
    footing,
)

_EFFECTS: dict[Effect, str] = {
    "unknown": "Too few trials count to compare the parts of its range.",
    "small": "It matters little across its range.",
    "unclear": "The parts of its range differ by no more than the other settings could explain.",
    "clear": "It matters: {best} scored best, and {worst} worst.",
}
_FOOTINGS: dict[Footing, str] = {
    "no change": "Moving it from the winner's {value} changed no trade",
    "plateau": "The winner's {value} is on a plateau",
    "slope": "The winner's {value} is on a slope, so the exact value counts",
    "lone peak": "The winner's {value} is a lone peak, which is a sign of luck",
}


def sensitivity_of(
    key: str,
    values: Choices | Between,
    table: Sequence[Trial],
    winner: tuple[Changes, Outcome] | None,
    beside: Sequence[tuple[Value, Outcome]],
    quota: Quota,
    strategy: str,
) -> Sensitivity:
    """Only eligible trials are compared: where nothing pays, not trading would look best."""
    parts, scores, write = [], [], SettingWords.of(key, strategy).write
    for index, name in enumerate(values.parts):
        inside = [trial for trial in table if values.part_of(trial.values[key]) == index]
        counted = [trial for trial in inside if trial.eligible]
        scores.append([trial.score for trial in counted])
        parts.append(
            RangePart(
                values=name,
                trials=len(inside),
                eligible=len(counted),
                median_score=median(scores[-1]) if counted else None,
                median_net_return=median(one.net_return for one in counted) if counted else None,
            )
        )
    compared = [part for part in parts if part.eligible >= FEWEST_TRIALS] or parts
    ranked = sorted(compared, key=lambda part: part.median_score or 0)
    found = Sensitivity(
        setting=key,
        parts=parts,
        effect=(size := effect(scores)),
        neighbours=[
            Neighbour(
                value=value,
                score=outcome.score,
                net_return=outcome.net_return,
                eligible=not quota.shortfall(outcome),
            )
            for value, outcome in beside
        ],
        footing=footing(winner[1], [one for _, one in beside]) if winner and beside else None,
        reading=_EFFECTS[size].format(best=write(ranked[-1].values), worst=write(ranked[0].values)),
    )
    if winner and found.footing:
        steps = " and ".join(
            f"{one.score:.2f} at {write(one.value)}{' (too few trades)' * (not one.eligible)}"
            for one in found.neighbours
        )
        stands = _FOOTINGS[found.footing].format(value=write(winner[0][key]))
        figures = f": its score of {winner[1].score:.2f} becomes {steps}"
        found.reading += f" {stands}{figures * (found.footing != 'no change')}."
    return found
