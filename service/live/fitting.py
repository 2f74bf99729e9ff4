"""The fitting process's side: a model's walk forward, kept for as long as the process lives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pennant.service.forecasts.cache import WeightsOnDisk
from pennant.service.forecasts.fingerprint import STRATEGY_CODE, check_code
from pennant.service.history import load_market
from pennant.service.store import Store
from pennant.strategy.data.market import Market
from pennant.strategy.data.universe import Members
from pennant.strategy.forecasting.models import used_series
from pennant.strategy.forecasting.walk_forward import WalkForward, forecast_settings, history_start
from pennant.strategy.results.leaks import LeakTest
from pennant.strategy.settings import Settings
from pennant.strategy.times import HOUR


@dataclass(frozen=True)
class Course:
    """What a walk forward learns from. With another, it begins afresh."""

    settings: Settings
    symbols: tuple[str, ...]
    members: Members | None
    edition: int = 0
    """Raised when the store has gained bars that are long past."""
    code: str = STRATEGY_CODE
    """The service's own, as it will work out the features that the models are given."""


@dataclass(frozen=True)
class Leak:
    cause: str | None
    """How a side series knows the future; None if none does."""


@dataclass
class _Walk:
    key: object
    walk: WalkForward
    market: Market
    loaded: int


_alive: dict[str, _Walk] = {}
"""By `forecast_settings`."""


def fit_from_store(store: Store, course: Course, times: range, tell: Callable[[Any], None]) -> None:
    """Tells each `Refit`, and a `Leak` whenever it has read the side series."""
    check_code(course.code)
    settings, end = course.settings, times[-1] + 1
    bar, oldest = settings.data.bar, history_start(settings, times[0] + settings.model.delay)
    model, key = forecast_settings(settings), (store.root, course, store.side_revision())
    if (last := _alive.pop(model, None)) and last.key == key and last.loaded <= times[0]:
        changed = last.loaded - max(HOUR, bar)  # A straggler may have been recorded since.
        fresh = load_market(store, course.symbols, bar, changed, end)
        walk, market = last.walk, last.market.within(oldest, end).followed_by(fresh)
        walk.extend(market, changed)
        del last  # Its bars would otherwise be held twice during the fit.
    else:
        del last
        market = load_market(store, course.symbols, bar, oldest, end)
        if not len(market := replace(market, members=course.members)):
            return
        walk = WalkForward(market, settings, WeightsOnDisk(store.root, settings))
        tell(_leak(market, settings))
    for refit in walk.fits(times):
        tell(refit)
    _alive[model] = _Walk(key, walk, market, end)


def _leak(market: Market, settings: Settings) -> Leak:
    (test := LeakTest()).add(market, used_series(market, settings))
    for use in test.report():
        if use.leak:
            return Leak(
                f"the side series {use.name} knows the future: {use.leak}. Import it again with "
                "--replace and the right --stamp, --delay and --timezone, or leave it out with "
                "model.side_series"
            )
    return Leak(None)
