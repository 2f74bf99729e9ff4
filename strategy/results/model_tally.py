"""What the models did over a range."""

from collections import Counter

import numpy as np

from pennant.strategy.data.market import Market
from pennant.strategy.forecasting.forecasts import FitInfo, Forecasts
from pennant.strategy.forecasting.models import used_series
from pennant.strategy.forecasting.spo import spo_of
from pennant.strategy.results.leaks import LeakTest
from pennant.strategy.results.skill import SkillTally
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, HOUR, floor, iso
from pennant.strategy.wording import span


class ModelTally:
    def __init__(self, settings: Settings, start: int, end: int, coins: int) -> None:
        self._settings, self._start = settings, start
        self.skill, self.leaks = SkillTally(settings, start, end, coins), LeakTest()
        self.first_forecast: int | None = None
        self._fits: dict[int, FitInfo] = {}
        self._spo: Counter[bool] = Counter()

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
            opens = int((inside.spo_cost[known] < 0).sum())
            self._spo.update({True: opens, False: int(known.sum()) - opens})

    @property
    def spo_open_rate(self) -> float | None:
        return self._spo[True] / self._spo.total() if self._spo.total() else None

    def importance(self) -> dict[str, float]:
        total: Counter[str] = Counter()
        for fit in self._fits.values():
            total.update(fit.importance)
        return {name: gain / len(self._fits) for name, gain in total.most_common()}

    def notes(self) -> list[str]:
        notes, model = [], self._settings.model
        if self.first_forecast and self.first_forecast >= self._start + self._settings.data.bar:
            notes.append(f"No coin could be forecast before {iso(self.first_forecast)}.")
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
