"""What an agent sees. The environment and the saved agent are both this kind of rule."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pennant.challengers.agent.design import Design
from pennant.strategy.arrays import Floats, ratio
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.models import columns_of
from pennant.strategy.plugins.indicators import Bars, Columns, as_table
from pennant.strategy.rules.rule import Rule
from pennant.strategy.settings import Settings
from pennant.strategy.view import View

LIMIT = 5.0
"""No figure of an observation is further from zero."""
BAR_COLUMNS = 4
_ORDINARY_MOVE = 0.005


class Observer(Rule):
    @property
    @abstractmethod
    def design(self) -> Design: ...

    @property
    def uses_forecasts(self) -> bool:  # type: ignore[override]
        return self.design.forecasts

    def trained_coins(self) -> tuple[str, ...]:
        return self.design.symbols

    def lookback(self, settings: Settings) -> int:
        backs = (one.bars_back(settings) for one in self.design.made_features(settings).values())
        return self.design.window + max(backs, default=0)

    def indicators(self, bars: Bars, settings: Settings) -> Columns:
        """Each row's window is scaled by its own figures, so there is no scaler to fit or leak."""
        design, coins = self.design, self._coins(bars.symbols)

        def windows(table: Floats) -> Floats:
            before = np.full((design.window - 1, len(coins)), np.nan)
            return sliding_window_view(np.vstack([before, table[:, coins]]), design.window, axis=0)

        close, high, low = (np.log(bars.array(name)) for name in ("close", "high", "low"))
        returns = windows(np.diff(close, axis=0, prepend=np.nan))
        move = _typical_size(returns)
        others: list[Floats] = [np.sqrt(bars.array("volume"))]
        for name, feature in design.made_features(settings).items():
            others += [as_table(*one, bars) for one in columns_of(name, feature, bars).items()]
        others += [bars.side_series(name).to_numpy() for name in design.side_series]
        # Returns are not centred: that would take the trend out of them.
        moves = returns, windows(high - close), windows(low - close)
        parts: list[Any] = [one / move / 2 for one in moves]
        parts += [_z_scores(windows(table)) for table in others]
        # Only the size of a move says whether it can pay for a trade.
        parts += [np.log(move / _ORDINARY_MOVE), np.isfinite(close[:, coins, None])]
        # Room for what `observe` adds, which spares it a second copy at every step.
        parts.append(np.zeros((len(close), len(coins), 4 if design.forecasts else 2)))
        return {"window": _bounded(np.concatenate(parts, axis=-1, dtype=np.float32)), "move": move}

    def observe(self, view: View) -> Floats:
        """For each coin: its windows, any forecasts, and last its open gain and its weight."""
        design, table = self.design, view["window"]
        if weights := view.weights:
            moves, gains = view["move"], view.gains
            for symbol, weight in weights.items():
                table[coin := design.symbols.index(symbol), -1] = weight
                if not math.isnan(gain := gains[symbol] / (moves.item(coin) * design.window)):
                    table[coin, -2] = min(max(gain, -LIMIT), LIMIT)
        if design.forecasts:
            coins, settings = self._coins(view.symbols), view.settings
            scale = 2 * view["move"] * math.sqrt(settings.model.horizon / settings.data.bar)
            forecasts = np.column_stack([view["max_up"], view["max_drop"]])
            table[:, -4:-2] = _bounded(forecasts[coins] / scale)
        return table.ravel()

    def _coins(self, symbols: tuple[str, ...]) -> list[int]:
        design = self.design
        # A feature or a forecast may read all the coins, so one more would change it.
        exact = design.features or design.forecasts
        if not set(design.symbols) <= set(symbols) or (exact and symbols != design.symbols):
            raise PennantError(
                f"it was trained on other coins; set symbols to {','.join(design.symbols)}"
            )
        return [symbols.index(symbol) for symbol in design.symbols]


def _median(windows: Floats) -> Floats:
    """Of what is known along the last axis. `np.nanmedian` takes several times as long."""
    ordered, known = np.sort(windows), np.isfinite(windows).sum(axis=-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, at // 2, axis=-1) for at in (known - 1, known))
    return (low + high) / 2


def _typical_size(windows: Floats) -> Floats:
    """The median size, or the mean where most are zero. NaN if all are."""
    sizes = np.abs(windows)
    median, mean = _median(sizes), np.nansum(sizes, axis=-1, keepdims=True) / sizes.shape[-1]
    return np.where(median > 0, median, np.where(mean > 0, mean, np.nan))


def _z_scores(windows: Floats) -> Floats:
    distance = windows - _median(windows)
    return ratio(distance, 2 * _typical_size(distance))


def _bounded(values: Floats) -> Floats:
    bounded: Floats = np.nan_to_num(values).clip(-LIMIT, LIMIT)
    return bounded
