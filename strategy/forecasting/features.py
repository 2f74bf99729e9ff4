"""The table of features that a model sees, the unit `sigma`, and the pooled recipe's features.

All are free of scale, so one model can serve every coin.
"""

from dataclasses import dataclass

import numpy as np

from pennant.strategy.arrays import Floats, Ints, mean_of_known, ratio, trailing, trailing_mean
from pennant.strategy.data.market import Market
from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, HOUR, MINUTE, format_duration

_SEASON_DAYS = 14
LOOKBACK = (_SEASON_DAYS + 1) * DAY
_SPANS = (5 * MINUTE, 30 * MINUTE, 4 * HOUR, DAY)
_RANGE_SPANS = (MINUTE, 15 * MINUTE, HOUR, *_SPANS)
# Fixed, so that the unit stays the same whatever is tuned.
_SIGMA_SPANS, _SIGMA_DAYS = (30 * MINUTE, 4 * HOUR, DAY), (7, 30, 90)

Table = dict[str, Floats]
"""Each column has shape (bars, coins), or (bars, 1) if it is the same for every coin."""


@dataclass(frozen=True)
class Features:
    names: tuple[str, ...]
    values: Floats
    """Shape (bars, coins, features), float32. NaN is missing."""
    sigma: Floats
    """Shape (bars, coins): volatility over the horizon. NaN where a coin cannot be forecast."""

    @classmethod
    def of(cls, table: Table, sigma: Floats) -> "Features":
        columns = [np.broadcast_to(column, sigma.shape) for column in table.values()]
        return cls(tuple(table), np.stack(columns, axis=-1, dtype=np.float32), sigma)

    def __getitem__(self, rows: slice) -> "Features":
        return Features(self.names, self.values[rows], self.sigma[rows])

    def select(self, names: tuple[str, ...]) -> "Features":
        """The columns that a model was fitted on: a side series may have been added since."""
        if names == self.names:
            return self
        return Features(names, self.values[..., [self.names.index(n) for n in names]], self.sigma)


class _Frame:
    """The bars that close in [start, end), and trailing windows of up to a day that end at each."""

    def __init__(self, market: Market, settings: Settings, start: int, end: int) -> None:
        self.count, self.before = market.count, market.count(DAY)
        self.bars = market.between(start, end, self.before)
        self.close = market.prices(start, end, settings.data.stale_after, self.before)
        self.price, self.times = self.close[self.before :], self.bars.times[self.before :]
        self.sigma = sigma(market, settings, start, end)

    def mean(self, values: Floats, span: int) -> Floats:
        return trailing_mean(self._window(values, span), self.count(span))

    def extreme(self, column: str, span: int, combine: np.ufunc) -> Floats:
        return trailing(self._window(self.bars[column], span), self.count(span), combine)

    def _window(self, values: Floats, span: int) -> Floats:
        return values[len(values) - len(self.price) - self.count(span) + 1 :]


def pooled_features(market: Market, settings: Settings, start: int, end: int) -> Features:
    frame = _Frame(market, settings, start, end)
    table = _moves(frame) | _activity(frame) | _order_flow(frame)
    table |= _season(market, settings, frame, start, end)
    table |= _other_coins(table, market, settings)
    return Features.of(table | clock_and_side_series(market, settings, frame.times), frame.sigma)


def chosen_series(market: Market, settings: Settings) -> list[SideSeries]:
    """The series that `model.side_series` names, sorted by name and then by coin."""
    model = settings.model
    used = [
        series
        for series in market.side_series
        if series.symbol in (None, *market.symbols)
        and (model.side_series == "all" or series.name in model.side_series)
    ]
    return sorted(used, key=lambda series: (series.name, series.symbol or ""))


def _moves(frame: _Frame) -> Table:
    """Where the price has come from."""
    table: Table = {}
    for span in _SPANS:
        name, back = format_duration(span), frame.count(span)
        table[f"return_{name}"] = frame.price / frame.close[frame.before - back : -back]
        if span > min(_SPANS):
            table[f"below_high_{name}"] = frame.extreme("high", span, np.fmax) / frame.price
            table[f"above_low_{name}"] = frame.price / frame.extreme("low", span, np.fmin)
    return {name: np.log(change) / frame.sigma for name, change in table.items()}


def _activity(frame: _Frame) -> Table:
    """How much it has been moving. The high-low range is the least noisy gauge of that."""
    logs = np.log(frame.close)
    returns, ranges = np.diff(logs, axis=0), _ranges(frame.bars, frame.close)
    table = {f"range_{format_duration(span)}": frame.mean(ranges, span) for span in _RANGE_SPANS}
    for span in _SPANS:
        table[f"volatility_{format_duration(span)}"] = np.sqrt(frame.mean(returns**2, span))
    table["downside_1h"] = np.sqrt(frame.mean(np.minimum(returns, 0) ** 2, HOUR))
    # Against the one-bar volatility, this tells a trend from a bounce between bid and ask.
    step = frame.count(5 * MINUTE)
    table["swing_1h"] = np.sqrt(frame.mean((logs[step:] - logs[:-step]) ** 2, HOUR))
    return {name: size / frame.sigma for name, size in table.items()}


def _order_flow(frame: _Frame) -> Table:
    volume = np.where(frame.bars.traded, frame.bars["volume"], frame.close * 0)
    signed = frame.bars["signed_volume"]
    sided = np.where(np.isnan(signed), np.nan, volume)
    usual = frame.mean(volume, DAY)
    table = {}
    for span in _SPANS[:-1]:
        name = format_duration(span)
        table[f"volume_{name}"] = ratio(frame.mean(volume, span), usual)
        table[f"flow_{name}"] = ratio(frame.mean(signed, span), frame.mean(sided, span))
    return table


def _season(market: Market, settings: Settings, frame: _Frame, start: int, end: int) -> Table:
    """How the coming horizon compared with the hours before it, at this time on earlier days."""
    ahead = market.count(min(settings.model.horizon, DAY))
    # The days before the market began would add nothing.
    held = min(max((end + ahead * market.bar - market.first) // DAY, 1), _SEASON_DAYS)
    span = start - held * DAY, end - DAY + ahead * market.bar
    close = market.prices(*span, settings.data.stale_after, frame.before)
    ranges, rows = _ranges(market.between(*span, frame.before), close), len(frame.close) + ahead
    days = [ranges[day * frame.before :][:rows] for day in reversed(range(held))]
    table, weeks = {}, days[6::7] or [days[0] * np.nan]  # It is unknown in the first week.
    for name, alike in {"daily": days, "weekly": weeks}.items():
        typical = mean_of_known(alike)
        behind = [frame.mean(typical[:-ahead], span) for span in _SPANS[1:]]
        coming = frame.mean(typical, ahead * market.bar)
        table[f"season_{name}"] = ratio(coming, mean_of_known(behind))
        if name == "daily":
            table["range_14d"] = behind[-1] / frame.sigma
    return table


def _other_coins(table: Table, market: Market, settings: Settings) -> Table:
    shared = ("range_5min", "range_30min", "return_4h", "season_daily", "season_weekly")
    others = {f"market_{name}": mean_of_known(list(table[name].T))[:, None] for name in shared}
    if settings.model.lead in market.symbols:
        lead = [market.symbols.index(settings.model.lead)]
        others |= {f"lead_{name}": table[name][:, lead] for name in ("return_5min", "return_30min")}
    return others


def clock_and_side_series(market: Market, settings: Settings, times: Ints) -> Table:
    table: Table = {
        "hour_of_day": (times % DAY / HOUR)[:, None],
        "day_of_week": ((times // DAY + 3) % 7.0)[:, None],
    }
    # A coin's own series is laid over the one for all coins.
    for series in chosen_series(market, settings):
        coins = [series.symbol in (None, symbol) for symbol in market.symbols]
        column = table.setdefault(f"side_{series.name}", np.full((len(times), len(coins)), np.nan))
        scores = series.scaled(times, settings.model.side_window)[:, None]
        column[:, coins] = np.where(np.isnan(scores), column[:, coins], scores)
    return table


def _ranges(bars: Market, close: Floats) -> Floats:
    """Zero in an empty bar, and missing while a coin is stale. A wick to nothing counts as 100%."""
    return np.where(bars.traded, np.minimum(bars["high"] / bars["low"] - 1, 1), close * 0)


def widths(settings: Settings) -> tuple[int, ...]:
    """The lengths of the windows that `sigma` averages over, in bars."""
    bar = settings.data.bar
    return _SIGMA_DAYS if bar == DAY else tuple(max(1, span // bar) for span in _SIGMA_SPANS)


def sigma(market: Market, settings: Settings, start: int, end: int) -> Floats:
    """Volatility over the horizon: the mean of three root-mean-square returns, scaled to it.

    Stale bars are left out of the means, so silence never reads as calm; while stale it is NaN.
    """
    spans = widths(settings)
    longest = max(spans)
    prices = market.prices(start, end, settings.data.stale_after, before=longest)
    squares = np.log(prices[1:] / prices[:-1]) ** 2
    total = sum(np.sqrt(trailing_mean(squares[longest - width :], width)) for width in spans)
    scaled = total / len(spans) * np.sqrt(market.count(settings.model.horizon))
    return np.where((scaled > 0) & (prices[longest:] > 0), scaled, np.nan)
