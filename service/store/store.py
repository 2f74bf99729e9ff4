"""The store, as the rest of the service sees it."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pennant.service.store import catalogue, removal
from pennant.service.store.change import Change
from pennant.service.store.claims import standing_claims
from pennant.service.store.coverage import FUNDED, Span, add_span, covered, covered_for, uncovered
from pennant.service.store.frames import no_ticks, published
from pennant.service.store.layered_bars import read_bars
from pennant.service.store.parts import EARLIEST, LATEST, TICKS, Parts, WritableParts
from pennant.service.store.series import Series, list_series, listed_pairs, note_pairs
from pennant.service.store.side_tables import read_side_series
from pennant.strategy.data.bars import Rows, as_frame
from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.data.tape import NO_TICKS, Ticks
from pennant.strategy.deferred import pd
from pennant.strategy.symbols import Pair
from pennant.strategy.times import MINUTE


@dataclass(frozen=True)
class Store:
    """Holds nothing open, so threads and processes can share one. Times are nanoseconds.

    Each call sees the store between two writes. Writers take turns.
    """

    root: Path
    _db: sqlite3.Connection | None = field(default=None, repr=False, compare=False)

    @contextmanager
    def connected(self) -> Iterator[Store]:
        """A copy whose reads share one connection, on this thread. Writes can land between them."""
        with catalogue.reading(self.root) as db:
            db.rollback()
            yield Store(self.root, db)

    def series(self, symbols: Sequence[str] | None = None) -> list[Series]:
        """All that are stored, or those among `symbols`."""
        with self._reading() as parts:
            return list_series(parts.db, symbols)

    def listed_pairs(self) -> dict[str, Pair]:
        """The base, quote and kind of each symbol whose exchange has given them."""
        with self._reading() as parts:
            return listed_pairs(parts.db)

    def note_pairs(self, pairs: Mapping[str, Pair]) -> None:
        """Keep what an exchange's listing says of the stored symbols, for backtests to go by."""
        with self._writing() as parts:
            note_pairs(parts.db, pairs)
            parts.commit()

    def bars(self, symbol: str, bar: int, start: int, end: int) -> pd.DataFrame:
        """The known bars of length `bar` that open in [start, end). Empty ones are not made up."""
        return as_frame(self.rows(symbol, bar, start, end))

    def rows(self, symbol: str, bar: int, start: int, end: int) -> Rows:
        """The same as plain arrays."""
        with self._reading() as parts:
            return read_bars(parts, symbol, bar, int(start), int(end))

    def ticks(self, symbol: str, start: int, end: int) -> pd.DataFrame:
        """The ticks in [start, end), ordered by (time, id)."""
        with self._reading() as parts:
            return published(parts.columns(symbol, TICKS, start, end) or no_ticks())

    def trades(self, symbol: str, start: int, end: int) -> Ticks:
        """The same as the tape reads them, with no more columns than it needs."""
        with self._reading() as parts:
            found = parts.columns(symbol, TICKS, start, end, ["time", "price", "size"])
        return Ticks(*found.values()) if found else NO_TICKS

    def missing(
        self, symbol: str, start: int, end: int, ticks: bool = False, bar: int = MINUTE
    ) -> list[Span]:
        """The spans of [start, end) not covered with ticks, or not finely enough for `bar`."""
        with self._reading() as parts:
            terms = parts.db, symbol, start, end
            return uncovered(
                covered(*terms, True) if ticks else covered_for(*terms, bar), start, end
            )

    def missing_funding(self, symbol: str, start: int, end: int) -> list[Span]:
        """The spans whose payments the exchange has not been asked for."""
        with self._reading() as parts:
            return uncovered(covered(parts.db, symbol, start, end, FUNDED), start, end)

    def forgotten(self, symbol: str, bar: int) -> list[Span]:
        """The spans for which the exchange has turned out to have no such candles."""
        with self._reading() as parts:
            return covered(parts.db, symbol, EARLIEST, LATEST, -bar)

    def mark_forgotten(self, symbol: str, bar: int, start: int, end: int) -> None:
        """They stay missing, but need not be asked for again."""
        with self._writing() as parts:
            add_span(parts.db, symbol, start, end, -bar)
            parts.commit()

    def side_series(self) -> list[SideSeries]:
        with self._reading() as parts:
            return read_side_series(parts)

    def side_revision(self) -> int:
        """Rises whenever side rows are imported, or anything is removed. Cheap enough to poll."""
        with self._reading() as parts:
            return int(parts.db.execute("SELECT total(revision) FROM side_series").fetchone()[0])

    def add_ticks(
        self, ticks: Mapping[str, pd.DataFrame], source: str, covers: Span | None = None
    ) -> None:
        """Add each symbol's ticks. `covers` is a span known to hold no trade but these."""
        with self.change(source) as change:
            for symbol, rows in ticks.items():
                change.add_ticks(symbol, rows, covers)

    def record_ticks(
        self,
        ticks: Mapping[str, pd.DataFrame | Rows],
        source: str,
        covers: Span,
        gaps: Mapping[str, list[Span]] | None = None,
    ) -> None:
        """`add_ticks` for the live service. What it alone has covered may be pruned later.

        `gaps` has, by symbol, the spans that may lack trades. They are left as missing.
        """
        with self.change(source) as change:
            for symbol, rows in ticks.items():
                change.record_ticks(symbol, rows, covers, gaps.get(symbol) if gaps else None)

    def prune_ticks(self, symbol: str, before: int) -> int | None:
        """Turn some of the recorded ticks before a time into candles, and say how many.

        None once there are no more, other than those that a backtest or a replay is reading.
        """
        with self._writing() as parts, standing_claims(self.root) as claims:
            count = removal.prune(parts, symbol, before, claims)
            parts.commit()
        return count

    def holdings(self, symbol: str | None, series: str | None) -> list[removal.Holding]:
        """What `remove` would take."""
        with self._reading() as parts:
            return removal.holdings(parts, symbol, series)

    def remove(self, symbol: str | None, series: str | None) -> list[removal.Holding]:
        """Remove all of a symbol; or a side series, for one symbol or for every one."""
        with self._writing() as parts, standing_claims(self.root) as claims:
            removed = removal.remove(parts, symbol, series, claims)
            parts.commit()
        return removed

    def add_candles(self, candles: Mapping[str, pd.DataFrame], bar: int, source: str) -> None:
        with self.change(source) as change:
            for symbol, rows in candles.items():
                change.add_candles(symbol, rows, bar)

    @contextmanager
    def change(self, source: str) -> Iterator[Change]:
        """Several additions that land together when the block ends, or not at all."""
        with self._writing() as parts:
            yield (change := Change(parts, source))
            change.finish()
            parts.commit()

    @contextmanager
    def _writing(self) -> Iterator[WritableParts]:
        with catalogue.writing(self.root) as db, closing(WritableParts(self.root, db)) as parts:
            yield parts

    @contextmanager
    def _reading(self) -> Iterator[Parts]:
        root, held = self.root, self._db
        with catalogue.reading_again(root, held) if held else catalogue.reading(root) as db:
            yield Parts(root, db)
