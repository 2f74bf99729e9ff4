"""The weights of slow models, saved so that a restart, a backtest and live all use the same."""

import io
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np

from pennant.service.forecasts.cache import Cache
from pennant.service.forecasts.fingerprint import STRATEGY_CODE
from pennant.strategy.forecasting.training import Arrays, Trainer
from pennant.strategy.forecasting.walk_forward import forecast_settings
from pennant.strategy.settings import Settings

_MOST_BYTES = 500_000_000


class _WeightsCache(Cache):
    suffix = ".weights"


@dataclass(frozen=True)
class WeightsOnDisk:
    """Weights are named by all that they were trained from, so stale ones are never found."""

    data_folder: Path
    settings: Settings

    def __call__(self, train: Trainer, rows: Arrays) -> Arrays:
        cache, key = _WeightsCache(self.data_folder / "models", _MOST_BYTES), self._key(train, rows)
        if not (body := cache.read(key)):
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
