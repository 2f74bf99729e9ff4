"""What the API reads. The loop replaces it whole, so a reader needs no lock and never waits."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from prometheus_client import generate_latest
from pydantic import ValidationError

from pennant.service.live.journal import JournalReader
from pennant.service.live.metrics import Metrics
from pennant.service.schemas import Action, Chart, Event, Health, Performance, Signals
from pennant.strategy.arrays import Floats
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.market import Market
from pennant.strategy.times import to_datetime

_LAPSED: dict[Action, Action] = {"buy": "hold", "sell": "wait"}
_SILENT_SECONDS = {"live": 15, "replay": 60, "simulated": 60}
_SILENT = "The loop has stopped answering, so no exit can be issued; if this lasts, restart it"


@dataclass(frozen=True)
class Snapshot:
    signals: Signals
    cause: str | None
    """Why the service is not healthy, if it is not."""
    market: Market
    forecasts: Forecasts | None


class Board:
    """The `Publisher`."""

    def __init__(self, journal: JournalReader) -> None:
        self.measures = Metrics()
        self.warnings: dict[str, str] = {}
        """By whoever raised them, who also takes them back."""
        self._journal = journal
        # Events never change, and every stream and webhook asks for a new one at the same moment.
        self._events = lru_cache(maxsize=2)(journal.events)
        self._waiting: set[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = set()
        self._announced = 0

    def post(self, snapshot: Snapshot) -> None:
        self._posted = snapshot, time.monotonic(), time.time()
        if snapshot.signals.last_event_id > self._announced:
            self._announced = snapshot.signals.last_event_id
            for loop, news in self._waiting.copy():
                loop.call_soon_threadsafe(news.set)

    def signals(self) -> Signals:
        return self._current().signals

    def events(self, after: int, limit: int) -> list[Event]:
        # No further than /signals has got, so that the two never disagree.
        limit = min(limit, self.signals().last_event_id - after)
        with self._parsing():
            return self._events(after, limit) if limit > 0 else []

    async def wait_for_event(self, after: int) -> None:
        waiter = asyncio.get_running_loop(), asyncio.Event()
        self._waiting.add(waiter)
        try:
            while self.signals().last_event_id <= after:
                await waiter[1].wait()
                waiter[1].clear()
        finally:
            self._waiting.discard(waiter)

    def health(self) -> Health:
        snapshot = self._current()
        status, cause = snapshot.signals.status, snapshot.cause
        return Health(healthy=not cause, status=status, market=snapshot.signals.market, cause=cause)

    def chart(self, symbol: str, bars: int) -> Chart | None:
        snapshot = self._current()
        market, forecasts = snapshot.market, snapshot.forecasts
        if symbol not in market.symbols:
            return None
        coin = market.symbols.index(symbol)
        rows = np.flatnonzero(market["close"][:, coin] > 0)[-bars:]
        closes = market.times[rows]
        ahead = np.full((len(rows), 2), np.nan)
        if forecasts:
            _, here, there = np.intersect1d(closes, forecasts.times, return_indices=True)
            ahead[here] = forecasts.values[there, coin]
        return Chart(
            market=snapshot.signals.market,
            symbol=symbol,
            times=[to_datetime(close - market.bar) for close in closes],
            volume=_or_none(market["volume"][rows, coin]),
            max_up=_or_none(ahead[:, 0]),
            max_drop=_or_none(ahead[:, 1]),
            **{n: market[n][rows, coin].tolist() for n in ("open", "high", "low", "close")},
        )

    def performance(self) -> Performance:
        with self._parsing():
            return self._journal.performance(self.signals().market)

    def metrics(self) -> bytes:
        signals, measures = self.signals(), self.measures
        lag, model = signals.feed_lag_seconds, signals.model
        measures.healthy.labels(signals.market).set(self.health().healthy)
        measures.holding.set(bool(signals.target_weights))
        measures.last_event_id.set(signals.last_event_id)
        measures.feed_lag.set(math.nan if lag is None else lag)
        age = (signals.as_of - model.fitted_at).total_seconds() if model else math.nan
        measures.model_age.set(age)
        return generate_latest(measures.registry)

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except ValidationError:
            raise PennantError(
                f"the journal {self._journal.path} has a damaged row; restore it from a backup"
            ) from None

    def _current(self) -> Snapshot:
        """The last snapshot, less what has run out since: the loop may not be there to say so."""
        snapshot, steady, wall = self._posted
        signals = snapshot.signals
        age = max(time.monotonic() - steady, time.time() - wall)  # Only one counts a suspend.
        silent = age > _SILENT_SECONDS[signals.market]
        left = (signals.valid_until - signals.as_of).total_seconds()
        if silent or (signals.market == "live" and signals.action in _LAPSED and age >= left):
            bare = signals.bare
            changes = {
                "action": _LAPSED.get(signals.action, signals.action),
                "bare": bare.model_copy(update={"action": _LAPSED.get(bare.action, bare.action)}),
                "message": "Hold." if signals.target_weights else "Wait for the next bar.",
            }
            if silent:
                changes |= {"status": "stale", "message": f"{_SILENT}."}
            cause = _SILENT if silent else snapshot.cause
            return replace(snapshot, signals=signals.model_copy(update=changes), cause=cause)
        return snapshot


def _or_none(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
