"""One live strategy's bars and forecasts, and how it stands."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from pennant.service.live.fits import Fits
from pennant.service.live.recent import Recent
from pennant.service.store import Store
from pennant.strategy.arrays import rows_since
from pennant.strategy.data.market import Market, aligned
from pennant.strategy.data.universe import Members
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.walk_forward import fit_times, predict
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plugin import Caller, PluginError, blamed
from pennant.strategy.settings import Settings
from pennant.strategy.times import ceil

log = logging.getLogger(__name__)


class Lacking(PennantError):
    """Nothing is wrong, but the market has too little history yet."""


@dataclass
class Runner:
    strategy: Strategy
    symbols: tuple[str, ...]
    """The coins that its rule is shown. Its bars also have those that it only holds."""
    recent: Recent
    fits: Fits | None
    caller: Caller
    members: Members | None = None
    stage: str | None = "Starting"
    """What it is doing or waiting for, until it has warmed up."""
    warming: bool = True
    """Whether an attempt to warm it up is under way."""
    lacking: bool = False
    """Whether the last attempt found too little history, so that it can hold nothing yet."""
    error: str | None = None
    """Why its last warm-up or step failed."""
    model_failure: str | None = None
    """How a user's feature or forecaster failed at the last close."""
    first_forecast: int = 0
    """When the first forecast is due, while history is too short for a model."""
    deciding_since: float | None = None

    @property
    def reads_funding(self) -> bool:
        """Whether its decisions may depend on funding rates. Any user's plug-in may read them."""
        strategy = self.strategy
        return strategy.rule.needs_funding or not all(one.built_in for one in strategy.advisers)

    def report(self, stage: str, done: float) -> None:
        self.stage = f"{stage}: {done:.0%}" if done else stage

    def seen(self, recent: Recent) -> Market:
        return aligned(recent.market, self.symbols)

    def load(self, store: Store, held: Collection[str]) -> Recent:
        return self.recent.loaded(store, sorted({*self.symbols, *held}), self.members)

    async def forecast(
        self, recent: Recent, first: int, store: Store, patience: float | None, gone: Sequence[str]
    ) -> tuple[Recent, Forecasts]:
        """Forecast its closes from `first` on, waiting up to `patience` seconds for a fit."""
        settings, fits, end = self.strategy.settings, self.fits, recent.market.end
        blank = Forecasts.blank(self.symbols, settings.data.bar, first, end)
        if not (len(blank.times) or settings.perpetual):  # Funding is paid between closes too.
            return recent, blank
        if not (fits and len(blank.times)):  # A rule may read side series with no model.
            return await asyncio.to_thread(recent.with_side_series, store), blank
        due = fit_times(settings, first, end)
        fits.need_from(self.strategy.name, due[0])
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await fits.wait_for(due[-1])
            # After the fit, which may have seen a side series that is newer than those held here.
            before, recent = recent, await asyncio.to_thread(recent.with_side_series, store)
            if recent is before:
                break
            if recent.imported != before.imported:
                log.info("Picked up newly imported side series")
            if _side_names(before.market) - _side_names(recent.market):
                fits.start_over()
        market = self.seen(recent)
        work = partial(predict, market, settings, fits.fitted(due), first, end)
        try:
            found, failure = await asyncio.to_thread(self._patiently, work), None
        except PluginError as error:
            found, failure = blank, str(error)
        found.values[:, [symbol in gone for symbol in self.symbols]] = np.nan
        young = not (found.fit_times[-1] or fits.error or failure) and fits.has_tried(due[-1])
        self.model_failure, self.first_forecast = failure, 0
        if young and self.strategy.needs_forecasts:
            self.first_forecast = _first_forecast(market, settings, recent.closed)
        return recent, found

    def _patiently(self, work: "partial[Forecasts]") -> Forecasts:
        if not (own := sorted(self.strategy.settings.model_code)):
            return work()
        who = f"the model of {self.strategy.name} ({', '.join(own)})"
        return self.caller.run(who, blamed(who)(work))


def _first_forecast(market: Market, settings: Settings, now: int) -> int:
    """When the best-known coin will have enough history, if trading goes on from `now`."""
    model = settings.model
    prices = market.prices(market.first, market.end, settings.data.stale_after)
    # A label needs a whole horizon with no outage. The first bars have no volatility to learn by.
    unbroken = rows_since(np.isnan(np.vstack([np.full_like(prices[:1], np.nan), prices])))
    lead = market.count(model.horizon) + 2
    labelled, waiting = (unbroken > lead).sum(axis=0), np.maximum(lead - unbroken[-1:], 0)
    lacking = max(model.min_history + int((waiting - labelled).min(initial=lead)) * market.bar, 1)
    return ceil(ceil(now + lacking, model.refit) + model.delay, market.bar)


def _side_names(market: Market) -> set[tuple[str, str | None]]:
    return {(series.name, series.symbol) for series in market.side_series}
