"""Keeping a model fitted. It follows from the store alone, so only slow ones are saved."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from pennant.service.live.fitting import Course, Leak, fit_from_store
from pennant.service.publishing.health import paused_message
from pennant.service.publishing.metrics import Metrics
from pennant.service.store import Store
from pennant.service.workers.worker import Worker
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.walk_forward import Refit
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, HOUR, SECOND, ceil, floor, iso

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10
_HUNG_SECONDS = 900
HUNG_MODEL_REST_SECONDS = 6 * 3600
"""Before a user's model that has hung is tried again, as each try keeps a core for 15 minutes."""


def _is_occasional(settings: Settings) -> bool:
    """Whether a model is fitted so seldom, and so early, that its process need not be kept."""
    model, lead = settings.model, ceil(settings.model.delay, settings.data.bar)
    return model.refit >= DAY and lead >= HOUR and not settings.model_code


@dataclass
class _Schedule:
    next: int = 0
    allowed: int = 0
    needed: dict[str, int] = field(default_factory=dict)
    """The oldest fit that each strategy may still ask for."""
    more: asyncio.Event = field(default_factory=asyncio.Event)


class Fits:
    """One model's fits, in a process of its own. Strategies with the same forecasts share them."""

    def __init__(
        self,
        store: Store,
        store_through: Callable[[int], Awaitable[None]],
        metrics: Metrics,
        ahead: Sequence["Fits"] = (),
    ) -> None:
        """The models `ahead` are fitted first when they are due too, which saves memory."""
        self._store, self._store_through, self._metrics = store, store_through, metrics
        self._worker, self._schedule, self._ahead = Worker("fitting"), _Schedule(), ahead
        self.course: Course | None = None
        """It must be set before any fit is wanted."""
        self._refits: dict[int, Refit] = {}
        """By fit time. A refit at which no coin had enough history has none."""
        self.error: str | None = None
        self.leak: str | None = None
        self._outdated, self._news = False, asyncio.Event()

    def allow(self, time: int) -> None:
        """Fit at every refit up to `time`."""
        schedule = self._schedule
        schedule.allowed = max(schedule.allowed, time)
        if schedule.next <= time:
            schedule.more.set()

    def need_from(self, strategy: str, time: int) -> None:
        """It will ask for no fit before this one."""
        schedule = self._schedule
        schedule.needed[strategy] = time
        oldest = min(schedule.needed.values())
        schedule.next = max(schedule.next, oldest)
        self._refits = {time: refit for time, refit in self._refits.items() if time >= oldest}
        self.allow(time)

    def read_again(self) -> None:
        """The store's past has changed."""
        if self.course:
            self.course = replace(self.course, edition=self.course.edition + 1)

    def start_over(self) -> None:
        """The fits that there are read a side series that is gone."""
        self._refits, self._outdated = {}, True
        self._schedule.next = min(self._schedule.needed.values())
        self._schedule.more.set()

    def has_tried(self, time: int) -> bool:
        return time < self._schedule.next

    def fitted(self, times: range) -> list[Refit]:
        return [self._refits[time] for time in times if time in self._refits]

    async def wait_for(self, time: int) -> None:
        """Until that refit has been tried, or fits are failing."""
        while not self.has_tried(time) and not self.error:
            self._news.clear()
            await self._news.wait()

    async def run(self) -> None:
        try:
            while True:
                await self._fit_what_is_due()
        finally:
            self._worker.stop()

    @property
    def _is_due(self) -> bool:
        return bool(self.course) and 0 < self._schedule.next <= self._schedule.allowed

    async def _fit_what_is_due(self) -> None:
        schedule = self._schedule
        while not self._is_due:
            if self.course and _is_occasional(self.course.settings):
                self._worker.stop()
            schedule.more.clear()
            await schedule.more.wait()
        assert self.course
        last = min(schedule.allowed, floor(schedule.next, DAY) + DAY - 1)
        times = range(schedule.next, last + 1, self.course.settings.model.refit)
        settings, rest = self.course.settings, _RETRY_SECONDS
        try:
            await self._fit(self.course, times)
            self.error = None
        except (PennantError, TimeoutError) as error:
            self.error = f"the fit for {iso(times[0])} failed: {str(error) or 'it hung'}"
            log.error("%s", paused_message(settings.perpetual, self.error))
            if settings.model_code and isinstance(error, TimeoutError):
                rest = HUNG_MODEL_REST_SECONDS
        self._news.set()
        if self.error:
            await asyncio.sleep(rest)

    async def _give_way(self, seconds: float) -> None:
        """Wait for the fits ahead that are due, but not so long that one which hangs matters."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for other in self._ahead:
                    if other._is_due:
                        await other.wait_for(other._schedule.allowed)

    async def _fit(self, course: Course, times: range) -> None:
        self._outdated = False  # Before any wait: after `start_over`, earlier times come first.
        await self._store_through(times[-1])
        await self._give_way(course.settings.model.delay / SECOND / 4)
        began, schedule = time.monotonic(), self._schedule

        def take(news: Refit | Leak) -> None:
            nonlocal began
            if isinstance(news, Leak):
                self.leak = news.cause
                return
            self._metrics.fit_seconds.observe(seconds := time.monotonic() - began)
            began = time.monotonic()
            patience.reschedule(asyncio.get_running_loop().time() + _HUNG_SECONDS)
            log.info("Fitted %s in %.1fs", news.fit.id, seconds)
            if not self._outdated:
                self._refits[news.fit.time] = news
                schedule.next = max(schedule.next, news.fit.time + times.step)
                self._news.set()

        async with asyncio.timeout(_HUNG_SECONDS) as patience:
            await self._worker.run(partial(fit_from_store, self._store, course, times), take)
        if not self._outdated:
            schedule.next = max(schedule.next, times[-1] + times.step)
