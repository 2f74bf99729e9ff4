"""Funding payments as they fall due, by the times that the exchange announces."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count

from pennant.service.concurrency import run_all
from pennant.service.feeds.clock import Clock
from pennant.service.feeds.funding import LATEST_ARRIVAL, payments_between
from pennant.service.feeds.protocol import Feed
from pennant.service.store import Store
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.data.funding import LONGEST_INTERVAL, payment_times
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE, SECOND, iso

log = logging.getLogger(__name__)

_NEVER = 2**62
_REACH = 2 * LONGEST_INTERVAL + LATEST_ARRIVAL
"""Each request goes back this far at least, for a payment that came late or unannounced."""


class Funding:
    """Fetches each payment into the store once it is due, and knows which are still to come."""

    def __init__(
        self,
        feed: Feed,
        store: Store,
        symbols: Sequence[str],
        clock: Clock,
        delistings: Callable[[], Mapping[str, int]],
    ) -> None:
        self._feed, self._store, self._clock, self._delistings = feed, store, clock, delistings
        self._due = dict.fromkeys(symbols, 0)
        """By contract, its first payment that is not stored. Zero if that is not known."""
        self._announced: dict[str, int] = {}
        self._asked = dict.fromkeys(symbols, clock.now())
        self._read_at = 0
        self.problems: dict[str, str] = {}
        """By contract, why its latest payment is not stored."""

    def awaited(self, symbols: Iterable[str], close: int) -> list[str]:
        """Those with a payment due by this close that is not in the store yet."""
        return [symbol for symbol in symbols if self._due.get(symbol, _NEVER) <= close]

    async def run(self, pause: int) -> None:
        for turn in count():
            if abs(self._clock.now() - self._read_at) >= MINUTE:
                await self._read_schedule()
            if late := self.awaited(self._due, self._clock.now()):
                # The exchange allows few requests, so one contract shows when the rates are out.
                await self._fetch(first := late.pop(turn % len(late)))
                if not self.awaited([first], self._clock.now()):
                    await run_all(map(self._fetch, late))
                    continue
            await asyncio.sleep(pause / SECOND)

    async def _read_schedule(self) -> None:
        self._read_at = self._clock.now()
        try:
            self._announced = dict(await self._feed.next_payments())
        except PennantError as error:
            log.warning("The times of the next funding payments cannot be read: %s", error)
            return
        now = self._clock.now()
        for symbol, due in self._due.items():
            if (announced := self._announced.get(symbol, 0)) > now and due > now + MINUTE:
                # If its interval has been cut, a payment may have been made unannounced.
                self._due[symbol] = announced if announced >= due else 0

    async def _fetch(self, symbol: str) -> None:
        # A delisted contract goes on reporting a rate, which nobody pays.
        now, end = self._clock.now(), self._delistings().get(symbol, _NEVER)
        span = min(self._asked[symbol], end) - _REACH, min(now, end)
        try:
            rows = await payments_between(self._feed, symbol, *span)
            await asyncio.to_thread(self._write, symbol, rows)
        except PennantError as error:
            self._note(symbol, f"{symbol}'s funding payments cannot be had: {error}")
            return
        paid = sorted({0, *payment_times(nanoseconds(rows["time"])).tolist()})
        due, announced, last = self._due[symbol], self._announced.get(symbol, 0), paid[-1]
        since = max(last, now - LATEST_ARRIVAL)
        # Just after a payment the exchange announces the next, but may not have recorded this one.
        guess = 2 * last - paid[-2] if len(paid) > 2 else 0
        coming = due, announced, guess if guess <= now or announced <= since else 0
        self._due[symbol] = min((time for time in coming if since < time < end), default=_NEVER)
        self._asked[symbol] = now
        if last < due <= since and due < end:
            self._note(symbol, f"{symbol}'s funding payment of {iso(due)} has not been published")
        else:
            self.problems.pop(symbol, None)

    def _write(self, symbol: str, rows: pd.DataFrame) -> None:
        with self._store.change(self._feed.source) as change:
            change.add_funding(symbol, rows)

    def _note(self, symbol: str, problem: str) -> None:
        if symbol not in self.problems:
            log.warning("%s", problem)
        self.problems[symbol] = problem
