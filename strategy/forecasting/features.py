"""The pooled recipe's features. All are free of scale, so one model can serve every coin."""

import numpy as np

from strategy.arrays import Floats, ratio, trailing, trailing_mean
from strategy.forecasting.examples import Features
from strategy.forecasting.volatility import sigma
from strategy.market import Market
from strategy.settings import Settings
from strategy.times import DAY, HOUR, MINUTE, format_duration

MEMORY = DAY
_SPANS = (5 * MINUTE, 30 * MINUTE, 4 * HOUR, DAY)


def pooled_features(market: Market, settings: Settings, start: int, end: int) -> Features:
    before = market.count(MEMORY)
    bars = market.between(start, end, before)
    close = market.prices(start, end, settings.data.stale_after, before)
    rows, price = len(bars) - before, close[before:]
    scale = sigma(market, settings, start, end)

    def window(values: Floats, span: int) -> Floats:
        return values[len(values) - rows - market.count(span) + 1 :]

    def mean(values: Floats, span: int) -> Floats:
        return trailing_mean(window(values, span), market.count(span))

    def extreme(values: Floats, span: int, combine: np.ufunc) -> Floats:
        return trailing(window(values, span), market.count(span), combine)

    squares = np.log(close[1:] / close[:-1]) ** 2
    ranges = np.where(bars.traded, np.log(bars["high"] / bars["low"]), close * 0)
    volume = np.where(bars.traded, bars["volume"], close * 0)
    sided = np.where(np.isnan(bars["signed_volume"]), np.nan, volume)
    usual_volume = mean(volume, DAY)

    table: dict[str, Floats] = {}
    for span in _SPANS:
        name, back = format_duration(span), market.count(span)
        table[f"return_{name}"] = np.log(price / close[before - back : -back]) / scale
        table[f"volatility_{name}"] = np.sqrt(mean(squares, span)) / scale
        table[f"range_{name}"] = mean(ranges, span) / scale
        table[f"below_high_{name}"] = np.log(extreme(bars["high"], span, np.fmax) / price) / scale
        table[f"above_low_{name}"] = np.log(price / extreme(bars["low"], span, np.fmin)) / scale
        if span < DAY:
            table[f"volume_{name}"] = ratio(mean(volume, span), usual_volume)
            table[f"flow_{name}"] = ratio(mean(bars["signed_volume"], span), mean(sided, span))

    if settings.model.lead in market.symbols:
        lead = market.symbols.index(settings.model.lead)
        for name in ("return_5min", "return_30min", "volatility_5min"):
            table[f"lead_{name}"] = table[name][:, [lead]]

    times = bars.times[before:]
    table["hour_of_day"] = (times % DAY / HOUR)[:, None]
    table["day_of_week"] = ((times // DAY + 3) % 7.0)[:, None]

    # A coin's own series is laid over the one for all coins.
    for series in sorted(market.side_series, key=lambda one: (one.name, one.symbol or "")):
        coins = [series.symbol in (None, symbol) for symbol in market.symbols]
        if any(coins):
            column = table.setdefault(f"side_{series.name}", np.full(price.shape, np.nan))
            column[:, coins] = series.scaled(times, settings.model.side_window)[:, None]

    columns = [np.broadcast_to(column, price.shape) for column in table.values()]
    return Features(tuple(table), np.stack(columns, axis=-1, dtype=np.float32), scale)
