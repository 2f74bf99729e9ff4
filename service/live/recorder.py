"""Live ticks into the store, from where fits and later backtests read them."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from pennant.service.live.delivery import Delivery
from pennant.service.live.disk import disk_check
from pennant.service.live.ledger import Ledger
from pennant.service.live.ticks import Ticks, join, to_frame
from pennant.service.store import Store
from pennant.service.store.coverage import Span, joined, without
from pennant.service.workers.worker import Tell, Worker
from pennant.strategy.errors import PennantError

log = logging.getLogger(__name__)

_EVERY_SECONDS = 30
_LAST_WRITE_SECONDS = 10
_HUNG_SECONDS = 120
_MOST_WAITING = 5_000_000
"""Ticks of 48 bytes."""
_PER_DELIVERY = 3
"""An array of its own costs a delivery as much memory as this many ticks."""
_OVERFLOWED = "too many were waiting for the store; they will be asked of the exchange again"


class Recorder:
    """A tick that was not yet written at a crash is asked of the exchange again at start-up."""

    def __init__(self, store: Store, source: str, symbols: Sequence[str], ledger: Ledger) -> None:
        self._write = partial(write_ticks, store, source, symbols)
        self._store, self._ledger = store, ledger
        self._worker = Worker("recording")
        self._waiting: list[Ticks] = []
        self._count, self._until = 0, ledger.recorded
        self._gaps: dict[str, list[Span]] = {}
        """By coin, the spans that may lack trades, of which the store has yet to be told."""
        self.turn = asyncio.Lock()
        self.error: str | None = None
        self.overflowed = False
        """Ticks had to be dropped, so it records no more."""

    @property
    def recorded(self) -> int:
        return self._ledger.recorded

    def add(self, delivery: Delivery) -> None:
        if self._count + _PER_DELIVERY * len(self._waiting) > _MOST_WAITING:
            self._waiting, self._count, self.overflowed = [], 0, True
            self._report(_OVERFLOWED)
        if self.overflowed:
            return
        if len(delivery.ticks):
            self._waiting.append(delivery.ticks)
            self._count += len(delivery.ticks)
        before, self._until = self._until, max(self._until, delivery.until)
        if batch := delivery.batch:
            unseen = dict.fromkeys(batch.stalled, (before, self._until))
            for symbol, span in (*batch.lost.items(), *unseen.items()):
                self._gaps = self._gaps | {symbol: joined([*self._gaps.get(symbol, ()), span])}

    async def run(self) -> None:
        with suppress(PennantError):  # Started now, the process is ready for an early stop.
            await self._worker.run(_start)
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            with suppress(PennantError):  # It has been reported, and the ticks still wait.
                await self.flush()

    async def flush(self) -> None:
        async with self.turn:
            try:
                await self._flush()
            except (PennantError, OSError) as error:
                cause = str(error) or "a write to the store hung; it is being tried again"
                self._report(cause)
                raise PennantError(cause) from None
            if not self.overflowed:
                self.error = None

    async def close(self) -> None:
        with suppress(PennantError, TimeoutError):
            async with asyncio.timeout(_LAST_WRITE_SECONDS):
                await self.flush()
        self._worker.stop()

    def _report(self, cause: str) -> None:
        if not self.error:
            log.error("Ticks are not being recorded: %s", cause)
        self.error = f"Ticks are not being recorded: {cause}"

    async def _flush(self) -> None:
        if not disk_check(self._store.root).passed:
            raise PennantError(f"the disk is nearly full; free some space under {self._store.root}")
        if self.overflowed:
            raise PennantError(_OVERFLOWED)
        parts, until, gaps = self._waiting[:], self._until, self._gaps
        if until == self._ledger.recorded and not (parts or gaps):
            return
        covers = self._ledger.recorded, until
        ticks = await asyncio.to_thread(join, parts)
        async with asyncio.timeout(_HUNG_SECONDS):
            await self._worker.run(partial(self._write, ticks, covers, gaps))
        del self._waiting[: len(parts)]
        self._count -= len(ticks)
        self._gaps = {
            symbol: left
            for symbol, spans in self._gaps.items()
            if (left := without(spans, gaps.get(symbol, [])))
        }
        self._ledger.recorded = until


def _start(_: Tell) -> None:
    """Unpickling this loads all that a write needs."""


def write_ticks(
    store: Store,
    source: str,
    symbols: Sequence[str],
    ticks: Ticks,
    covers: Span,
    gaps: Mapping[str, list[Span]],
    _: Tell,
) -> None:
    frames = {s: to_frame(ticks[ticks["coin"] == coin]) for coin, s in enumerate(symbols)}
    store.record_ticks(frames, source, covers, gaps)
