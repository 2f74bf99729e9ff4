"""Net worth over time, cut down for charts and for the table of months."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.position import Position
from pennant.strategy.results.performance import drawdowns
from pennant.strategy.results.result import Curve, Equity, Month
from pennant.strategy.times import to_datetime

_POINTS = 600


def equity(times: Ints, strategy: Floats, bare: Floats, held: Floats) -> Equity:
    rows = np.unique(np.linspace(0, len(times) - 1, _POINTS).round().astype(int))

    def curve(worth: Floats) -> Curve:
        deepest = np.maximum.reduceat(drawdowns(worth), np.append(0, rows[:-1] + 1))
        return Curve(worth=worth[rows].round(6).tolist(), drawdown=deepest.round(6).tolist())

    return Equity(
        times=[to_datetime(time) for time in times[rows]],
        strategy=curve(strategy),
        bare=curve(bare),
        buy_and_hold=curve(held),
    )


def months(
    times: Ints, worths: Sequence[Floats], real: Sequence[Position], bare: Sequence[Position]
) -> list[Month]:
    """`worths` are the strategy's, the bare rule's and buy-and-hold's."""
    names, first = np.unique(_month(times[:-1]), return_index=True)
    edges = np.append(first, len(times) - 1)
    returns = [worth[edges[1:]] / worth[edges[:-1]] - 1 for worth in worths]
    counts = [
        Counter(map(str, _month(np.array([p.signal_time for p in book], np.int64))))
        for book in (real, bare)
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
