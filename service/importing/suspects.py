"""Naming the odd prints and breaks that an import brought, where its rows meet others too."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import pandas as pd

from pennant.service.importing.report import SeriesReport
from pennant.service.store import Series, Store
from pennant.strategy.anomalies import LOOKBACK, Anomaly, find_anomalies
from pennant.strategy.bars import nanoseconds
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE, floor

_BARS_AT_A_TIME = 300_000


def name_suspects(store: Store, reports: Iterable[SeriesReport]) -> None:
    """Each goes in the report of the first file that reaches its time."""
    stored = {series.symbol: series for series in store.series()}
    groups: dict[tuple[str, int], list[SeriesReport]] = defaultdict(list)
    for report in sorted(reports, key=lambda report: report.last):
        if report.rows and report.name in stored:
            groups[report.name, report.step or MINUTE].append(report)
    for (symbol, bar), group in groups.items():
        start, end = floor(min(one.first for one in group), bar), floor(group[-1].last, bar) + bar
        for anomaly in _anomalies(store, stored[symbol], bar, start, end):
            owner = next((one for one in group if one.last >= anomaly.time), group[-1])
            owner.suspects.append(anomaly)


def _anomalies(store: Store, series: Series, bar: int, start: int, end: int) -> Iterator[Anomaly]:
    def read(first: int, last: int) -> pd.DataFrame:
        try:
            return store.bars(series.symbol, bar, first, last)
        except PennantError:  # Only longer candles lie there.
            return store.bars(series.symbol, series.lengths[-1], first, last)

    def beside(time: int, reach: int) -> list[pd.DataFrame]:
        """The bars before or after a time, however long the halt between."""
        while series.first < time < series.last:
            bars = read(*sorted((time, time + reach)))
            if len(bars) >= LOOKBACK or not series.first < time + reach < series.last:
                return [bars.head(2) if reach > 0 else bars.tail(2 * LOOKBACK)]
            reach *= 4
        return []

    for at in range(start, end, bar * _BARS_AT_A_TIME):
        stop = min(at + bar * _BARS_AT_A_TIME, end)
        after = beside(stop, 2 * LOOKBACK * bar)
        bars = pd.concat([*beside(at, -2 * LOOKBACK * bar), read(at, stop), *after])
        if stop == end and after and len(after[0]):  # A break shows on the bar after it.
            stop = int(nanoseconds(after[0]["time"])[0]) + 1
        yield from (one for one in find_anomalies(bars, bar) if at <= one.time < stop)
