"""Names for content: two blocks have the same key only if their forecasts must be the same."""

import re
from collections.abc import Iterable
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import strategy
from pennant.service.backtests.blocks import Block, block_length
from pennant.strategy.forecasting.features import used_series
from pennant.strategy.forecasting.rolling import forecast_settings, history_start
from pennant.strategy.market import Market
from pennant.strategy.settings import Settings
from pennant.strategy.side_series import SideSeries
from pennant.strategy.times import floor

_ROOT = Path(strategy.__file__).parents[1]
_IMPORT = re.compile(r"^\s*from ((?:strategy|service)[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def code_version(*modules: str) -> str:
    """A digest of these modules, all of ours that they import, and the numerical libraries."""
    sources: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        path = _ROOT.joinpath(*name.split("."))
        path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        if name not in sources and path.is_file():
            sources[name] = path.read_text(encoding="utf-8")
            for module, names in _IMPORT.findall(sources[name]):
                waiting += [module, *(f"{module}.{one}" for one in re.findall(r"\w+", names))]
    # Read from its file: importing XGBoost would cost a cached run a good part of its time.
    xgboost = find_spec("xgboost")
    assert xgboost and xgboost.origin
    libraries = np.__version__, Path(xgboost.origin).with_name("VERSION").read_text()
    return sha256(repr((libraries, sorted(sources.items()))).encode()).hexdigest()


# Taken on import, so that it describes the code in memory even if the files change later.
FORECAST_CODE = code_version("pennant.strategy.forecasting.rolling")


def bars_digest(market: Market, start: int, end: int) -> bytes:
    """The bars that close in [start, end), whatever else was loaded with them."""
    bars, digest = market.between(start, end), sha256()
    for name, values in sorted(bars.columns.items()):
        if not np.isnan(values).all():
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(values).data)
    return digest.digest()


def side_inputs(market: Market, settings: Settings, start: int, end: int) -> list[SideSeries]:
    """The side rows that features of the bars in [start, end) can read."""
    oldest = start - 2 * settings.model.side_window
    return [series.between(oldest - 1, end - 1) for series in used_series(market, settings)]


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
        self._recipe = FORECAST_CODE + forecast_settings(settings)
        self._digests: dict[int, bytes] = {}

    def oldest(self, block: Block) -> int:
        """The first bar close that a block's key covers."""
        delay = self._settings.model.delay
        return floor(history_start(self._settings, block.start) - delay, self._length) + delay

    def key(self, market: Market, block: Block) -> str:
        """`market` must hold what the store has from `oldest` to the block's end."""
        oldest, length = self.oldest(block), self._length
        self._digests = {
            first: self._digests.get(first) or bars_digest(market, first, first + length)
            for first in range(oldest, block.end, length)
        }
        digest = sha256(repr((self._recipe, market.symbols, block)).encode())
        digest.update(b"".join(self._digests.values()))
        digest.update(side_digest(side_inputs(market, self._settings, oldest, block.end)))
        return digest.hexdigest()
