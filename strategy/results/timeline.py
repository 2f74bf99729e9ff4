"""Equity over time, cut down for charts and for the table of months."""

from collections import Counter

import numpy as np

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.results.result import Curve, Equity, Month
from pennant.strategy.results.returns import drawdowns
from pennant.strategy.results.track import Track
from pennant.strategy.times import to_datetime

_POINTS = 600


def equity(
    times: Ints, strategy: Floats, bare: Floats, held: Floats, btc: Floats | None = None
) -> Equity:
    rows = np.unique(np.linspace(0, len(times) - 1, _POINTS).round().astype(int))

    def curve(values: Floats) -> Curve:
        deepest = np.maximum.reduceat(drawdowns(values), np.append(0, rows[:-1] + 1))
        return Curve(worth=values[rows].round(6).tolist(), drawdown=deepest.round(6).tolist())

    return Equity(
        times=[to_datetime(time) for time in times[rows]],
        strategy=curve(strategy),
        bare=curve(bare),
        buy_and_hold=curve(held),
        btc=None if btc is None else curve(btc),
    )


def months(published: Track, ungated: Track, held: Floats) -> list[Month]:
    times = published.times
    names, first = np.unique(_month(times[:-1]), return_index=True)
    edges = np.append(first, len(times) - 1)
    curves = published.equity, ungated.equity, held
    returns = [curve[edges[1:]] / curve[edges[:-1]] - 1 for curve in curves]
    counts = [
        Counter(map(str, _month(np.array([t.signal_time for t in track.filled], np.int64))))
        for track in (published, ungated)
    ]
    return [
        Month(
            month=name,
            trades=counts[0][name],
            net_return=returns[0][i],
            bare_trades=counts[1][name],
            bare_net_return=returns[1][i],
            buy_and_hold=returns[2][i],
        )
        for i, name in enumerate(map(str, names))
    ]


def _month(times: Ints) -> np.typing.NDArray[np.datetime64]:
    return times.astype("datetime64[ns]").astype("datetime64[M]")
