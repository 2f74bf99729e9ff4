"""A run of bar closes, with the forecasts at each and the figures that past bars give."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pennant.strategy.arrays import Floats, Ints, carry_forward
from pennant.strategy.data.market import Market
from pennant.strategy.data.screening import screened, unbroken_spans
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.models import forecaster_of
from pennant.strategy.portfolio import semi_covariance
from pennant.strategy.settings import Settings


@dataclass
class Selection:
    """The coins that plug-ins are shown over some consecutive rows."""

    rows: range
    coins: Ints
    """Their columns in the market, in order."""
    symbols: tuple[str, ...]
    indicators: Mapping[str, Floats] | None = None
    """The rule's, for those rows and from these coins alone, once they have been worked out."""
    awaited: str | None = None
    """A coin that the indicators read and that is not listed yet, so that there are none."""
    wider: dict[frozenset[str], "Selection"] = field(default_factory=dict)
    """The same with more coins, which are held though they have left the universe."""

    @cached_property
    def among(self) -> frozenset[str]:
        return frozenset(self.symbols)


class MarketView:
    """It holds later rows and later coins too, so a rule is handed only a `View` of one row."""

    def __init__(self, market: Market, forecasts: Forecasts, settings: Settings) -> None:
        self.market, self.forecasts, self.settings = market, forecasts, settings
        self.symbols = market.symbols
        self.times: list[int] = forecasts.times.tolist()
        outputs = forecaster_of(settings).outputs if self.times else ()
        self.columns: dict[str, Floats] = {
            "max_up": forecasts.values[..., 0].astype(float),
            "max_drop": forecasts.values[..., 1].astype(float),
            "sigma": forecasts.sigma,
            "spo_cost": forecasts.spo_cost,
            **{name: forecasts.output(name) for name in outputs},
        }
        """The forecasts, and any indicators that serve every selection of coins."""
        self.named: Collection[str] = ()
        """Coins that are shown even before they are listed. Set it before any selection is read."""
        self.indicator_names: Collection[str] = ()
        """Those that each selection has for itself."""
        self.work_out: Callable[[Selection], Mapping[str, Floats]] | None = None
        """Gives those, for a selection that lacks them."""
        self.series_read: set[str] = set()
        """The side series that the rule, the exit or a gate has asked for."""
        self._risk: tuple[object, Floats] = (None, np.empty(0))
        self._spreads: tuple[int | None, Floats] = (None, np.zeros(len(self.symbols)))
        self._selected = market

    @cached_property
    def prices(self) -> Floats:
        """The last believed price at each close; NaN while it is stale or not in the universe."""
        spans = unbroken_spans(self.market, self.times[0], self.times[-1] + 1)
        prices = np.concatenate([self._prices(a, end - 1, 0, self.market) for a, end in spans])
        if self.market.members is not None:
            prices[~self.market.between(self.times[0], self.times[-1] + 1).universe_rows()] = np.nan
        return prices

    @cached_property
    def selections(self) -> list[Selection]:
        """For an account that holds nothing. They cover the rows, in order."""
        found: list[Selection] = []
        named = [symbol in self.named for symbol in self.symbols]
        for start, end in self.market.shown_spans(self.times[0], self.times[-1] + 1):
            first, stop = bisect_left(self.times, start), bisect_left(self.times, end)
            coins = np.flatnonzero(self.market.shown(start) | named)
            if found and np.array_equal(found[-1].coins, coins):
                first = found.pop().rows.start
            if first < stop:
                found.append(self._select(range(first, stop), coins))
        return found

    def selection(self, row: int, held: Collection[str] = ()) -> Selection:
        """The coins that are shown at a row, to an account that holds these."""
        plain = self.selections[bisect_right(self._first_rows, row) - 1]
        if plain.among.issuperset(held):
            return plain
        if (symbols := plain.among.union(held)) not in plain.wider:
            coins = np.flatnonzero([symbol in symbols for symbol in self.symbols])
            plain.wider[symbols] = self._select(plain.rows, coins)
        return plain.wider[symbols]

    def indicators(self, selection: Selection) -> Mapping[str, Floats]:
        if selection.indicators is None:
            selection.indicators = self.work_out(selection) if self.work_out else {}
        return selection.indicators

    def screened(self, time: int, bars: int) -> Market:
        """Good for reading that many bars up to `time`, and nothing after it."""
        oldest = time - bars * self.market.bar - self.settings.data.stale_after
        return screened(self.market, time, oldest, time + 1).between(oldest, time + 1)

    def semi_covariance(self, time: int, window: int, selection: Selection) -> Floats:
        """Of the selected coins' one-bar returns, over the `window` that ends at `time`."""
        if self._risk[0] != (key := (time, window, selection.symbols)):
            prices = self._prices(time, time, self.market.count(window), self._bars(selection))
            returns = prices[1:] / prices[:-1] - 1
            risk = semi_covariance(returns, self.settings.portfolio.benchmark)
            # A coin that is back from a long silence is taken to be as risky as the worst.
            if (missing := np.isnan(returns)).any():
                unseen = np.flatnonzero(missing.mean(axis=0) > 0.9)
                risk[unseen, unseen] = risk.diagonal().max(initial=0)
            risk.flags.writeable = False
            self._risk = (key, risk)
        return self._risk[1]

    def half_spreads(self, row: int) -> Floats:
        if self._has_ticks and self._spreads[0] != row:  # Several accounts ask in turn.
            time, bars = self.times[row], self.market.count(self.settings.costs.spread_window)
            window = self.screened(time, bars).between(time, time + 1, bars - 1)
            self._spreads = row, half_spread(window)
        return self._spreads[1]

    def _select(self, rows: range, coins: Ints) -> Selection:
        return Selection(rows, coins, tuple(self.symbols[coin] for coin in coins.tolist()))

    @cached_property
    def _first_rows(self) -> list[int]:
        return [selection.rows.start for selection in self.selections]

    @cached_property
    def _has_ticks(self) -> bool:
        return bool((self.market.traded & ~self.market.candle).any())

    def _bars(self, selection: Selection) -> Market:
        """The selected coins' bars. Those of the latest selection are kept."""
        if self._selected.symbols != selection.symbols:
            self._selected = self.market.of_coins(selection.coins)
        return self._selected

    def _prices(self, first: int, last: int, before: int, market: Market) -> Floats:
        bar, stale_after = self.market.bar, self.settings.data.stale_after
        closed = first // bar * bar
        bars = screened(market, first, closed - before * bar - stale_after, last + 1)
        return bars.prices(closed, last + 1, stale_after, before)


def half_spread(bars: Market) -> Floats:
    """Each coin's mean half spread over `bars`, as a fraction of price. Zero with no ticks.

    Taker buys print at the ask and taker sells at the bid. The gap between the latest of each is
    the spread plus whatever the price moved in between, and the moves cancel in the mean.
    """
    ticked = bars.traded & ~bars.candle
    if not ticked.any():
        return np.zeros(len(bars.symbols))
    close, ask, bid = bars["close"], bars["last_buy"], bars["last_sell"]
    # A lone trade of unknown side is placed by the way it moved the price.
    if (unplaced := ticked & np.isnan(ask) & np.isnan(bid)).any():
        moved = np.diff(carry_forward(close, len(bars)), axis=0, prepend=np.nan)
        ask = np.where(unplaced & (moved > 0), close, ask)
        bid = np.where(unplaced & (moved < 0), close, bid)
    both = carry_forward(np.concatenate([ask, bid], axis=1), len(bars))
    ask, bid = both[:, : len(bars.symbols)], both[:, len(bars.symbols) :]
    gaps = np.where(ticked, (ask - bid) / (ask + bid), np.nan)
    seen = np.maximum((~np.isnan(gaps)).sum(axis=0), 1)
    return np.asarray(np.maximum(np.nansum(gaps, axis=0) / seen, 0))
