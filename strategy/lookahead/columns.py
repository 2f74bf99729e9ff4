"""Look-ahead in what is worked out for many bars at once: features, indicators and forecasts."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from pennant.strategy.arrays import Floats
from pennant.strategy.data.market import Market
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.forecaster import Forecaster
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.models import (
    FeatureSet,
    columns_of,
    custom_features,
    forecaster_of,
)
from pennant.strategy.forecasting.walk_forward import forecast, history_start
from pennant.strategy.lookahead.probe import Leak, Probe, differs, ending
from pennant.strategy.market_view import MarketView
from pennant.strategy.plugins.indicators import Bars, Columns, computed, period_of, reach
from pennant.strategy.plugins.plugin import Plugin, PluginError, blamed
from pennant.strategy.rules.rule import Rule
from pennant.strategy.times import ceil, floor, iso

_WINDOW_BARS, _CUTS_A_WINDOW, _LONG_LOOKBACK = 1500, 4, 5000

Table = Mapping[str, Floats]


@dataclass(frozen=True)
class _Source:
    """A plug-in's columns, for the closes in [start, end) of a market."""

    name: str
    plugin: Plugin
    table: Callable[[Market, int, int], Table]
    reach: int
    lookback: int | None = None
    """If it has one in bars, `table` takes another as `lookback`."""


def refuse_leaks(probe: Probe) -> None:
    """Raise if a quick test, with a few cuts and no model fitted, finds look-ahead."""
    for source in _sources(probe):
        if leak := _first_leak(probe, source, 3 * _CUTS_A_WINDOW, reread=False):
            raise PennantError(f"{probe.strategy.name} cannot be tested fairly. In {leak}")


def column_leaks(probe: Probe, cuts: int) -> list[Leak]:
    found = (_first_leak(probe, source, cuts, reread=True) for source in _sources(probe))
    return list(filter(None, found)) or list(filter(None, [_forecast_leak(probe, cuts)]))


def _sources(probe: Probe) -> Iterator[_Source]:
    strategy, settings = probe.strategy, probe.strategy.settings

    def table_of(
        compute: Callable[[Bars], Columns], market: Market, start: int, end: int, lookback: int
    ) -> Table:
        return computed(compute, lookback, market, settings, start, end)

    rule, bars = strategy.rule, strategy.rule.bars_back(settings)
    if not rule.built_in and (strategy.has_indicators or type(rule).screen is not Rule.screen):

        def with_screen(market: Market, start: int, end: int, lookback: int = bars) -> Table:
            compute = partial(rule.indicators, settings=settings)
            found = table_of(compute, market, start, end, lookback)
            view = MarketView(market, _any_forecasts(market, start, end), settings)
            times = view.forecasts.times
            misses = rule.screen(times, {**view.columns, **found}, settings).items()
            return {**found, **{f"screen {n}": np.broadcast_to(m, times.shape) for n, m in misses}}

        name = f"the rule {settings.rule.entry}"
        yield _Source(name, rule, with_screen, reach(bars, settings), bars)
    if not strategy.uses_forecasts:
        return
    for name, feature in custom_features(settings).items():
        back = feature.bars_back(settings)
        table = partial(table_of, partial(columns_of, name, feature), lookback=back)
        yield _Source(f"the feature {name}", feature, table, reach(back, settings), back)
    forecaster = forecaster_of(settings)
    if not forecaster.built_in and type(forecaster).features is not Forecaster.features:

        def features(market: Market, start: int, end: int) -> Table:
            found = forecaster.features(market, settings, start, end)
            columns = zip(found.names, np.moveaxis(found.values, -1, 0), strict=True)
            return {**dict(columns), "sigma": found.sigma}

        name = f"the forecaster {settings.model.recipe}"
        yield _Source(name, forecaster, features, FeatureSet(forecaster, settings).lookback)


def _first_leak(probe: Probe, source: _Source, cuts: int, reread: bool) -> Leak | None:
    windows = list(probe.windows(-(-cuts // _CUTS_A_WINDOW), _WINDOW_BARS))
    for window in windows:
        if leak := _leak_in(probe, source, window, -(-cuts // len(windows)), reread):
            return leak
    return None


def _leak_in(probe: Probe, source: _Source, window: range, cuts: int, reread: bool) -> Leak | None:
    """Test a window on the coins shown at its start, or on the first that the plug-in accepts."""
    market = probe.market(window[0], window[-1])
    named = () if probe.strategy.settings.universe.top else probe.strategy.rule.trained_coins()
    for start, _ in market.shown_spans(window[0], window[-1]):
        shown = market.shown(start) | np.isin(market.symbols, named)
        if len(rest := window[bisect_left(window, start) :]) < 2 or not shown.any():
            continue
        some = replace(probe, symbols=tuple(compress(market.symbols, shown)))
        trial = _Trial(some, source, rest, reread)
        try:
            return trial.cut(cuts) or trial.silence() or trial.look_further()
        except PluginError as error:
            if not market.awaited(error, start):
                raise
    return None


class _Trial:
    """One plug-in's columns over one window."""

    def __init__(self, probe: Probe, source: _Source, window: range, reread: bool) -> None:
        self._probe, self._source, self._window, self._reread = probe, source, window, reread
        self._oldest = window[0] - source.reach
        self._market = self._read(self._oldest, window[-1])

    def cut(self, count: int) -> Leak | None:
        window, parts = self._window, {}
        for last in self._probe.instants(window, count):
            parts[last] = self._until(last)
        whole = self._table(self._market, window[-1])
        # A column that marks rare events is the same at most instants, whatever it reads.
        for row in _eventful(whole, self._probe.random):
            parts[window[row]] = self._until(window[row])
        found = (self._compare(whole, part, last, "") for last, part in parts.items())
        return next(filter(None, found), None)

    def silence(self) -> Leak | None:
        """Make up an outage, since only that shows a column that fills gaps from later bars."""
        market, window = self._market, self._window
        bars = market.count(self._probe.strategy.settings.data.stale_after) + 2
        last = window[(len(window) - 1) // 2]
        silent = ((market.times > last - bars * market.bar) & (market.times <= last))[:, None]
        columns = {name: np.where(silent, np.nan, one) for name, one in market.columns.items()}
        market = replace(market, columns=columns)
        with suppress(PluginError):  # It may not bear a gap, and the real data may have none.
            part, whole = self._table(ending(market, last), last), self._table(market, window[-1])
            return self._compare(whole, part, last, ", in a made-up outage")
        return None

    def look_further(self) -> Leak | None:
        """Find a lookback that is too short, which leaves NaN at the start of every period."""
        source, settings = self._source, self._probe.strategy.settings
        if source.lookback is None:
            return None
        bar, longer = settings.data.bar, source.lookback + _LONG_LOOKBACK
        time = floor(self._window[-1], period_of(source.lookback, bar))
        market = self._read(time - longer * bar, time)
        with suppress(PluginError):
            short, long = (
                self._ask(partial(source.table, market, time, time + 1, lookback=bars))  # type: ignore[call-arg]
                for bars in (source.lookback, longer)
            )
            prices = market.prices(time, time + 1, settings.data.stale_after, source.lookback)
            for name in short.keys() & long.keys():
                lacking = np.isnan(short[name]) & ~np.isnan(long[name])
                if lacking.ndim == 2 and (lacking & ~np.isnan(prices).any(axis=0)).any():
                    story = f"is missing, since it needs more than {source.lookback} earlier bars"
                    return Leak(source.name, name, time, f"{story}; raise its lookback")
        return None

    def _read(self, start: int, last: int) -> Market:
        market = self._probe.market(start, last)
        return market.only(np.arange(len(market.symbols)))

    def _until(self, last: int) -> Table:
        market = self._read(self._oldest, last) if self._reread else self._market
        return self._table(ending(market, last), last)

    def _table(self, market: Market, last: int) -> Table:
        return self._ask(partial(self._source.table, market, self._window[0], last + 1))

    def _ask(self, question: Callable[[], Table]) -> Table:
        return self._probe.caller.ask(self._source.plugin, question)

    def _compare(self, whole: Table, part: Table, last: int, where: str) -> Leak | None:
        return _changed(self._source.name, self._probe, self._window, whole, part, last, where)


def _changed(
    plugin: str, probe: Probe, window: range, whole: Table, part: Table, last: int, where: str = ""
) -> Leak | None:
    for name, values in whole.items():
        rows = window.index(last) + 1
        known = np.asarray(values, float)[:rows].reshape(rows, -1)
        cut = np.asarray(part.get(name, known * np.nan), float).reshape(rows, -1)
        for row, coin in np.argwhere(differs(known, cut))[-1:].tolist():
            column = f"{name} of {sorted(probe.symbols)[coin]}" if np.ndim(values) == 2 else name
            story = (
                f"is {cut[row, coin]:.8g} if the data ends at {iso(last)}{where}, and "
                f"{known[row, coin]:.8g} if it goes on; a row may read only itself and earlier rows"
            )
            return Leak(plugin, column, window[row], story)
    return None


def _eventful(table: Table, random: np.random.Generator) -> set[int]:
    """Rows where a column is at its extremes or jumps most, for a few columns."""
    rows: set[int] = set()
    for name in random.permutation(sorted(table))[:6]:
        values = np.asarray(table[name], float)
        values = np.nan_to_num(values.reshape(len(values), -1), posinf=0, neginf=0)
        jumps = np.abs(np.diff(values, axis=0)).max(axis=1)
        rows |= {values[:-1].max(axis=1).argmax(), values[:-1].min(axis=1).argmin()}
        rows |= {jumps.argmax(), min(jumps.argmax() + 1, len(jumps) - 1)}
    return {int(row) for row in rows}


def _any_forecasts(market: Market, start: int, end: int) -> Forecasts:
    """Random forecasts, which do as well as real ones to see if a screen reads later rows."""
    found = Forecasts.blank(market.symbols, market.bar, start, end)
    noise = np.random.default_rng(0).lognormal(-5, 1, (*found.sigma.shape, 3))
    return replace(found, values=noise[..., :2], sigma=noise[..., 2])


def _forecast_leak(probe: Probe, cuts: int) -> Leak | None:
    """Test a user's model by cutting the data just as a fit takes effect.

    Every cut costs two fits, so there are fewer.
    """
    settings = probe.strategy.settings
    if not probe.strategy.uses_forecasts or (forecaster := forecaster_of(settings)).built_in:
        return None
    model, bar = settings.model, settings.data.bar
    name, clocks = f"the forecaster {model.recipe}", (forecaster.rebuild(settings), model.refit)
    drawn = [window[-1] for window in probe.windows(-(-cuts // 8), 2)]
    for fit in sorted({floor(time, clock) for time in drawn for clock in clocks}):
        last, tables = ceil(fit + model.delay, bar), []
        window = range(last, last + max(model.refit, 2 * bar), bar)
        for end, known in ((last, last), (window[-1], window[-1] + _WINDOW_BARS * bar)):
            if not len(market := probe.market(history_start(settings, last), known)):
                break
            with blamed(name):
                tables.append(forecast(market, settings, last, end + 1).by_name())
        else:
            if leak := _changed(name, probe, window, tables[1], tables[0], last):
                return leak
    return None
