"""What the models did over a range, and how good their forecasts were."""

import re
from collections import Counter, defaultdict
from itertools import count
from math import gcd

import numpy as np

from pennant.strategy.arrays import Bools, Floats, Ints, at_cells
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting.forecasts import LEVELS, FitInfo, Forecasts
from pennant.strategy.forecasting.labels import LABELS, label_lookahead, labels
from pennant.strategy.forecasting.models import used_series
from pennant.strategy.forecasting.spo import spo_of
from pennant.strategy.results.leaks import LeakTest
from pennant.strategy.results.result import Coverage, Score, Skill
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, HOUR, floor, format_duration, parse_duration
from pennant.strategy.wording import counted, span, when

TARGETS = (*LABELS, "direction")
_RANKED_ROWS = 200_000
_OVER_A_SPAN = {
    "range": "high-low range",
    "return": "return",
    "below_high": "distance below the high",
    "above_low": "distance above the low",
    "volatility": "volatility",
    "downside": "downside volatility",
    "swing": "size of swings",
    "volume": "volume",
    "flow": "buying pressure",
}
_SPANNED = re.compile(rf"({'|'.join(_OVER_A_SPAN)})_(\d{{1,4}})(min|h|d)?")
_OTHERS = {"season_daily": "daily pattern", "season_weekly": "weekly pattern"} | _OVER_A_SPAN
_WHOSE = {"market": "the market's", "lead": "the leading coin's"}


class ModelTally:
    def __init__(self, settings: Settings, start: int, end: int, coins: int, scores: bool) -> None:
        self._settings, self._start = settings, start
        self.skill, self.leaks = SkillTally(settings, start, end, coins, scores), LeakTest()
        self.first_forecast: int | None = None
        self._fits: dict[int, FitInfo] = {}
        self._spo_opens = self._spo_asked = 0

    def add(self, market: Market, forecasts: Forecasts) -> None:
        end = int(forecasts.times[-1]) + 1
        used = used_series(market, self._settings)
        self.leaks.add(market.between(int(forecasts.times[0]), end), used)
        if not len((inside := forecasts.between(self._start, end)).times):
            return
        self.skill.add(market, inside)
        self._fits |= {fit.time: fit for fit in inside.fits}
        known = ~np.isnan(inside.values[..., 0])
        if self.first_forecast is None and known.any():
            self.first_forecast = int(inside.times[known.any(axis=1).argmax()])
        if spo_of(self._settings):
            self._spo_opens += int((inside.spo_cost[known] < 0).sum())
            self._spo_asked += int(known.sum())

    @property
    def spo_open_rate(self) -> float | None:
        return self._spo_opens / self._spo_asked if self._spo_asked else None

    def importance(self) -> dict[str, float]:
        total: Counter[str] = Counter()
        for fit in self._fits.values():
            total.update(fit.importance)
        return {name: gain / len(self._fits) for name, gain in total.most_common()}

    def notes(self) -> list[str]:
        notes, model = [], self._settings.model
        if self.first_forecast and self.first_forecast >= self._start + self._settings.data.bar:
            notes.append(f"No coin could be forecast before {when(self.first_forecast)}.")
        least = min((fit.history for fit in self._fits.values()), default=model.window)
        if least < model.window - HOUR and model.recipe != "volatility":
            had = span(floor(least, DAY if least > 2 * DAY else HOUR))
            notes.append(
                f"Some fits had only {had} of history, short of the {span(model.window)} wanted "
                "(model.window), and used what there was."
            )
        used = self.leaks.report()
        if names := ", ".join(dict.fromkeys(use.name for use in used)):
            notes.append(f"The models learned from the external data {names} (model.side_series).")
        return notes + [f"{use.name} knows the future: {use.leak}." for use in used if use.leak]


class SkillTally:
    """Scores the forecasts beside the volatility rule's. R² is exact; ranks come from a sample."""

    def __init__(
        self, settings: Settings, start: int, end: int, coins: int, scores: bool = True
    ) -> None:
        """Without `scores`, only the coverage is kept, which is all that a portfolio reports."""
        self._settings, self._end, self._scores = settings, end, scores
        # Shares no factor with 60, so that the sample visits every minute of the hour.
        least = (end - start) // settings.data.bar * coins // _RANKED_ROWS
        self._every = next(step for step in count(least) if gcd(step, 60) == 1)
        self._rows = 0
        self._sum, self._squares, self._errors = np.zeros(3), np.zeros(3), np.zeros((2, 3))
        self._sample = [np.empty((3, 0, 3), np.float32)]
        self._months: defaultdict[int, Floats] = defaultdict(lambda: np.zeros((2, len(LEVELS) + 2)))
        """For each label: the outcomes within each quantile, their number, and their sum."""

    def add(self, market: Market, forecasts: Forecasts) -> None:
        times, coins = forecasts.times, np.flatnonzero(~np.isnan(forecasts.values[..., 0]).all(0))
        if len(coins) < len(market.symbols):  # Most of a universe's coins are out of it for months.
            reach = self._settings.data.stale_after + market.bar, label_lookahead(self._settings)
            market = market.within(times[0] - reach[0], times[-1] + reach[1] + 2 * market.bar)
            market, forecasts = market.of_coins(coins), forecasts.of_coins(coins)
        outcome, known = labels(market, self._settings, int(times[0]), int(times[-1]) + 1)
        total = outcome + forecasts.values + forecasts.baseline
        scored = (known <= self._end) & ~np.isnan(total[..., 0] + total[..., 1])
        self._cover(times, outcome, forecasts.quantiles(), scored)
        if not self._scores:
            return
        cells = np.flatnonzero(scored)
        tables = outcome, forecasts.values, forecasts.baseline
        pairs = np.stack([at_cells(table, cells) for table in tables])
        rows = np.stack([pairs[..., 0], pairs[..., 1], pairs[..., 0] - pairs[..., 1]], axis=-1)
        times = times[cells // len(market.symbols)]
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

    def _cover(self, times: Ints, outcomes: Floats, quantiles: Floats, scored: Bools) -> None:
        months = times.astype("datetime64[ns]").astype("datetime64[M]").astype(int)
        known = scored & ~np.isnan(quantiles[..., 0, 0])
        outcomes = np.where(known, outcomes.transpose(2, 0, 1), np.nan)
        within = np.less_equal(outcomes[:, None], quantiles.transpose(2, 3, 0, 1), order="C")
        for month in set(months[known.any(axis=1)].tolist()):
            rows, figures = slice(*months.searchsorted([month, month + 1])), self._months[month]
            figures[:, :-2] += [[np.count_nonzero(one[rows]) for one in label] for label in within]
            figures[:, -2] += np.count_nonzero(known[rows])
            figures[:, -1] += [label[rows][known[rows]].sum() for label in outcomes]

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
    order = np.argsort(values)
    first = np.flatnonzero(np.diff(values[order], prepend=-np.inf))
    counts = np.diff(first, append=len(values))
    ranks = np.empty(len(values))
    ranks[order] = np.repeat(first + (counts - len(values)) / 2, counts)
    # Ties are put back in their own order, which is far quicker than a stable sort.
    return ranks, np.sort(np.repeat(first, counts) << 32 | order) & (2**32 - 1)


def feature_words(key: str) -> str:
    """A feature's name, as a trader would say it."""
    kind, _, rest = key.partition("_")
    if kind == "side" and rest:
        return f"the external data {rest}"
    if kind in _WHOSE and rest:
        return f"{_WHOSE[kind]} {feature_words(rest)}"
    if found := _SPANNED.fullmatch(key):
        name, size, unit = found.groups()
        over = span(parse_duration(size + unit)) if unit else counted(int(size), "bar")
        return f"{_OVER_A_SPAN[name]} over {over}"
    if found := re.fullmatch(r"(.+)_lag(\d{1,4})", key):
        return f"{feature_words(found[1])}, {counted(int(found[2]), 'bar')} back"
    return _OTHERS.get(key) or key.replace("_", " ")
