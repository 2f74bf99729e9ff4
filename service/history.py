"""The store's data in the shapes that the strategy reads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from weakref import WeakValueDictionary

import numpy as np

from pennant.service.coins import identify, without_excluded
from pennant.service.store import IMPORTED, Store
from pennant.service.store.series import check_market
from pennant.strategy.data.anomalies import LOOKBACK
from pennant.strategy.data.bars import Rows, joined, take, traded
from pennant.strategy.data.funding import FUNDING
from pennant.strategy.data.history import Frames, History
from pennant.strategy.data.market import Market
from pennant.strategy.data.side_series import SideSeries, check_chosen
from pennant.strategy.data.tape import Tape, Ticks, shorter_lengths
from pennant.strategy.errors import PennantError
from pennant.strategy.parts import Strategy
from pennant.strategy.symbols import STABLECOIN, Pair, check_one_quote
from pennant.strategy.times import DAY, HOUR, MINUTE, ceil, floor, format_duration, iso
from pennant.strategy.wording import did_you_mean, some_of

_TICKS_AT_ONCE, _BARS_AT_ONCE, _BARS_FOR_DAYS = 130_000, 17_280, 100_000
_SPANS_KEPT = 20
"""At least. Random entries go over a stretch again after the strategy."""
RowReader = Callable[[Store, str, int, int, int], Rows]
"""As `Store.rows`."""


def load_market(
    store: Store,
    symbols: Sequence[str],
    bar: int,
    start: int,
    end: int,
    side_series: Sequence[SideSeries] | None = None,
    read: RowReader = Store.rows,
) -> Market:
    """The bars that close in [start, end), with every side series unless they are given."""
    with store.connected() as store:
        held = {one.symbol: one for one in store.series(symbols)}
        first = ceil(max(start, min((s.first + 1 for s in held.values()), default=start)), bar)
        stop = ceil(min(end, max((ceil(s.last, bar) + 1 for s in held.values()), default=0)), bar)

        def bars_of(symbol: str) -> Rows:
            oldest = held[symbol].first if symbol in held else end
            between = partial(read, store, symbol, bar)
            return _with_lookback(between, bar, first - bar, stop - bar, oldest)

        sides = store.side_series() if side_series is None else side_series
        market = Market.read(bars_of, set(symbols), range(first, stop, bar), sides)
    listed = {symbol: ceil(one.first + one.bar, bar) for symbol, one in held.items()}
    listed |= {s: min(time, listed[s]) for s, time in market.listed.items() if s in listed}
    return replace(market, listed=listed)


def _with_lookback(
    read: Callable[[int, int], Rows], bar: int, start: int, end: int, oldest: int
) -> Rows:
    """With the earlier bars that these are judged by, however long ago the coin last traded."""
    reach = 2 * LOOKBACK * bar
    parts = [read(start - reach, end)]
    earlier = take(parts[0], slice(np.searchsorted(parts[0]["time"], start)))
    while len(parts[-1]["time"]) and start - reach > oldest and traded(earlier).sum() <= LOOKBACK:
        try:
            parts.insert(0, read(start - 8 * reach, start - reach))
        except PennantError:  # What came before is too coarse to make such bars.
            break
        earlier, reach = joined([parts[0], earlier]), 8 * reach
    return joined(parts) if len(parts) > 1 else parts[0]


class StoredHistory:
    """A `History`. Ticks and shorter bars are read a little at a time, and only for held coins.

    About `keep` ticks stay in memory, for a caller that goes over the same range again.
    """

    def __init__(self, store: Store, keep: int = 0) -> None:
        self.store, self._keep = store, keep
        self._series = {series.symbol: series for series in store.series()}
        self._on_tape: WeakValueDictionary[int, Market] = WeakValueDictionary()
        """By bar length: one strategy's bars can be the shorter bars of another."""
        self._days: dict[str, Rows] = {}
        self._kept: dict[tuple[str, int, int], Ticks] = {}
        self._read_ticks = lru_cache(max(2 * len(self._series) + 2, _SPANS_KEPT))(self._load_ticks)
        self._read_bars = lru_cache(2 * len(self._series) + 2)(self._load_bars)
        # Each contract's funding is a series, so a whole market has hundreds.
        self._read_sides = lru_cache(1)(lambda _revision: tuple(store.side_series()))

    def spans(self) -> dict[str, tuple[int, int]]:
        return {symbol: (series.first, series.last) for symbol, series in self._series.items()}

    def fine_enough(self, symbol: str, bar: int) -> bool:
        """False for a pair that was fetched only for slower strategies."""
        series = self._series[symbol]
        return series.source == IMPORTED or series.bar <= max(bar, MINUTE)

    def check_bar(self, symbols: Sequence[str], strategy: Strategy) -> None:
        """Where the store's advice, to lengthen data.bar, would fail or make another strategy."""
        settings, held = strategy.settings, [self._series[symbol] for symbol in symbols]
        bar, length = settings.data.bar, min(one.bar for one in held)
        too_long = all(one.source == IMPORTED and one.bar > bar for one in held)
        splits_horizon = strategy.uses_forecasts and settings.model.horizon % length
        if too_long and (settings.universe.top or splits_horizon):
            shortest = format_duration(length)
            raise PennantError(
                f"{strategy.name} decides on {format_duration(bar)} bars, and the store's shortest "
                f"candles are {shortest}; import finer data, or choose another --strategy"
            )

    def side_series(self) -> Sequence[SideSeries]:
        return self._read_sides(self.store.side_revision())

    def market(self, symbols: Sequence[str], bar: int, start: int, end: int) -> Market:
        return load_market(self.store, symbols, bar, start, end, self.side_series(), self._rows)

    def tape(self, market: Market) -> Tape:
        series = [self._series[symbol] for symbol in market.symbols if symbol in self._series]
        bar, ticked = market.bar, any(one.has_ticks for one in series)
        self._on_tape[bar] = market

        def ticks(symbol: str, start: int, end: int) -> Ticks:
            whole = bar if end - start > MINUTE or bar % MINUTE else MINUTE
            span = ceil(self._tick_span(symbol), whole)
            return self._read_ticks(symbol, floor(start, span), span).within(start, end)

        def shorter(symbols: tuple[str, ...], start: int, end: int) -> Iterator[Market]:
            held = [self._series[s].lengths if s in self._series else () for s in symbols]
            for length in shorter_lengths(held, bar):
                span, other = ceil(_BARS_AT_ONCE * length, bar), self._on_tape.get(length)
                if other and _holds(other, symbols, start, end):
                    yield other
                elif found := self._read_bars(symbols, length, floor(start, span), span):
                    yield found

        return Tape(
            market, ticks if ticked else None, shorter if any(s.bar < bar for s in series) else None
        )

    def _rows(self, store: Store, symbol: str, bar: int, start: int, end: int) -> Rows:
        """A coin's days are all kept if they are quick to read, as a ranking reads them too."""
        series = self._series.get(symbol)
        is_small = series and not series.ticks and series.candles <= _BARS_FOR_DAYS
        if not (bar == DAY and series and is_small) or any(DAY % one for one in series.lengths):
            return store.rows(symbol, bar, start, end)
        if symbol not in self._days:
            self._days[symbol] = store.rows(symbol, DAY, floor(series.first, DAY), series.last)
        days = self._days[symbol]
        return take(days, slice(*days["time"].searchsorted([start, end])))

    def _tick_span(self, symbol: str) -> int:
        """Whole hours that hold about `_TICKS_AT_ONCE` of its ticks. Few, as ticks can bunch."""
        series = self._series.get(symbol)
        pace = (series.last - series.first) // series.ticks if series and series.ticks else HOUR
        return min(ceil(pace * _TICKS_AT_ONCE + 1, HOUR), 8 * HOUR)

    def _load_ticks(self, symbol: str, first: int, span: int) -> Ticks:
        if (ticks := self._kept.get((symbol, first, span))) is None:
            ticks = self.store.trades(symbol, first, first + span)
            if self._keep > 0:
                self._kept[symbol, first, span], self._keep = ticks, self._keep - len(ticks.times)
        return ticks

    def _load_bars(
        self, symbols: tuple[str, ...], bar: int, first: int, span: int
    ) -> Market | None:
        try:
            return self.market(symbols, bar, first + 1, first + span + 1).between(
                first + 1, first + span + 1
            )
        except PennantError:  # Here the store has only longer candles.
            return None


def _holds(market: Market, symbols: Sequence[str], start: int, end: int) -> bool:
    """Whether it has these coins' bars that close in (start, end]."""
    covers = market.first <= start + market.bar and end < market.end
    return covers and all(symbol in market.symbols for symbol in symbols)


def pairs_in(history: History, symbols: Iterable[str]) -> dict[str, Pair]:
    """What each of a run's symbols is. A store also knows what its exchange's listing said."""
    listed = history.store.listed_pairs() if isinstance(history, StoredHistory) else {}
    return identify(symbols, listed)


def choose_symbols(
    history: History,
    wanted: Sequence[str],
    strategies: Sequence[Strategy] = (),
    span: tuple[int, int] | None = None,
) -> tuple[str, ...]:
    """The wanted symbols, which must be stored; or else all that are stored, but for stablecoins.

    Strategies that have no universe also pass over what they exclude, and the pairs that were
    fetched for one. With a `span`, an empty store's refusal says how to download it.
    """
    stored = sorted(history.spans())
    if not stored:
        download = download_command(strategies, wanted, *span) if span else "`pennant download`"
        raise PennantError(
            f"the store is empty; fill it with {download} or `pennant import`, name "
            "another with --data, or try `pennant demo`"
        )
    for symbol in wanted:
        if symbol not in stored:
            guess = did_you_mean(symbol, stored)
            if isinstance(history, Frames):
                raise PennantError(f"{symbol} has no frame{guess}; there are {some_of(stored)}")
            raise PennantError(
                f"{symbol} is not in the store{guess}. It holds {', '.join(stored)}; "
                "add more with `pennant import` or `pennant download`"
            )
    if strategies and isinstance(history, StoredHistory):
        check_market(history.store.series(wanted or stored), strategies[0].settings.perpetual)
    pairs = pairs_in(history, sorted(set(wanted)) or stored)
    chosen = tuple(s for s, pair in pairs.items() if wanted or pair.kind != STABLECOIN)
    if not chosen:
        raise PennantError(
            f"the store holds only stablecoins ({', '.join(stored)}), which are left out unless "
            "--symbols names them"
        )
    chosen = without_excluded({symbol: pairs[symbol] for symbol in chosen}, strategies)
    is_ranked = any(one.settings.universe.top for one in strategies)
    if strategies and not (wanted or is_ranked) and isinstance(history, StoredHistory):
        bar = min(one.settings.data.bar for one in strategies)
        if not (chosen := tuple(s for s in chosen if history.fine_enough(s, bar))):
            raise PennantError(
                f"the store's candles are too long for bars of {format_duration(bar)}; try "
                "--strategy portfolio, or name a few coins with --symbols to fetch shorter ones"
            )
    check_one_quote(chosen)
    return chosen


def download_command(
    strategies: Sequence[Strategy], symbols: Sequence[str], start: int, end: int
) -> str:
    """The command, in backticks, that fetches what these strategies read over the range."""
    if top := max(one.settings.universe.top or 0 for one in strategies):
        coins = f" --top {top}"
    else:
        start = min(one.data_start(start) for one in strategies)
        coins = f" --symbols {','.join(symbols)}" * bool(symbols)
    return f"`pennant download{coins} --start {iso(start)[:10]} --end {iso(ceil(end, DAY))[:10]}`"


def check_range(
    history: History, symbols: Sequence[str], strategy: Strategy, start: int, end: int
) -> None:
    """Refuse a range in which nothing could be decided, and say what would work."""
    spans = [span for symbol, span in history.spans().items() if symbol in symbols and span[1]]
    first, last = min((a for a, _ in spans), default=0), max((b for _, b in spans), default=0)
    covered = f"the store covers {iso(first)} to {iso(last)} for these symbols"
    if not any(a < end and b > start for a, b in spans):
        if isinstance(history, StoredHistory):
            covered += f". Fetch it with {download_command([strategy], symbols, start, end)}"
        raise PennantError(f"there is no data from {iso(start)} to {iso(end)}; {covered}")
    if isinstance(history, StoredHistory):
        history.check_bar(symbols, strategy)
    if strategy.rule.needs_funding and not any(
        one.name == FUNDING and one.symbol in symbols for one in history.side_series()
    ):
        raise PennantError(
            f"{strategy.name} ranks coins by their funding payments, and there are none for these "
            "symbols; add them with `pennant import PATH --funding` or `pennant download`"
        )
    if not strategy.uses_forecasts:
        return
    model = strategy.settings.model
    if model.side_series != "all":
        check_chosen(model.side_series, history.side_series())
    if strategy.rule.manages_without_forecasts:
        return
    ready = ceil(first + model.min_history + model.horizon, model.refit) + model.delay
    if end <= ready:
        raise PennantError(
            f"too little warm-up: the models need {format_duration(model.min_history)} of history "
            f"(model.min_history) with its {format_duration(model.horizon)} labels "
            f"(model.horizon), and {covered}, so the first decision can be at {iso(ready)}"
        )
