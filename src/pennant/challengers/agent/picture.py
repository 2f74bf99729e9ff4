"""An episode's latest candles, trades and equity, as an image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from pennant.challengers.agent.course import Course
from pennant.strategy.data.anomalies import PRICES
from pennant.strategy.data.market import Market
from pennant.strategy.trading.account import Fill
from pennant.strategy.tuning.intervals import Interval

_BARS, _COINS = 120, 6
UP, DOWN, BUY, SELL, EQUITY = "#26a69a", "#ef5350", "#1e40ff", "#ff9800", "#6a1b9a"


def draw(course: Course, first: int, equity: Sequence[float], fills: Sequence[Fill]) -> Any:
    """`equity` has a figure for each close from `first` on. Nothing later is drawn."""
    bar, symbols = course.settings.data.bar, course.design.symbols[:_COINS]
    now = first + (len(equity) - 1) * bar
    bars = _latest(course, max(first - course.design.window * bar, now - _BARS * bar), now)
    figure = Figure((9, 2.2 * (len(symbols) + 1)), dpi=100, layout="constrained")
    *panels, below = figure.subplots(len(symbols) + 1, sharex=True)
    middles = (bars.times - bar // 2).astype("datetime64[ns]")
    for coin, (symbol, panel) in enumerate(zip(symbols, panels, strict=True)):
        opens, highs, lows, closes = (bars[name][:, coin] for name in PRICES)
        colours = np.where(closes >= opens, UP, DOWN)
        panel.vlines(middles, lows, highs, colours, linewidth=1)
        panel.vlines(middles, opens, closes, colours, linewidth=4)
        for side, marker, colour in (("buy", "^", BUY), ("sell", "v", SELL)):
            own = [f for f in fills if (f.symbol, f.side) == (symbol, side) and f.time > bars.first]
            times = np.array([fill.time for fill in own], "datetime64[ns]")
            panel.scatter(times, [f.price for f in own], c=colour, marker=marker, zorder=3)
        panel.set_ylabel(symbol)
    shown = equity[-len(bars) :]
    below.plot(bars.times[-len(shown) :].astype("datetime64[ns]"), shown, EQUITY, linewidth=2)
    below.set_ylabel("Equity")
    below.xaxis.set_major_formatter(ConciseDateFormatter(below.xaxis.get_major_locator()))
    (canvas := FigureCanvasAgg(figure)).draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def _latest(course: Course, oldest: int, now: int) -> Market:
    rows = course.rows(Interval(oldest, now + 1))
    chunks = course.chunks[course.closes[rows[0]][1] : course.closes[rows[-1]][1] + 1]
    bars = chunks[0][0].market
    for later, _ in chunks[1:]:
        bars = bars.within(oldest, now + 1).followed_by(later.market.within(oldest, now + 1))
    return bars.between(oldest, now + 1)
