"""What an agent's features give on made-up bars, by which an edit to one is noticed.

A digest of their code would also change with a comment, a neighbouring plug-in or a reinstall.
"""

from contextlib import suppress

import numpy as np
import pandas as pd

from pennant.challengers.agent.design import Design
from pennant.strategy.data.bars import PUBLIC_COLUMNS
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting.models import columns_of
from pennant.strategy.plugins.indicators import Bars, as_table
from pennant.strategy.plugins.plugin import PluginError, blamed
from pennant.strategy.settings import Settings

_ROWS = 500


class _MadeUp(Bars):
    def side_series(self, name: str) -> pd.DataFrame:
        return self.volume


def fingerprints(design: Design, settings: Settings, end: int) -> dict[str, list[float]]:
    """By feature: a weighted sum of each column. One that needs real bars has none."""
    found: dict[str, list[float]] = {}
    # Uneven, since a shift or a smoothing hardly changes a plain sum.
    weights = np.random.RandomState(1).exponential(size=(_ROWS, len(design.symbols)))
    for name, feature in design.made_features(settings).items():
        bars = _made_up(design.symbols, settings, feature.bars_back(settings) + _ROWS, end)
        with suppress(PluginError), blamed(name):
            tables = (as_table(*one, bars) for one in columns_of(name, feature, bars).items())
            # Signs count, but cannot cancel into a sum that is all rounding.
            sizes = (np.abs(one) + one / 2 for one in (table[-_ROWS:] for table in tables))
            found[name] = [float(np.nansum(weights * one)) for one in sizes]
    return found


def edited(then: dict[str, list[float]], now: dict[str, list[float]]) -> list[str]:
    return [
        name
        for name, sums in then.items()
        if name not in now
        or len(sums) != len(now[name])
        or not np.allclose(sums, now[name], 1e-7, 1e-12)
    ]


def _made_up(symbols: tuple[str, ...], settings: Settings, rows: int, end: int) -> Bars:
    bar, shape = settings.data.bar, (rows, len(symbols))
    # Unlike NumPy's newer generators, this one gives the same numbers in every version.
    random = np.random.RandomState(0)
    columns = {name: random.lognormal(3, 1, shape) for name in PUBLIC_COLUMNS}
    moves = random.standard_t(4, (3, *shape)) / 100
    close = 100 * np.exp(moves[0].cumsum(axis=0))
    opens = close / np.exp(moves[0])
    columns |= {
        "open": opens,
        "high": np.maximum(opens, close) * np.exp(np.abs(moves[1])),
        "low": np.minimum(opens, close) / np.exp(np.abs(moves[2])),
        "close": close,
    }
    market = Market(symbols, bar, end - rows * bar, columns, np.ones(shape, bool))
    return _MadeUp(market, settings, market.first, end)
