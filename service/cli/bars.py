"""`pennant bars`."""

import argparse
import io
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import WriteOptions, write_csv

from pennant.service.backtests.extent import with_stored_bar
from pennant.service.config.schema import Config
from pennant.service.history import StoredHistory
from pennant.service.store import Series, Store
from pennant.strategy.arrays import Floats
from pennant.strategy.data.bars import PUBLIC_COLUMNS, fill_empty_bars, nanoseconds, timestamps
from pennant.strategy.errors import PennantError
from pennant.strategy.settings import THRESHOLD
from pennant.strategy.symbols import normalise_symbol
from pennant.strategy.times import SECOND, ceil, floor, iso, parse_range, parse_time

_BARS_AT_A_TIME = 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("symbol", metavar="SYMBOL")
    parser.add_argument("--start", metavar="TIME", help="default: the first bar")
    parser.add_argument("--end", metavar="TIME", help="not included; default: after the last bar")
    parser.epilog = (
        "Bars are data.bar long, or else the finest that are stored. One with no trade repeats "
        "the last close."
    )


def run(args: argparse.Namespace, config: Config) -> None:
    store = Store(args.data)
    series = _find(store, normalise_symbol(args.symbol))
    config = with_stored_bar(config, StoredHistory(store), [series.symbol])
    bar = config.settings_of(THRESHOLD).data.bar
    if args.start and args.end:
        parse_range(args.start, args.end)
    first = floor(series.first, bar)
    start = max(first, ceil(parse_time(args.start), bar)) if args.start else first
    end = min(series.last, parse_time(args.end)) if args.end else series.last
    if start >= end:
        raise PennantError(
            f"{series.symbol} has no bars in that range; the store covers "
            f"{iso(series.first)} to {iso(series.last)}"
        )

    step = bar * _BARS_AT_A_TIME
    previous = _bar_before(store, series, bar, start)
    for at in range(start, end, step):
        stop = min(at + step, end)
        bars = pd.concat([previous, store.bars(series.symbol, bar, at, stop)])
        if len(bars):
            previous = bars.iloc[-1:]
            if at == start:
                print("time", *PUBLIC_COLUMNS, sep=",")
            _print(_filled(bars, bar, at, stop))


def _find(store: Store, symbol: str) -> Series:
    stored = {series.symbol: series for series in store.series()}
    if symbol not in stored:
        held = f"it holds {', '.join(stored)}" if stored else "it is empty"
        raise PennantError(
            f"{symbol} is not in the store in {store.root}: {held}. "
            "Add it with `pennant import` or `pennant download`, or check --data"
        )
    return stored[symbol]


def _bar_before(store: Store, series: Series, bar: int, time: int) -> pd.DataFrame:
    """The last bar before `time`, if any, whose close the empty bars after it repeat."""
    reach = bar
    while (bars := store.bars(series.symbol, bar, time - reach, time)).empty:
        if time - reach <= series.first:
            break
        reach *= 16
    return bars.iloc[-1:]


def _filled(bars: pd.DataFrame, bar: int, start: int, end: int) -> pd.DataFrame:
    """Every bar in [start, end). The first of `bars` may be from long before."""
    times = np.maximum(nanoseconds(bars["time"]), start - bar)
    fence = bars.iloc[-1:].assign(time=timestamps(np.array([ceil(end, bar)])))
    full = fill_empty_bars(pd.concat([bars.assign(time=timestamps(times)), fence]), bar)
    first, last = np.searchsorted(nanoseconds(full["time"]), [start, end])
    return full.iloc[first:last]


def _print(bars: pd.DataFrame) -> None:
    seconds = pa.array(nanoseconds(bars["time"]) // SECOND, pa.timestamp("s")).cast(pa.string())
    times = pc.binary_join_element_wise(pc.binary_replace_slice(seconds, 10, 11, "T"), "Z", "")
    columns = {name: _numerals(bars[name].to_numpy(float)) for name in PUBLIC_COLUMNS}
    text, options = io.BytesIO(), WriteOptions(include_header=False, quoting_style="none")
    write_csv(pa.table({"time": times} | columns), text, options)
    sys.stdout.write(text.getvalue().decode())


def _numerals(values: Floats) -> pa.Array:
    """Fifteen digits keep every price, and hide the last-place noise of a sum."""
    # Arrow is several times quicker, and agrees wherever a number is short and has no exponent.
    text, size = pa.array(values, from_pandas=True).cast(pa.string()), np.abs(values)
    differs = pc.binary_length(text).to_numpy(zero_copy_only=False) > 16
    differs |= ((size > 0) & (size < 1e-4)) | (size >= 1e9)
    others = pa.array([f"{value:.15g}" for value in values[differs].tolist()], pa.string())
    return pc.replace_with_mask(text, differs, others)
