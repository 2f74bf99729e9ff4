"""How good the forecasts were, beside the volatility rule's."""

from itertools import count
from math import gcd

import numpy as np

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.labels import LABELS, labels
from pennant.strategy.market import Market
from pennant.strategy.results.result import Score, Skill
from pennant.strategy.settings import Settings

TARGETS = (*LABELS, "direction")
_RANKED_ROWS = 200_000


class SkillTally:
    """R² is exact. Ranks need every row at once, so they come from an even sample."""

    def __init__(self, settings: Settings, start: int, end: int, coins: int) -> None:
        self._settings, self._end = settings, end
        # Shares no factor with 60, so that the sample visits every minute of the hour.
        least = (end - start) // settings.data.bar * coins // _RANKED_ROWS
        self._every = next(step for step in count(least) if gcd(step, 60) == 1)
        self._rows = 0
        self._sum, self._squares, self._errors = np.zeros(3), np.zeros(3), np.zeros((2, 3))
        self._sample = [np.empty((3, 0, 3), np.float32)]

    def add(self, market: Market, forecasts: Forecasts) -> None:
        times = forecasts.times
        outcome, known = labels(market, self._settings, int(times[0]), int(times[-1]) + 1)
        pairs = np.stack([outcome, forecasts.values, forecasts.baseline])
        scored = (known <= self._end) & ~np.isnan(pairs).any(axis=(0, 3))
        table = np.concatenate([pairs, pairs[..., :1] - pairs[..., 1:]], axis=-1)
        rows = table[:, scored]
        self._rows += rows.shape[1]
        self._sum += rows[0].sum(axis=0)
        self._squares += (rows[0] ** 2).sum(axis=0)
        self._errors += ((rows[1:] - rows[0]) ** 2).sum(axis=1)
        sampled = (times // market.bar % self._every == 0)[:, None]
        self._sample.append(table[:, scored & sampled].astype(np.float32))

    def skill(self) -> dict[str, Skill]:
        sample = np.concatenate(self._sample, axis=1)
        variation = self._squares - self._sum**2 / max(self._rows, 1)
        skill = {}
        for target, name in enumerate(TARGETS):
            outcome = sample[0, :, target]
            outcome_ranks = _ranks(outcome)[0]
            scores = []
            for who, errors in enumerate(self._errors[:, target], 1):
                forecast = sample[who, :, target]
                ranks, order = _ranks(forecast)
                spread = np.sqrt((ranks**2).sum() * (outcome_ranks**2).sum())
                tenths = [rows for rows in np.array_split(order, 10) if len(rows)]
                score = Score(
                    r2=1 - errors / variation[target] if variation[target] > 0 else None,
                    rank_correlation=(ranks * outcome_ranks).sum() / spread if spread else None,
                    calibration=[(forecast[i].mean(), outcome[i].mean()) for i in tenths],
                )
                scores.append(score)
            skill[name] = Skill(model=scores[0], volatility_rule=scores[1])
        return skill


def _ranks(values: Floats) -> tuple[Floats, Ints]:
    """Ranks centred on zero, with ties sharing their mean, and the order that sorts `values`."""
    order = np.argsort(values, kind="stable")
    first = np.flatnonzero(np.diff(values[order], prepend=-np.inf))
    counts = np.diff(first, append=len(values))
    ranks = np.empty(len(values))
    ranks[order] = np.repeat(first + (counts - len(values)) / 2, counts)
    return ranks, order
