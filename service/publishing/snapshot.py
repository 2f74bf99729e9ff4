"""The API's view of the loop. Each snapshot is replaced whole, so a reader needs no lock."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

import numpy as np
from prometheus_client import generate_latest
from pydantic import ValidationError

from pennant.service.journal.journal import JournalReader
from pennant.service.publishing import replies
from pennant.service.publishing.health import Finding
from pennant.service.publishing.metrics import Metrics
from pennant.service.publishing.position_view import trade_view
from pennant.service.publishing.replies import Snapshot
from pennant.service.schemas import (
    Chart,
    Event,
    Health,
    LatestForecasts,
    Performance,
    Portfolio,
    Signals,
    mode_of,
)
from pennant.strategy.arrays import Floats
from pennant.strategy.errors import PennantError
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.times import SECOND, to_datetime

_SILENT_SECONDS = {"live": 15, "replay": 60, "simulated": 60}
_SILENT = Finding(
    "stale", "The loop has stopped answering, so no exit can be issued; if this lasts, restart it"
)


class SnapshotReader:
    """Answers the API from the latest snapshot. It is the `SignalSource`."""

    def __init__(self, journal: JournalReader) -> None:
        self.measures = Metrics()
        self.warnings: dict[str, str] = {}
        """The standing warnings, by the part that raised each and will take it back."""
        self._journal = journal
        # Events never change, and every stream and webhook asks for a new one at the same moment.
        self._events = lru_cache(maxsize=4)(journal.events)
        self._waiting: set[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = set()
        self._announced = 0
        self.default_since = 0

    def post(self, snapshot: Snapshot) -> None:
        self._posted = snapshot, time.monotonic(), time.time()
        if (count := sum(a.last_event_id for a in snapshot.accounts.values())) != self._announced:
            self._announced = count
            for loop, news in self._waiting.copy():
                loop.call_soon_threadsafe(news.set)

    @property
    def warming_up(self) -> bool:
        return any(one.health.busy for one in self._posted[0].accounts.values())

    def names(self) -> list[str]:
        return list(self._posted[0].accounts)

    def last_event_id(self, strategy: str) -> int:
        """Return its newest event's id, or zero if an edit has switched the strategy off."""
        account = self._posted[0].accounts.get(strategy)
        return account.last_event_id if account else 0

    def signals(self, strategy: str) -> Signals:
        snapshot = self._current()
        if strategy not in snapshot.built:
            snapshot.built[strategy] = replies.signals(snapshot, strategy)
        return snapshot.built[strategy]

    def events(self, after: int, limit: int, strategy: str) -> list[Event]:
        # No further than /signals has got, so that the two never disagree.
        limit = min(limit, self.last_event_id(strategy) - after)
        with self._parsing():
            return self._events(after, limit, strategy) if limit > 0 else []

    async def wait_for_event(self, after: int, strategy: str) -> None:
        waiter = asyncio.get_running_loop(), asyncio.Event()
        self._waiting.add(waiter)
        try:
            while self.last_event_id(strategy) <= after:
                await waiter[1].wait()
                waiter[1].clear()
        finally:
            self._waiting.discard(waiter)

    def portfolio(self) -> Portfolio:
        return self._current().portfolio

    def forecasts(self) -> LatestForecasts:
        return replies.forecasts(self._posted[0])

    def health(self) -> Health:
        snapshot = self._current()
        status, cause = snapshot.health.status, snapshot.health.cause
        return Health(healthy=not cause, status=status, market=snapshot.market, cause=cause)

    def chart(self, symbol: str, bars: int, strategy: str) -> Chart | None:
        snapshot = self._posted[0]
        funded = [snapshot.summaries[name] for name in snapshot.group.capital]
        having = [one for one in funded if symbol in one.market.symbols]
        finest = min(having, key=lambda one: one.market.bar, default=None)
        if not (close_summary := snapshot.summaries.get(strategy, finest)):
            return None
        market, forecasts = close_summary.market, close_summary.forecasts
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
            market=snapshot.market,
            symbol=symbol,
            times=[to_datetime(close - market.bar) for close in closes],
            volume=_or_none(market["volume"][rows, coin]),
            max_up=_or_none(ahead[:, 0]),
            max_drop=_or_none(ahead[:, 1]),
            **{n: market[n][rows, coin].tolist() for n in ("open", "high", "low", "close")},
        )

    def performance(self, strategy: str) -> Performance:
        snapshot = self._posted[0]
        with self._parsing():
            kept = self._journal.performance(snapshot.market, strategy)
        trades = {one.position_id: one for one in kept.trades}
        for one in map(trade_view, snapshot.accounts[strategy].closing):
            if not (one.position_id in trades and trades[one.position_id].real):
                trades[one.position_id] = one
        return kept.model_copy(update={"trades": [trades[key] for key in sorted(trades)]})

    def metrics(self) -> bytes:
        snapshot, measures = self._current(), self.measures
        accounts = [snapshot.accounts[name] for name in snapshot.watched]
        lags = [one.health.lag / SECOND for one in accounts if one.health.lag is not None]
        models = filter(None, (snapshot.summaries[name].model for name in snapshot.watched))
        ages = [(to_datetime(snapshot.as_of) - one.fitted_at).total_seconds() for one in models]
        measures.healthy.labels(snapshot.market).set(not snapshot.health.cause)
        measures.holding.set(any(a.positions for a in (*accounts, snapshot.accounts[PORTFOLIO])))
        measures.last_event_id.set(self.last_event_id(snapshot.config.default_strategy))
        measures.feed_lag.set(max(lags, default=math.nan))
        measures.model_age.set(max(ages, default=math.nan))
        for gauge in (measures.strategy_ok, measures.equity, measures.drawdown):
            gauge.clear()  # An edit may have switched a strategy off.
        for name, account in snapshot.accounts.items():
            measures.strategy_ok.labels(name).set(account.health.status == "ok")
            if account.live:
                measures.equity.labels(name).set(1 + account.live.net_return)
                measures.drawdown.labels(name).set(account.live.drawdown)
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
        """Return the last snapshot as it stands now: the loop may not be there to say so."""
        snapshot, steady, wall = self._posted
        age = max(time.monotonic() - steady, time.time() - wall)  # Only one counts a suspend.
        mode = mode_of(snapshot.market)
        now = snapshot.as_of + (int(age * SECOND) if mode == "live" else 0)
        if age > _SILENT_SECONDS[mode]:
            accounts = {
                name: replace(one, health=one.health.under(_SILENT), bids={})
                for name, one in snapshot.accounts.items()
            }
            return replace(
                snapshot, now=now, accounts=accounts, health=snapshot.health.under(_SILENT)
            )
        return replace(snapshot, now=now) if now >= snapshot.expires else snapshot


def _or_none(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
