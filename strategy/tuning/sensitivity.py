"""How much one setting matters: across its range, and right beside the winner."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from pennant.strategy.tuning.score import Outcome

Effect = Literal["unknown", "small", "unclear", "clear"]
Footing = Literal["no change", "plateau", "slope", "lone peak"]

FEWEST_TRIALS = 3
"""In a part of a range, for its median to be compared with another's."""
_SMALL = 0.25
"""A difference of scores, and so of annual Sharpe ratios, that is not worth acting on."""
_SHUFFLES, _CHANCE = 999, 0.05


def effect(parts: Sequence[Sequence[float]]) -> Effect:
    """How much a setting matters, judged by the trials' scores in each part of its range.

    Other settings vary too, so it is clear only if the parts' ranks lie further apart than chance.
    """
    compared = [scores for scores in parts if len(scores) >= FEWEST_TRIALS]
    if len(compared) < 2:
        return "unknown"
    if np.ptp([np.median(scores) for scores in compared]) < _SMALL:
        return "small" if len(compared) == len(parts) else "unknown"
    scores, sizes = np.concatenate(compared), np.array([len(one) for one in compared])
    ranks = sum(np.sort(scores).searchsorted(scores, side) for side in ("left", "right"))
    dealt = np.random.default_rng(0).permuted(np.tile(ranks, (_SHUFFLES, 1)), axis=1)
    sums = np.add.reduceat(np.vstack([ranks, dealt]), sizes.cumsum() - sizes, axis=1)
    apart = (sums.astype(float) ** 2 / sizes).sum(axis=1)
    return "clear" if (apart >= apart[0]).mean() <= _CHANCE else "unclear"


def footing(winner: Outcome, neighbours: Sequence[Outcome]) -> Footing:
    """How the score lies around the winner. A step counts if it moves that by over a quarter."""
    if all(one == winner for one in neighbours):
        return "no change"
    changes = np.array([one.score - winner.score for one in neighbours])
    limit = max(_SMALL, abs(winner.score) / 4)
    if len(changes) > 1 and (changes < -limit).all():
        return "lone peak"
    return "slope" if (abs(changes) > limit).any() else "plateau"
