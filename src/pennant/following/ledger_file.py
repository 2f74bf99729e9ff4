"""The SQLite file that keeps a ledger, its fills, and what a follower tells other processes."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from pennant.following.account import Fill, Payment
from pennant.following.ledger import Ledger
from pennant.strategy.errors import PennantError

Model = TypeVar("Model", bound=BaseModel)

_TABLES = """
CREATE TABLE IF NOT EXISTS ledger (id INTEGER PRIMARY KEY, json TEXT);
CREATE TABLE IF NOT EXISTS fills (id INTEGER PRIMARY KEY, json TEXT);
CREATE TABLE IF NOT EXISTS payments (id INTEGER PRIMARY KEY, json TEXT);
CREATE TABLE IF NOT EXISTS status (id INTEGER PRIMARY KEY, json TEXT);
CREATE TABLE IF NOT EXISTS answers (symbol TEXT PRIMARY KEY, amount TEXT);
"""


class LedgerFile:
    """Any number of processes may open it, but only the one that has called `lock` may `save`."""

    def __init__(self, path: str | PathLike[str]) -> None:
        if not str(path):  # SQLite would take that for a file to throw away.
            raise PennantError("ledger must name a file")
        self.path, self._lock = path, sqlite3.connect(":memory:")
        with self._errors():
            self._file = sqlite3.connect(path)
            self._file.executescript(_TABLES)

    def lock(self) -> None:
        """Keep other followers out until `close`, since two of them would each buy it all."""
        if str(self.path) != ":memory:":
            with self._errors():
                self._lock.close()
                self._lock = sqlite3.connect(f"{Path(self.path).resolve()}.lock", timeout=0)
                self._lock.execute("BEGIN EXCLUSIVE")

    def close(self) -> None:
        self._file.close()
        self._lock.close()

    def read(self, table: Literal["ledger", "status"], schema: type[Model]) -> Model | None:
        """The table's only row, if it has been written."""
        with self._errors():
            row = self._file.execute(f"SELECT json FROM {table}").fetchone()
            return schema.model_validate_json(row[0]) if row else None

    def load(self) -> Ledger | None:
        ledger = self.read("ledger", Ledger)
        if ledger and ledger.format < 3:  # Then every buy opened, and every sale closed.
            ledger.format, ledger.setbacks = (
                3,
                {
                    f"{'open' if key.startswith('buy') else 'close'} {key}": setback
                    for key, setback in ledger.setbacks.items()
                },
            )
        return ledger

    def save(self, ledger: Ledger) -> None:
        """Write the ledger and its new entries in one transaction, and drop the used answers."""
        asking = [symbol for symbol, coin in ledger.coins.items() if coin.estimate is not None]
        with self._errors(), self._file:
            self._file.execute("REPLACE INTO ledger VALUES (1, ?)", (ledger.model_dump_json(),))
            for table, booked in (("fills", ledger.fills), ("payments", ledger.payments)):
                for text in (one.model_dump_json() for one in booked):
                    self._file.execute(f"INSERT INTO {table} (json) VALUES (?)", (text,))
            marks = ",".join("?" * len(asking))
            self._file.execute(f"DELETE FROM answers WHERE symbol NOT IN ({marks})", asking)
        ledger.fills, ledger.payments = [], []

    def fills(self, after: int = 0) -> list[Fill]:
        """In the order in which they were booked, without the first `after`."""
        with self._errors():
            rows = self._file.execute("SELECT json FROM fills WHERE id > ? ORDER BY id", (after,))
            return [Fill.model_validate_json(text) for (text,) in rows.fetchall()]

    def payments(self) -> list[Payment]:
        with self._errors():
            rows = self._file.execute("SELECT json FROM payments ORDER BY id").fetchall()
            return [Payment.model_validate_json(text) for (text,) in rows]

    def answers(self) -> dict[str, Decimal]:
        with self._errors():
            rows = self._file.execute("SELECT symbol, amount FROM answers").fetchall()
        return {symbol: Decimal(amount) for symbol, amount in rows}

    def answer(self, amounts: Mapping[str, Decimal]) -> None:
        """Leave word for the follower of how many of each coin are Pennant's."""
        with self._errors(), self._file:
            rows = [(symbol, str(amount)) for symbol, amount in amounts.items()]
            self._file.executemany("REPLACE INTO answers VALUES (?, ?)", rows)

    def save_status(self, text: str) -> None:
        with self._errors(), self._file:
            self._file.execute("REPLACE INTO status VALUES (1, ?)", (text,))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except ValidationError:
            raise PennantError(
                f"the ledger {self.path} is damaged, or from a newer Pennant"
            ) from None
        except sqlite3.Error as error:
            raise PennantError(
                f"the ledger {self.path} cannot be used: {error}. It needs a folder that can be "
                "written, and no other follower using it"
            ) from None
