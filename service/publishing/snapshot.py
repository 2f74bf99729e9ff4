"""What the API reads. The loop replaces it whole, so a reader needs no lock and never waits."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache

import numpy as np
from prometheus_client import generate_latest
from pydantic import ValidationError

from pennant.service.journal.journal import JournalReader
from pennant.service.publishing.close_summary import CloseSummary
from pennant.service.publishing.metrics import Metrics
from pennant.service.publishing.replies import total_weights
from pennant.service.schemas import (
    Action,
    BacktestRecord,
    Chart,
    Event,
    Health,
    LatestForecasts,
    LiveRecord,
    Performance,
    Portfolio,
    Signals,
    StrategyView,
)
from pennant.strategy.arrays import Floats
from pennant.strategy.errors import PennantError
from pennant.strategy.settings import PORTFOLIO, THRESHOLD
from pennant.strategy.times import to_datetime

_LAPSED: dict[Action, Action] = {"buy": "hold", "sell": "wait"}
_SILENT_SECONDS = {"live": 15, "replay": 60, "simulated": 60}
_SILENT = "The loop has stopped answering, so no exit can be issued; if this lasts, restart it"


@dataclass(frozen=True)
class Snapshot:
    signals: dict[str, Signals]
    """Each strategy's, and the portfolio's."""
    health: Health
    summaries: dict[str, CloseSummary]
    strategies: list[StrategyView]
    live: LiveRecord | None
    """The portfolio's, as the next is."""
    backtest: BacktestRecord | None
    warming_up: bool


class SnapshotReader:
    """The `SignalSource`."""

    def __init__(self, journal: JournalReader) -> None:
        self.measures = Metrics()
        self.warnings: dict[str, str] = {}
        """By whoever raised them, who also takes them back."""
        self._journal = journal
        # Events never change, and every stream and webhook asks for a new one at the same moment.
        self._events = lru_cache(maxsize=8)(journal.events)
        self._waiting: set[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = set()
        self._announced = 0
        self.default_since = 0

    def post(self, snapshot: Snapshot) -> None:
        self._posted = snapshot, time.monotonic(), time.time()
        if (count := sum(s.last_event_id for s in snapshot.signals.values())) != self._announced:
            self._announced = count
            for loop, news in self._waiting.copy():
                loop.call_soon_threadsafe(news.set)

    @property
    def warming_up(self) -> bool:
        return self._posted[0].warming_up

    def names(self) -> list[str]:
        return list(self._posted[0].signals)

    def last_event_id(self, strategy: str) -> int:
        """Zero for one that is not running, as it may not be after an edit."""
        signals = self._posted[0].signals.get(strategy)
        return signals.last_event_id if signals else 0

    def signals(self, strategy: str) -> Signals:
        snapshot, age = self._aged()
        return _lapsed(snapshot.signals[strategy], age)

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
        snapshot, age = self._aged()
        signals, strategies = _lapsed(snapshot.signals[PORTFOLIO], age), snapshot.strategies
        if age > _SILENT_SECONDS[signals.market]:
            silent = {"status": "stale", "needs": _SILENT}
            strategies = [one.model_copy(update=silent) for one in strategies]
        shared = {name: value for name, value in signals if name in Portfolio.model_fields}
        held = total_weights(signals.positions)
        shared |= {"target_weights": held, "cash": max(0.0, 1 - sum(held.values()))}
        return Portfolio(
            **shared, strategies=strategies, live=snapshot.live, backtest=snapshot.backtest
        )

    def forecasts(self) -> LatestForecasts:
        snapshot = self._posted[0]
        signals = snapshot.signals[PORTFOLIO]
        found = [
            one for close_summary in snapshot.summaries.values() for one in close_summary.horizons
        ]
        found.sort(key=lambda one: (one.symbol, one.end - one.start))
        return LatestForecasts(as_of=signals.as_of, market=signals.market, forecasts=found)

    def health(self) -> Health:
        snapshot, age = self._aged()
        if age > _SILENT_SECONDS[market := snapshot.health.market]:
            return Health(healthy=False, status="stale", market=market, cause=_SILENT)
        return snapshot.health

    def chart(self, symbol: str, bars: int, strategy: str) -> Chart | None:
        snapshot = self._posted[0]
        funded = [snapshot.summaries[one.name] for one in snapshot.strategies if one.capital]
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
            market=snapshot.health.market,
            symbol=symbol,
            times=[to_datetime(close - market.bar) for close in closes],
            volume=_or_none(market["volume"][rows, coin]),
            max_up=_or_none(ahead[:, 0]),
            max_drop=_or_none(ahead[:, 1]),
            **{n: market[n][rows, coin].tolist() for n in ("open", "high", "low", "close")},
        )

    def performance(self, strategy: str) -> Performance:
        with self._parsing():
            return self._journal.performance(self.health().market, strategy)

    def metrics(self) -> bytes:
        every, measures = self._posted[0].signals, self.measures
        signals = every.get(THRESHOLD, every[PORTFOLIO])
        lag, model = signals.feed_lag_seconds, signals.model
        measures.healthy.labels(signals.market).set(self.health().healthy)
        measures.holding.set(bool(signals.positions))
        measures.last_event_id.set(signals.last_event_id)
        for name, own in every.items():
            measures.strategy_ok.labels(name).set(own.status == "ok")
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

    def _aged(self) -> tuple[Snapshot, float]:
        """The last snapshot, and its age in seconds. Only one of the clocks counts a suspend."""
        snapshot, steady, wall = self._posted
        return snapshot, max(time.monotonic() - steady, time.time() - wall)


def _lapsed(signals: Signals, age: float) -> Signals:
    """Less what has run out since: the loop may not be there to say so."""
    silent = age > _SILENT_SECONDS[signals.market]
    now = signals.as_of + timedelta(seconds=age if signals.market == "live" else 0)
    changes: dict[str, object] = {}
    if silent or (signals.action in _LAPSED and now >= signals.valid_until):
        bare, held = signals.bare, signals.target_weights
        changes = {
            "action": "hold" if held else "wait",
            "bare": bare.model_copy(update={"action": _LAPSED.get(bare.action, bare.action)}),
            "message": "Hold." if held or signals.positions else "Wait for the next bar.",
            "to_trade": [],
        }
    if silent:
        changes |= {"status": "stale", "message": f"{_SILENT}.", "orders": []}
    elif any(order.valid_until <= now for order in signals.orders):
        changes["orders"] = [order for order in signals.orders if order.valid_until > now]
    return signals.model_copy(update=changes) if changes else signals


def _or_none(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
