"""The compiled portfolio problem on disk, which spares a cached backtest the import of cvxpy."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import numpy as np

from pennant.service.forecasts.cache import Cache
from pennant.service.forecasts.fingerprint import STRATEGY_CODE
from pennant.strategy.compiled import Compiled
from pennant.strategy.portfolio import COMPILED


@contextmanager
def kept_problems(data_folder: Path, megabytes: int) -> Iterator[None]:
    """Load what earlier runs compiled, and afterwards save what this one has added."""
    cache = Cache(data_folder / "cache", megabytes * 1_000_000, ".problems")
    key = sha256((STRATEGY_CODE + version("cvxpy")).encode()).hexdigest()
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
