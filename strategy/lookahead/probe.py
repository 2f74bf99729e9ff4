"""The data that a test for look-ahead cuts, and what it finds."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from pennant.strategy.arrays import Bools, Floats
from pennant.strategy.data.history import History, extent
from pennant.strategy.data.market import Market
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plugin import Caller
from pennant.strategy.times import ceil, iso


@dataclass(frozen=True)
class Leak:
    plugin: str
    """Like `the feature momentum`."""
    column: str
    time: int
    """The close whose value changed."""
    story: str

    def __str__(self) -> str:
        return f"{self.plugin}: {self.column} at {iso(self.time)} {self.story}"


@dataclass(frozen=True)
class Probe:
    history: History
    strategy: Strategy
    symbols: tuple[str, ...]
    span: tuple[int, int]
    caller: Caller
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def windows(self, count: int, bars: int) -> Iterator[range]:
        """Runs of closes, each drawn from its own part of the span, where there is data."""
        bar, (oldest, newest) = self.strategy.settings.data.bar, extent(self.history, self.symbols)
        start, end = max(self.span[0], oldest + 1), min(self.span[1], newest + 1)
        closes = range(ceil(start, bar), end, bar)
        count = min(count, -(-len(closes) // bars))
        for part in range(count):
            share = closes[len(closes) * part // count : len(closes) * (part + 1) // count]
            first = int(self.random.integers(max(len(share) - bars, 0) + 1))
            if len(window := share[first : first + bars]) > 1:
                yield window

    def instants(self, window: range, count: int) -> list[int]:
        """Random closes to cut at. Oldest first, so that no run can remember a later one's data."""
        rows = self.random.choice(len(window) - 1, min(count, len(window) - 1), replace=False)
        return [window[row] for row in sorted(rows)]

    def market(self, start: int, last: int) -> Market:
        """Read afresh, with nothing that became known after the close `last`."""
        bar = self.strategy.settings.data.bar
        return ending(self.history.market(self.symbols, bar, start, last + 1), last)


def exit_name(strategy: Strategy) -> str:
    kind = strategy.settings.exit.kind
    return strategy.rule.default_exit if kind == "default" else kind


def own_plugins(strategy: Strategy) -> list[str]:
    """The names of the user's plug-ins that it runs."""
    settings = strategy.settings
    names = [settings.rule.entry, exit_name(strategy), *settings.gates, *settings.constraints]
    if strategy.uses_forecasts:
        names += settings.model_code
    return [name for name in dict.fromkeys(names) if name in settings.code]


def ending(market: Market, last: int) -> Market:
    sides = tuple(series.between(0, last) for series in market.side_series)
    return replace(market.within(market.first, last + 1), side_series=sides)


def differs(one: Floats, other: Floats) -> Bools:
    """By more than the rounding of a sum that was taken in another order."""
    size = np.abs(one[np.isfinite(one)])
    noise = 1e-7 * float(np.median(size)) if size.size else 0
    return ~np.isclose(one, other, rtol=1e-6, atol=noise + 1e-15, equal_nan=True)
