"""How good the forecasts were, beside the volatility rule's."""

from collections import defaultdict
from itertools import count
from math import gcd

import numpy as np

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting.forecasts import LEVELS, Forecasts
from pennant.strategy.forecasting.labels import LABELS, labels
from pennant.strategy.results.result import Coverage, Score, Skill
from pennant.strategy.settings import Settings
from pennant.strategy.times import format_duration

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
        self._months: defaultdict[int, Floats] = defaultdict(lambda: np.zeros((2, len(LEVELS) + 2)))
        """For each label: the outcomes within each quantile, their number, and their sum."""

    def add(self, market: Market, forecasts: Forecasts) -> None:
        times = forecasts.times
        outcome, known = labels(market, self._settings, int(times[0]), int(times[-1]) + 1)
        scored = (known <= self._end) & ~np.isnan(
            (outcome + forecasts.values + forecasts.baseline).sum(axis=-1)
        )
        pairs = np.stack([outcome[scored], forecasts.values[scored], forecasts.baseline[scored]])
        rows = np.concatenate([pairs, pairs[..., :1] - pairs[..., 1:]], axis=-1)
        times = times[scored.nonzero()[0]]
        self._cover(times, pairs[0], forecasts.quantiles()[scored])
        self._rows += rows.shape[1]
        self._sum += rows[0].sum(axis=0)
        self._squares += (rows[0] ** 2).sum(axis=0)
        self._errors += ((rows[1:] - rows[0]) ** 2).sum(axis=1)
        self._sample.append(rows[:, times // market.bar % self._every == 0].astype(np.float32))

    def coverage(self, strategy: str) -> list[Coverage]:
        if not self._months:
            return []
        months = np.array(sorted(self._months.values(), key=lambda m: m[:, -1].sum() / m[0, -2]))
        third, horizon = len(months) // 3, format_duration(self._settings.model.horizon)

        def shares(some: Floats) -> list[float]:
            return (some[:, :-2].sum(axis=0) / some[:, -2].sum()).tolist()  # type: ignore[no-any-return]

        return [
            Coverage(
                strategy=strategy,
                label=name,
                horizon=horizon,
                overall=shares(months[:, label]),
                calm_months=shares(months[:third, label]) if third else None,
                wild_months=shares(months[-third:, label]) if third else None,
            )
            for label, name in enumerate(LABELS)
        ]

    def _cover(self, times: Ints, outcomes: Floats, quantiles: Floats) -> None:
        months = times.astype("datetime64[ns]").astype("datetime64[M]").astype(int)
        known = ~np.isnan(quantiles[:, 0, 0])
        for month in np.unique(months[known]).tolist():
            rows = known & (months == month)
            outcome = outcomes[rows][..., None]
            figures = [outcome <= quantiles[rows], np.ones_like(outcome), outcome]
            self._months[month] += np.concatenate(figures, axis=-1).sum(axis=0)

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
