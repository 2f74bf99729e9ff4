"""Forecasts, slow models' weights and compiled problems on disk, each named by its content's key.

A file is a checksum and plain arrays, and never a pickle. It appears by an atomic rename, so runs
need no lock, and the folder can be deleted at any moment.
"""

import io
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import numpy as np

from pennant.service.drafts import draft, sweep
from pennant.service.forecasts.fingerprint import STRATEGY_CODE
from pennant.strategy.compiled import Compiled
from pennant.strategy.forecasting.forecasts import FitInfo, Forecasts
from pennant.strategy.forecasting.training import Arrays, Trainer
from pennant.strategy.forecasting.walk_forward import forecast_settings
from pennant.strategy.portfolio import COMPILED
from pennant.strategy.settings import Settings

_log = logging.getLogger(__name__)
_CHECKSUM_BYTES = sha256().digest_size
_WEIGHTS_BYTES = 500_000_000
_version = lru_cache(maxsize=1)(version)


class Cache:
    def __init__(self, folder: Path, limit: int, suffix: str) -> None:
        """`limit` is in bytes; with zero, nothing is read or written."""
        self._folder, self._limit, self._suffix = folder, limit, suffix
        self._room = 0
        self._reported: set[str] = set()
        with suppress(OSError):  # The first read or write says what is wrong.
            sweep(folder)

    def read(self, key: str) -> bytes | None:
        if not self._limit:
            return None
        path = self._folder / (key + self._suffix)
        try:
            content = path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            self._report("has entries that cannot be read, which are fitted again", error)
            return None
        checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(key, body):
            self._report("has damaged entries, which are fitted again", path.name)
            return None
        with suppress(OSError):  # A read-only cache still serves.
            os.utime(path)
        return body

    def write(self, key: str, body: bytes) -> None:
        if not self._limit:
            return
        try:
            self._folder.mkdir(exist_ok=True)
            # The folder may be deleted meanwhile.
            with suppress(FileNotFoundError), draft(self._folder) as entry:
                entry.write_bytes(_checksum(key, body) + body)
                entry.replace(self._folder / (key + self._suffix))
            self._room -= _CHECKSUM_BYTES + len(body)
            if self._room < 0:
                self._evict()
        except OSError as error:
            self._report("cannot be written, so the next run will fit again", error)

    def _evict(self) -> None:
        """Free a tenth of the limit, and look again once this run has filled that."""
        entries = []
        for path in self._folder.glob(f"*{self._suffix}"):
            with suppress(FileNotFoundError):  # Another run is evicting too.
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        self._room, kept = self._limit // 10, 0
        for _, size, path in sorted(entries, reverse=True):
            kept += size
            if kept > self._limit - self._room:
                path.unlink(missing_ok=True)

    def _report(self, trouble: str, detail: object) -> None:
        if trouble not in self._reported:
            self._reported.add(trouble)
            _log.warning("The cache in %s %s (%s)", self._folder, trouble, detail)


class ForecastCache(Cache):
    """A file for each block."""

    def __init__(self, folder: Path, limit: int) -> None:
        super().__init__(folder, limit, ".forecasts")

    def get(self, key: str) -> Forecasts | None:
        if not (body := self.read(key)):
            return None
        file = io.BytesIO(body)
        head = json.loads(file.readline())
        return Forecasts(
            symbols=tuple(head["symbols"]),
            fits=tuple(FitInfo(**fit) for fit in head["fits"]),
            **{name: np.load(file, allow_pickle=False) for name in Forecasts.ARRAYS},
            outputs={name: np.load(file, allow_pickle=False) for name in head["outputs"]},
        )

    def put(self, key: str, forecasts: Forecasts) -> None:
        head = {"symbols": forecasts.symbols, "fits": [vars(fit) for fit in forecasts.fits]}
        file = io.BytesIO()
        file.write(json.dumps(head | {"outputs": list(forecasts.outputs)}).encode() + b"\n")
        arrays = [getattr(forecasts, name) for name in Forecasts.ARRAYS]
        for array in (*arrays, *forecasts.outputs.values()):
            np.save(file, array, allow_pickle=False)
        self.write(key, file.getvalue())


@dataclass(frozen=True)
class WeightsOnDisk:
    """Saves the weights of slow models, so that a restart, a backtest and live all use the same.

    They are named by all that they were trained from, so stale ones are never found.
    """

    data_folder: Path
    settings: Settings

    def __call__(self, train: Trainer, rows: Arrays) -> Arrays:
        cache = Cache(self.data_folder / "models", _WEIGHTS_BYTES, ".weights")
        if not (body := cache.read(key := self._key(train, rows))):
            np.savez(file := io.BytesIO(), allow_pickle=False, **train(rows))
            cache.write(key, body := file.getvalue())
        return dict(np.load(io.BytesIO(body), allow_pickle=False))

    def _key(self, train: Trainer, rows: Arrays) -> str:
        shapes = [(name, array.dtype.str, array.shape) for name, array in rows.items()]
        name = getattr(train, "func", train).__qualname__
        terms = STRATEGY_CODE, forecast_settings(self.settings), name, shapes
        digest = sha256(repr(terms).encode())
        for array in rows.values():
            digest.update(array.tobytes())
        return digest.hexdigest()


def _checksum(key: str, body: bytes) -> bytes:
    return sha256(key.encode() + body).digest()


@contextmanager
def kept_problems(data_folder: Path, megabytes: int) -> Iterator[None]:
    """Load what earlier runs compiled, and afterwards save what this one has added."""
    cache = Cache(data_folder / "cache", megabytes * 1_000_000, ".problems")
    key = sha256((STRATEGY_CODE + _version("cvxpy")).encode()).hexdigest()
    saved = io.BytesIO(body := cache.read(key) or b"")
    shapes = set()
    while saved.tell() < len(body):
        shapes.add(shape := tuple(np.load(saved).tolist()))
        COMPILED[shape] = Compiled(*(np.load(saved) for _ in Compiled._fields))
    try:
        yield
    finally:
        if (added := COMPILED.keys() - shapes) and data_folder.is_dir():
            for shape in added:
                for array in (shape, *COMPILED[shape]):
                    np.save(saved, array)
            cache.write(key, saved.getvalue())
