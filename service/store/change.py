"""One write to the store. All of it lands, or none."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import product
from math import lcm

import numpy as np

from pennant.service.store import frames
from pennant.service.store.agreement import compare, merge_ticks, with_true_volumes
from pennant.service.store.coverage import (
    FUNDED,
    RECORDED,
    Span,
    add_span,
    covered,
    covered_for,
    uncover,
    wholly_inside,
    without,
)
from pennant.service.store.parts import (
    CANDLES,
    EARLIEST,
    LATEST,
    TICK_BARS,
    TICKS,
    WritableParts,
    time_span,
    within,
)
from pennant.service.store.series import (
    IMPORTED,
    admit,
    bar_length,
    has_prices,
    join_market,
    set_source,
)
from pennant.service.store.side_tables import SideTable
from pennant.strategy.arrays import Bools, Ints
from pennant.strategy.data.bars import Rows, joined, real_ticks, take, tick_bars, times_of
from pennant.strategy.data.funding import FUNDING, payment_times
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE, ceil, floor, format_duration, iso

_QUIET_CANDLES = 60
"""A longer gap in candles is taken for the end of a file."""


@dataclass(frozen=True)
class Added:
    rows: int = 0
    """Rows that the store did not have."""
    differing: int = 0
    """Bars that differ from stored ones, too few and too slightly to be another market."""


class Change:
    def __init__(self, parts: WritableParts, source: str) -> None:
        self._parts, self._db, self._source = parts, parts.db, source
        self._admitted: set[str] = set()
        self._new: set[str] = set()
        self._agreeing: set[str] = set()
        # Series from another source, with their spans, until a shared bar proves them the same.
        self._unproven: dict[str, tuple[str, list[Span]]] = {}

    def add_ticks(
        self, symbol: str, ticks: pd.DataFrame | Rows, covers: Span | None = None
    ) -> Added:
        """`covers` is a span that holds no trade but these; by default, their own."""
        offered = frames.stored_ticks(ticks)
        if covers:
            self.mark_covered(symbol, *covers, ticks=True)
        if not len(offered["time"]):
            return Added()
        self._admit(symbol)
        first, last = time_span(offered)
        self.mark_covered(symbol, self._unbroken_since(symbol, offered), last, ticks=True)

        fresh = merged = offered
        if stored := self._parts.columns(symbol, TICKS, floor(first, MINUTE), ceil(last, MINUTE)):
            fresh, merged = merge_ticks(symbol, stored, offered)
            if len(fresh["time"]) < len(offered["time"]):
                shared = np.intersect1d(stored["time"] // MINUTE, offered["time"] // MINUTE)
                self._prove(symbol, shared)
            if not len(fresh["time"]):
                return Added()
        first, last = time_span(fresh)
        bars = tick_bars(within(merged, floor(first, MINUTE), ceil(last, MINUTE)), MINUTE)
        differing, _ = self._check(symbol, TICK_BARS, bars, MINUTE)
        self._parts.replace(symbol, TICKS, within(merged, first, last))
        self._parts.replace(symbol, TICK_BARS, bars)
        return Added(len(fresh["time"]), differing)

    def record_ticks(
        self, symbol: str, ticks: pd.DataFrame | Rows, covers: Span, gaps: list[Span] | None
    ) -> None:
        """Add ticks, and mark what only they cover as recorded. The `gaps` are left as missing."""
        spans = partial(covered, self._db, symbol, EARLIEST, LATEST)
        foreign = without(spans(True), spans(RECORDED))
        if gaps is None:
            self.add_ticks(symbol, ticks, covers)
        else:
            # In pieces, or a minute with a gap in it would be checked against its candle as whole.
            rows = real_ticks(ticks)
            piece = np.searchsorted(np.ravel(gaps), rows["time"], "right")
            for number in np.unique(piece):
                self.add_ticks(symbol, take(rows, piece == number))
            for span in without([covers], gaps):
                self.mark_covered(symbol, *span, ticks=True)
            for span, kind in product(gaps, (False, True, RECORDED)):
                uncover(self._db, symbol, *span, kind)
        for span in without(without(spans(True), spans(RECORDED)), foreign):
            add_span(self._db, symbol, *span, RECORDED)

    def add_candles(self, symbol: str, candles: pd.DataFrame | Rows, bar: int) -> Added:
        offered = frames.stored_candles(candles)
        if not len(opens := offered["time"]):
            return Added()
        for time in opens[opens % bar != 0]:
            raise PennantError(
                f"a {format_duration(bar)} candle of {symbol} opens at {iso(time)}, "
                "off the UTC clock; import finer candles"
            )
        self._admit(symbol)
        layer = f"{CANDLES}{bar}"
        differing, unfinished = self._check(symbol, layer, offered, bar)
        first, last = time_span(offered)
        fresh = merged = offered
        if stored := self._parts.columns(symbol, layer, first, last):
            places = np.minimum(stored["time"].searchsorted(opens), len(stored["time"]) - 1)
            is_new = stored["time"][places] != opens
            # A file's last candle is often still forming. The finished one replaces it.
            finishes = ~self._whole(symbol, layer, opens, bar, bar)
            finishes &= offered["volume"] > stored["volume"][places] * (1 + 1e-6)
            finishes |= np.isin(opens, unfinished)
            fresh = take(offered, finishes | is_new)
            merged = frames.each_time_once(joined([fresh, stored]))
        if count := len(fresh["time"]):
            self._parts.replace(symbol, layer, within(merged, *time_span(fresh)))
        self.mark_covered(symbol, first, last - 1 + bar, bar=bar)
        return Added(count, differing)

    def add_side_rows(
        self, name: str, symbol: str | None, rows: pd.DataFrame | Rows, delay: int
    ) -> Added:
        """`rows` has `time` and `value`, in order, each time once. No symbol means all coins."""
        offered: Rows = {"time": times_of(rows), "value": np.asarray(rows["value"], float)}
        return Added(self.side_table(name, symbol).add(offered, delay))

    def add_funding(self, symbol: str, rows: pd.DataFrame) -> Added:
        """Add a contract's funding payments. `rows` has `time`, and the rate as `value`."""
        if rows.empty:
            return Added()
        times = payment_times(times_of(rows))
        payments = frames.each_time_once({"time": times, "value": rows["value"].to_numpy(float)})
        table = self.side_table(FUNDING, symbol)
        table.begin("known", replace=False)
        return Added(table.add(payments, 0))

    def mark_funded(self, symbol: str, start: int, end: int) -> None:
        """Record that the source has given all the payments that it has for (start, end]."""
        self._admit(symbol)
        self._unproven.pop(symbol, None)  # Payments share no bar, and a stored one never changes.
        if start < end:
            add_span(self._db, symbol, start, end, FUNDED)

    def side_table(self, name: str, symbol: str | None) -> SideTable:
        return SideTable(self._parts, name, symbol)

    def join_market(self, symbol: str, market: str, is_vouched: bool) -> None:
        """Say what kind of market the rows that were just added are of."""
        is_vouched |= symbol in self._agreeing
        join_market(self._db, symbol, market, symbol in self._new, is_vouched)
        self._new.discard(symbol)
        self._agreeing.discard(symbol)

    def mark_covered(
        self, symbol: str, start: int, end: int, ticks: bool = False, bar: int = MINUTE
    ) -> None:
        """Record that the source has given all it has for [start, end). Ticks cover bars too."""
        self._admit(symbol)
        if start >= end:
            return
        for kind in {False, ticks} if ticks or bar <= MINUTE else {bar}:
            add_span(self._db, symbol, start, end, kind)
        if ticks:  # So an import is never pruned. `record_ticks` marks its own spans afterwards.
            uncover(self._db, symbol, start, end, RECORDED)

    def finish(self) -> None:
        """Refuse data from a second source that shares no bar with the first."""
        for symbol, (held, _) in self._unproven.items():
            if self._source == IMPORTED:
                raise PennantError(
                    f"the stored {symbol} comes from {held}, and these files do not overlap it, so "
                    "they cannot be checked as the same market; include a file that overlaps it, "
                    "or use another --data folder"
                )
            raise PennantError(
                f"the stored {symbol} was imported from files, and this data from {self._source} "
                "does not overlap it, so it cannot be checked as the same market; use another "
                "--data folder"
            )

    def _admit(self, symbol: str) -> None:
        if symbol not in self._admitted:
            self._admitted.add(symbol)
            if not has_prices(self._db, symbol):
                self._new.add(symbol)
            if (held := admit(self._db, symbol, self._source)) != self._source:
                self._unproven[symbol] = held, covered_for(self._db, symbol, EARLIEST, LATEST, None)

    def _prove(self, symbol: str, minutes: Ints) -> None:
        """Take note of minutes, counted from 1970, in which this change agrees with the store."""
        if len(minutes):
            self._agreeing.add(symbol)
        if symbol in self._unproven:
            spans = [(floor(start, MINUTE), end) for start, end in self._unproven[symbol][1]]
            if wholly_inside(spans, minutes * MINUTE, 1).any():
                del self._unproven[symbol]
                if self._source != IMPORTED:
                    set_source(self._db, symbol, self._source)

    def _check(self, symbol: str, layer: str, bars: Rows, length: int) -> tuple[int, Ints]:
        """Refuse bars that contradict any stored layer.

        Returns how many differ slightly, and the opens of the layer's own that they finish.
        """
        differing, unfinished = 0, np.zeros(0, np.int64)
        for other in self._parts.layers(symbol):
            other_length = bar_length(other)
            if other_length is None or layer == other == TICK_BARS:
                continue
            bar = lcm(length, other_length)
            is_trusted = self._source != IMPORTED and symbol not in self._unproven
            # Around a halt, an exchange's hours and days need not add up to each other.
            if is_trusted and bar > MINUTE and length != other_length:
                continue
            first, last = time_span(bars)
            stored = self._parts.columns(symbol, other, floor(first, bar), ceil(last, bar))
            if not stored:
                continue
            old = frames.coarser(with_true_volumes(stored), other_length, bar)
            new = frames.coarser(with_true_volumes(bars), length, bar)
            opens = new["time"]
            new_whole = (opens >= first) & (opens + bar < last + length)
            if layer == TICK_BARS:
                new_whole &= self._whole(symbol, layer, opens, bar, length)
            elif self._source == IMPORTED:
                new_whole &= opens + bar < last  # The last candle may have been forming.
            old_whole = self._whole(symbol, other, old["time"], bar, other_length)
            # An exchange's own small slips must not stop a live service.
            allowed = 2 if is_trusted else 0
            overlap = compare(symbol, old, new, old_whole, new_whole, allowed)
            self._prove(symbol, overlap.agreeing // MINUTE)
            differing += overlap.differing
            if other == layer:
                unfinished = overlap.unfinished
        return differing, unfinished

    def _whole(self, symbol: str, layer: str, opens: Ints, bar: int, length: int) -> Bools:
        """Which bars of `bar` a layer with rows of `length` is known to hold all of."""
        if not len(opens):
            return np.zeros(0, bool)
        start, end = int(opens[0]), int(opens[-1]) + bar
        if layer == TICK_BARS:
            return wholly_inside(covered(self._db, symbol, start, end, True), opens, bar)
        rows = self._parts.columns(symbol, layer, start, end + _QUIET_CANDLES * length, ["time"])
        times = rows.get("time", np.zeros(1, int))
        count = np.searchsorted(times, opens + bar) - np.searchsorted(times, opens)
        # A candle with none after it may have been forming.
        following = times[np.minimum(np.searchsorted(times, opens + bar), len(times) - 1)] - opens
        is_followed = (following >= bar) & (following < bar + _QUIET_CANDLES * length)
        return np.asarray((count == bar // length) & is_followed)

    def _unbroken_since(self, symbol: str, ticks: Rows) -> int:
        """The ticks' first time, or that of the stored tick whose id they carry on from."""
        time, first_id = int(ticks["time"][0]), int(ticks["id"][0])
        if first_id > 0 and not covered(self._db, symbol, time - 1, time, ticks=True):
            for part in self._parts.neighbours(symbol, TICKS, time, 1):
                if part.last < time and self._parts.last_id(part) == first_id - 1:
                    return part.last
        return time
