"""The bars that the next decision needs, and the forecasts that a chart shows."""

from dataclasses import dataclass, replace

import numpy as np
from pennant.strategy.outlook import Outlook, outlook_memory

from pennant.service.history import load_market
from pennant.service.live.ticks import Ticks, close_bars
from pennant.service.store import Store
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.labels import label_lookahead
from pennant.strategy.forecasting.walk_forward import Model, feature_lookback, predict
from pennant.strategy.market import Market
from pennant.strategy.settings import Settings

CHART_BARS = 1440


@dataclass(frozen=True)
class Recent:
    """Never changed, so the next one can be worked out on a thread while this one is read."""

    settings: Settings
    market: Market
    forecasts: Forecasts | None = None
    side_revision: int = 0

    @classmethod
    def empty(cls, settings: Settings, symbols: tuple[str, ...]) -> "Recent":
        nothing = np.empty((0, len(symbols)))
        return cls(settings, Market(symbols, settings.data.bar, 0, {"close": nothing}, nothing > 0))

    @property
    def closed(self) -> int:
        """The close of the last bar."""
        return self.market.end - self.market.bar

    def loaded(self, store: Store, last: int) -> "Recent":
        revision, first = store.side_revision(), last - self._memory
        market = load_market(store, self.market.symbols, self.market.bar, first, last + 1)
        market = market.between(market.first if len(market) else last, last + 1)
        return Recent(self.settings, market, None, revision)

    def extended(self, ticks: Ticks, stored: Market | None, end: int) -> "Recent":
        """With the bars up to `end`: from the ticks, or the `stored` ones if some are candles."""
        market, start = self.market, self.closed
        if stored:
            stored = stored.between(start + 1, end + 1)
            coins = [stored.symbols.index(symbol) for symbol in market.symbols]
            columns = {name: values.take(coins, axis=1) for name, values in stored.columns.items()}
            bars = replace(stored, columns=columns, candle=stored.candle.take(coins, axis=1))
        else:
            bars = close_bars(ticks, market.symbols, market.bar, start, end)
        kept = market.between(max(start - self._memory, market.first), market.end)
        return replace(self, market=kept.followed_by(bars).marked_from(start + 1))

    def with_side_series(self, store: Store) -> "Recent":
        if (revision := store.side_revision()) == self.side_revision:
            return self
        market = replace(self.market, side_series=tuple(store.side_series()))
        return replace(self, market=market, side_revision=revision)

    def forecast(self, models: list[Model], first: int) -> tuple["Recent", Outlook]:
        """Forecast the closes from `first` to the last."""
        new = predict(self.market, self.settings, models, first, self.market.end)
        every = Forecasts.join([self.forecasts, new]) if self.forecasts else new
        shown = every.between(self.closed - CHART_BARS * self.market.bar, self.market.end)
        return replace(self, forecasts=shown), Outlook(self.market, new, self.settings)

    @property
    def _memory(self) -> int:
        settings = self.settings
        needed = max(feature_lookback(settings), outlook_memory(settings)) + settings.model.refit
        # While a model waits for history, this is where what there is of it gets counted.
        young = settings.model.min_history + label_lookahead(settings) + 2 * settings.data.bar
        return max(needed, young, CHART_BARS * settings.data.bar)
