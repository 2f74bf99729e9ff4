"""Equity over time, cut down for charts and for the tables of months and years."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.results.performance import (
    benchmark,
    drawdowns,
    excess_returns,
    reported_sharpe,
)
from pennant.strategy.results.result import Curve, Equity, Month, Recent, Year
from pennant.strategy.results.track import Track
from pennant.strategy.times import DAY, YEAR, to_datetime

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
    trades, bare_trades = (
        Counter(map(str, _dates([trade.signal_time for trade in track.filled], "M")))
        for track in (published, ungated)
    )
    return [
        Month(
            month=name,
            trades=trades[name],
            net_return=_change(published.equity[rows]),
            bare_trades=bare_trades[name],
            bare_net_return=_change(ungated.equity[rows]),
            buy_and_hold=_change(held[rows]),
        )
        for name, rows in _calendar(published.times, "M")
    ]


def years(track: Track, btc: Floats | None, cash: Floats | None = None) -> list[Year]:
    times, found = track.times, []
    signals = np.array([trade.signal_time for trade in track.filled], np.int64)
    for name, rows in _calendar(times, "Y"):
        equity, (start, end) = track.equity[rows], times[rows][[0, -1]]
        year = Year(
            year=int(name),
            trades=int(((start <= signals) & (signals < end)).sum()),
            net_return=_change(equity),
            daily_sharpe=reported_sharpe(
                *excess_returns(equity, times[rows], DAY, None if cash is None else cash[rows])
            ),
            max_drawdown_from_lows=_fall_from_lows(track, rows),
            btc=None if btc is None else _change(btc[rows]),
        )
        found.append(year)
    return found


def recent(track: Track, btc: Floats | None, cash: Floats) -> Recent | None:
    """The figures of the last two years, if the range is longer than that."""
    if not (first := np.searchsorted(track.times, track.times[-1] - 2 * YEAR)):
        return None
    rows = slice(first, None)
    return Recent(
        **benchmark(track.equity[rows], track.times[rows], cash[rows]).model_dump(),
        start=to_datetime(track.times[first]),
        max_drawdown_from_lows=_fall_from_lows(track, rows),
        btc=None if btc is None else _change(btc[rows]),
    )


def _fall_from_lows(track: Track, rows: slice) -> float:
    equity = track.equity[rows]
    return float(drawdowns(equity, np.append(equity[0], track.low[rows][1:])).max())


def _calendar(times: Ints, unit: str) -> Iterator[tuple[str, slice]]:
    """Each month (`M`) or year (`Y`), with its rows up to the first of the next."""
    names, firsts = np.unique(_dates(times[:-1], unit), return_index=True)
    for name, first, last in zip(names, firsts, [*firsts[1:], len(times) - 1], strict=True):
        yield str(name), slice(first, last + 1)


def _dates(times: ArrayLike, unit: str) -> NDArray[np.datetime64]:
    return np.asarray(times, "datetime64[ns]").astype(f"datetime64[{unit}]")


def _change(curve: Floats) -> float:
    return float(curve[-1] / curve[0] - 1)
