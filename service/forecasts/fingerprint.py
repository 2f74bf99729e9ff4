"""Names for content: two blocks have the same key only if their forecasts must be the same."""

from collections.abc import Iterable
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import pennant
from pennant.service.forecasts.blocks import Block, block_length
from pennant.strategy.arrays import any_known
from pennant.strategy.data.funding import FUNDING
from pennant.strategy.data.market import Market
from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.models import forecaster_of, used_series
from pennant.strategy.forecasting.walk_forward import forecast_settings, history_start, model_start
from pennant.strategy.settings import Settings
from pennant.strategy.times import floor, months_of


def code_version(*paths: str) -> str:
    """A digest of the package's files under these paths, and of the numerical libraries."""
    digest, root = sha256(np.__version__.encode()), Path(pennant.__file__).parent
    for path in map(root.joinpath, paths):
        for file in sorted(path.rglob("*.py")) or [path]:  # A path that is gone is an error.
            digest.update(file.read_bytes())
    # Read from its file: importing XGBoost would cost a cached run a good part of its time.
    xgboost = find_spec("xgboost")
    assert xgboost and xgboost.origin
    digest.update(Path(xgboost.origin).with_name("VERSION").read_bytes())
    return digest.hexdigest()


# Taken on import, so that it describes the code in memory even if the files change later.
STRATEGY_CODE = code_version("strategy")


def check_code(code: str) -> None:
    """Refuse a job from a process whose `STRATEGY_CODE` differs, as its forecasts could too."""
    if code != STRATEGY_CODE:
        raise PennantError(
            "a worker has another version of Pennant, XGBoost or NumPy; restart the service or the "
            "command after an upgrade, and install the same versions on each machine of a cluster"
        )


def bars_digest(market: Market, start: int, end: int) -> bytes:
    """The bars that close in [start, end), whatever else was loaded with them."""
    bars, digest = market.between(start, end), sha256()
    for name, values in sorted(bars.columns.items()):
        if any_known(values):
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(values).data)
    return digest.digest()


def side_inputs(market: Market, settings: Settings, start: int, end: int) -> list[SideSeries]:
    """The side rows that features of the bars in [start, end) can read."""
    oldest = start - 2 * settings.model.side_window
    used = {(one.name, one.symbol): one for one in used_series(market, settings)}
    if forecaster_of(settings).reads_funding:
        used |= {(one.name, one.symbol): one for one in market.series_named({FUNDING})}
    return [series.between(oldest - 1, end - 1) for series in used.values()]


def side_digest(side_series: Iterable[SideSeries]) -> bytes:
    digest = sha256()
    for series in side_series:
        digest.update(repr((series.name, series.symbol, len(series.known))).encode())
        digest.update(series.known.tobytes() + series.values.tobytes())
    return digest.digest()


class BlockKeys:
    """Ask in order of time. Each bar is hashed once, however many blocks learn from it."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._length = settings, block_length(settings)
        self._recipe = STRATEGY_CODE + forecast_settings(settings)
        self._digests: dict[int, bytes] = {}

    def oldest(self, block: Block) -> int:
        """The first bar close that a block's key covers."""
        delay = self._settings.model.delay
        return floor(history_start(self._settings, block.start) - delay, self._length) + delay

    def unseen(self, block: Block) -> int:
        """The first of those that no earlier key has covered."""
        return max(self.oldest(block), max(self._digests, default=0) + self._length)

    def key(self, market: Market, block: Block) -> str:
        """`market` must hold what the store has from `unseen` to the block's end."""
        oldest, length = self.oldest(block), self._length
        self._digests = {
            first: self._digests.get(first) or bars_digest(market, first, first + length)
            for first in range(oldest, block.end, length)
        }
        digest = sha256(repr((self._recipe, market.symbols, block)).encode())
        if market.members is not None:
            months = months_of(model_start(self._settings, block.start), block.end)
            digest.update(repr([market.members.get(month) for month in months]).encode())
        else:  # A coin that fell silent before these bars is still shown to the model.
            digest.update(market.shown(oldest).tobytes() + market.shown(block.end - 1).tobytes())
        digest.update(b"".join(self._digests.values()))
        digest.update(side_digest(side_inputs(market, self._settings, oldest, block.end)))
        return digest.hexdigest()
