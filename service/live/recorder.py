"""Live ticks into the store, from where fits and later backtests read them."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from pennant.service.journal.disk import disk_check
from pennant.service.live.recording import get_ready, write_ticks
from pennant.service.live.ticks import Delivery, Ticks, join
from pennant.service.state.live_state import LiveState
from pennant.service.store import Store
from pennant.service.store.coverage import Span, joined, without
from pennant.service.store.parts import LATEST
from pennant.service.workers.worker import Worker
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE

log = logging.getLogger(__name__)

_EVERY_SECONDS = 30
_LAST_WRITE_SECONDS = 10
_HUNG_SECONDS = 120
_LONGEST_UNNOTICED = 10 * MINUTE
_MOST_WAITING = 5_000_000
"""Ticks of 48 bytes."""
_PER_DELIVERY = 3
"""An array of its own costs a delivery as much memory as this many ticks."""
_OVERFLOWED = "too many were waiting for the store; they will be asked of the exchange again"


class Recorder:
    """A tick that was not yet written at a crash is asked of the exchange again at start-up."""

    def __init__(
        self,
        store: Store,
        source: str,
        symbols: Sequence[str],
        state: LiveState,
        consecutive: bool = False,
    ) -> None:
        """`consecutive` says that each coin's trade ids rise by one."""
        self._since = state.recorded
        self._unjoined = dict(enumerate(symbols)) if consecutive else {}
        """The coins whose first trade has yet to be compared with the last process's last."""
        self._write = partial(write_ticks, store, source, symbols)
        self._store, self._state = store, state
        self._worker = Worker("recording")
        self._waiting: list[Ticks] = []
        self._count, self._until = 0, state.recorded
        self._gaps: dict[str, list[Span]] = {}
        """By coin, the spans that may lack trades, of which the store has yet to be told."""
        self.turn = asyncio.Lock()
        self.error: str | None = None
        self.overflowed = False
        """Ticks had to be dropped, so it records no more."""

    @property
    def recorded(self) -> int:
        return self._state.recorded

    def add(self, delivery: Delivery) -> None:
        if self._count + _PER_DELIVERY * len(self._waiting) > _MOST_WAITING:
            self._waiting, self._count, self.overflowed = [], 0, True
            self._report(_OVERFLOWED)
        if self.overflowed:
            return
        if len(delivery.ticks):
            self._waiting.append(delivery.ticks)
            self._count += len(delivery.ticks)
        batch = delivery.batch
        before, self._until = self._until, max(self._until, batch.until)
        unseen = dict.fromkeys([*batch.stalled, *batch.dropped], (before, self._until))
        for symbol, span in (*batch.lost.items(), *unseen.items()):
            self._note_gap(symbol, span)

    async def run(self) -> None:
        with suppress(PennantError):  # Started now, the process is ready for an early stop.
            await self._worker.run(get_ready)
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

    def _note_gap(self, symbol: str, span: Span) -> None:
        self._gaps = self._gaps | {symbol: joined([*self._gaps.get(symbol, ()), span])}

    async def _check_joins(self, ticks: Ticks) -> None:
        """The stream may have been dropping a coin, unnoticed, when the last process ended."""
        for coin, symbol in list(self._unjoined.items()):
            if len(ids := ticks["id"][ticks["coin"] == coin]):
                span = self._since - _LONGEST_UNNOTICED, self._since
                before = await asyncio.to_thread(self._store.ticks, symbol, *span)
                if len(before) and before["id"].iat[-1] + 1 < ids.min():
                    self._note_gap(symbol, (int(nanoseconds(before["time"])[-1]) + 1, self._since))
                del self._unjoined[coin]

    def _report(self, cause: str) -> None:
        if not self.error:
            log.error("Ticks are not being recorded: %s", cause)
        self.error = f"Ticks are not being recorded: {cause}"

    async def _flush(self) -> None:
        if not disk_check(self._store.root).passed:
            raise PennantError(f"the disk is nearly full; free some space under {self._store.root}")
        if self.overflowed:
            raise PennantError(_OVERFLOWED)
        parts, until = self._waiting[:], self._until
        if until == self._state.recorded and not (parts or self._gaps):
            return
        ticks = await asyncio.to_thread(join, parts)
        await self._check_joins(ticks)
        covers, gaps = (self._state.recorded, until), self._gaps
        async with asyncio.timeout(_HUNG_SECONDS):
            await self._worker.run(partial(self._write, ticks, covers, gaps))
        del self._waiting[: len(parts)]
        self._count -= len(ticks)
        known = {s: without(spans, [(until, LATEST)]) for s, spans in gaps.items()}
        self._gaps = {
            symbol: left
            for symbol, spans in self._gaps.items()
            if (left := without(spans, known.get(symbol, [])))
        }
        self._state.recorded = until
