"""Keeping the models fitted. They follow from the store alone, so none is ever saved."""

import asyncio
import logging
import time
from collections.abc import Sequence
from functools import partial

from pennant.service.history import load_market
from pennant.service.live.metrics import Metrics
from pennant.service.live.source import Source
from pennant.service.store import Store
from pennant.service.workers.worker import Tell, Worker
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.walk_forward import Model, fit_models, history_start
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, floor, iso

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10
_HUNG_SECONDS = 900


def fit_from_store(
    store: Store, symbols: Sequence[str], settings: Settings, times: range, tell: Tell
) -> None:
    oldest = history_start(settings, times[0] + settings.model.delay)
    market = load_market(store, symbols, settings.data.bar, oldest, times[-1] + 1)
    if len(market):
        for model in fit_models(market, settings, times):
            tell(model)


class Fits:
    def __init__(
        self,
        worker: Worker,
        source: Source,
        store: Store,
        symbols: Sequence[str],
        settings: Settings,
        metrics: Metrics,
    ) -> None:
        self._worker, self._source, self._metrics = worker, source, metrics
        self._job = partial(fit_from_store, store, symbols, settings)
        self._refit = settings.model.refit
        self.models: dict[int, Model] = {}
        """By fit time. A refit at which no coin had enough history has none."""
        self.error: str | None = None
        self._next = self._allowed = 0
        self._outdated = False
        self._more, self._news = asyncio.Event(), asyncio.Event()

    def allow(self, time: int) -> None:
        """Fit at every refit up to `time`."""
        self._allowed = time
        if self._next <= time:
            self._more.set()

    def skip_to(self, oldest: int) -> None:
        """No fit before this one is needed any more."""
        self._next = max(self._next, oldest)
        self.models = {time: model for time, model in self.models.items() if time >= oldest}

    def start_over(self, oldest: int) -> None:
        self.models, self._next, self._outdated = {}, oldest, True
        self._more.set()

    def has_tried(self, time: int) -> bool:
        return time < self._next

    async def wait_for(self, times: range) -> list[Model]:
        """The models of these refits. While fits are failing, only those that there are."""
        self.skip_to(times[0])
        while not self.has_tried(times[-1]) and not self.error:
            self._news.clear()
            await self._news.wait()
        return [self.models[time] for time in times if time in self.models]

    async def run(self) -> None:
        while True:
            while not 0 < self._next <= self._allowed:
                self._more.clear()
                await self._more.wait()
            # A day's refits share their features and their base model.
            last = min(self._allowed, floor(self._next, DAY) + DAY - 1)
            times = range(self._next, last + 1, self._refit)
            try:
                await self._fit(times)
                self.error = None
            except (PennantError, TimeoutError) as error:
                self.error = f"the fit for {iso(times[0])} failed: {str(error) or 'it hung'}"
                if self._source.end is not None:
                    raise PennantError(self.error) from None
                log.error("Buys are paused because %s", self.error)
            self._news.set()
            if self.error:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _fit(self, times: range) -> None:
        await self._source.store_through(times[-1])
        began, self._outdated = time.monotonic(), False

        def take(model: Model) -> None:
            nonlocal began
            seconds, began = time.monotonic() - began, time.monotonic()
            self._metrics.fit_seconds.observe(seconds)
            patience.reschedule(asyncio.get_running_loop().time() + _HUNG_SECONDS)
            level = logging.INFO if self._source.end is None else logging.DEBUG
            log.log(level, "Fitted %s in %.1fs", model.fit.id, seconds)
            if not self._outdated:
                self.models[model.fit.time] = model
                self._next = max(self._next, model.fit.time + self._refit)
                self._news.set()

        async with asyncio.timeout(_HUNG_SECONDS) as patience:
            await self._worker.run(partial(self._job, times), take)
        if not self._outdated:
            self._next = max(self._next, times[-1] + self._refit)
