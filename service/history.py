"""The store's data in the shapes that the strategy reads."""

from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache
from itertools import filterfalse

import pandas as pd

from pennant.service.store import Store
from pennant.strategy.anomalies import LOOKBACK
from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.bars import nanoseconds, traded
from pennant.strategy.errors import PennantError
from pennant.strategy.market import Market
from pennant.strategy.settings import Settings
from pennant.strategy.side_series import check_chosen
from pennant.strategy.symbols import check_one_quote, is_stablecoin
from pennant.strategy.tape import TickSource, tick_arrays, ticks_within
from pennant.strategy.times import HOUR, ceil, floor, format_duration, iso


def load_market(store: Store, symbols: Sequence[str], bar: int, start: int, end: int) -> Market:
    """The bars that close in [start, end), with every side series."""
    opens = ceil(start, bar) - bar, ceil(end, bar) - bar
    firsts = {series.symbol: series.first for series in store.series()}
    bars = {s: _with_lookback(store, s, bar, *opens, firsts.get(s, end)) for s in symbols}
    return Market.from_bars(bars, bar, store.side_series(), start)


def _with_lookback(
    store: Store, symbol: str, bar: int, start: int, end: int, oldest: int
) -> pd.DataFrame:
    """With the earlier bars that these are judged by, however long ago the coin last traded."""
    reach = 2 * LOOKBACK * bar
    parts = [store.bars(symbol, bar, start - reach, end)]
    earlier = parts[0][nanoseconds(parts[0]["time"]) < start]
    while len(parts[-1]) and start - reach > oldest and traded(earlier).sum() <= LOOKBACK:
        try:
            parts.insert(0, store.bars(symbol, bar, start - 8 * reach, start - reach))
        except PennantError:  # What came before is too coarse to make such bars.
            break
        earlier, reach = pd.concat([parts[0], earlier]), 8 * reach
    return pd.concat(parts) if len(parts) > 1 else parts[0]


def stored_ticks(
    store: Store, symbols: Sequence[str], bar: int, keep: int = 0
) -> TickSource | None:
    """Reads a few hours at a time, and only for coins that are held, so any length streams.

    About `keep` ticks stay in memory, for a caller that goes over the same range again.
    """
    if not any(one.has_ticks for one in store.series() if one.symbol in symbols):
        return None
    span = ceil(2 * HOUR, bar)
    kept: dict[tuple[str, int], tuple[Ints, Floats]] = {}

    @lru_cache(maxsize=2 * len(symbols))
    def read(symbol: str, first: int) -> tuple[Ints, Floats]:
        nonlocal keep
        if (symbol, first) in kept:
            return kept[symbol, first]
        ticks = tick_arrays(store.ticks(symbol, first, first + span))
        if keep > 0:
            kept[symbol, first], keep = ticks, keep - len(ticks[0])
        return ticks

    return lambda symbol, start, end: ticks_within(*read(symbol, floor(start, span)), start, end)


def choose_symbols(store: Store, wanted: Sequence[str]) -> tuple[str, ...]:
    """Those that are wanted, which must be stored; or all that are stored, but for stablecoins."""
    stored = sorted(one.symbol for one in store.series())
    if not stored:
        raise PennantError(
            f"the store in {store.root} is empty; fill it with `pennant import` or "
            "`pennant download`, name another with --data, or try `pennant demo`"
        )
    for symbol in wanted:
        if symbol not in stored:
            guess = "".join(f" (did you mean {s}?)" for s in get_close_matches(symbol, stored, 1))
            raise PennantError(
                f"{symbol} is not in the store{guess}. It holds {', '.join(stored)}; "
                "add more with `pennant import` or `pennant download`"
            )
    chosen = tuple(sorted(set(wanted) or filterfalse(is_stablecoin, stored)))
    if not chosen:
        raise PennantError(
            f"the store holds only stablecoins ({', '.join(stored)}), which are left out unless "
            "--symbols names them"
        )
    check_one_quote(chosen)
    return chosen


def check_range(
    store: Store, symbols: Sequence[str], settings: Settings, start: int, end: int
) -> None:
    """Refuse a range in which nothing could be decided, and say what would work."""
    if settings.model.side_series != "all":
        check_chosen(settings.model.side_series, store.side_series())
    series = [one for one in store.series() if one.symbol in symbols]
    first, last = min(one.first for one in series), max(one.last for one in series)
    covered = f"the store covers {iso(first)} to {iso(last)} for these symbols"
    if not any(one.first < end and one.last > start for one in series):
        raise PennantError(f"there is no data from {iso(start)} to {iso(end)}; {covered}")
    model = settings.model
    ready = ceil(first + model.min_history + model.horizon, model.refit) + model.delay
    if end <= ready:
        raise PennantError(
            f"too little warm-up: the models need {format_duration(model.min_history)} of history "
            f"(model.min_history) with its {format_duration(model.horizon)} labels "
            f"(model.horizon), and {covered}, so the first decision can be at {iso(ready)}"
        )
