"""Trades that have come, but that the feed cannot put in order yet.

The ordered ticks wait for every coin and at every gap. An exit does not, so it reads these too.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from pennant.service.feeds.protocol import Batch
from pennant.strategy.data.tape import Ticks

_GLIMPSES_KEPT = 200
_MOST_GLIMPSES = 20_000
_NEVER = 2**62

Trades = list[tuple[int, float]]


class EarlyTrades:
    def __init__(self) -> None:
        self._early: defaultdict[str, Trades] = defaultdict(list)
        self._glimpsed: defaultdict[str, Trades] = defaultdict(list)
        self._placed: dict[str, int] = {}
        """The time of each coin's last ordered tick."""

    def take(self, batch: Batch, keep_all: bool) -> None:
        """Most glimpses are dropped once they have been checked, unless `keep_all` is set."""
        for trades in self._early.values():
            _forget_before(trades, batch.until)
        for symbol, trades in self._glimpsed.items():
            _forget_before(trades, batch.whole.get(symbol, batch.until))
            # They will come again in order. The first may have filled the entry.
            if not keep_all or len(trades) > _MOST_GLIMPSES:
                del trades[_GLIMPSES_KEPT:-_GLIMPSES_KEPT]
        for tick in batch.ticks:
            self._placed[tick.symbol] = tick.time
        for tick in batch.early:
            self._early[tick.symbol].append((tick.time, tick.price))
        for tick in batch.glimpses:
            moment = tick.time
            # One of a coin that lags may be behind the tape. It is that coin's latest all the same.
            if self._placed.get(tick.symbol, _NEVER) <= moment:
                moment = max(moment, batch.whole.get(tick.symbol, batch.until))
            self._glimpsed[tick.symbol].append((moment, tick.price))

    def any_from(self, time: int, symbols: Iterable[str]) -> bool:
        """Whether one of these coins has an early trade, or an ordered one from `time` on."""
        return any(
            self._early.get(one) or self._glimpsed.get(one) or self._placed.get(one, -1) >= time
            for one in symbols
        )

    def added_to(self, ordered: Ticks, symbol: str, since: int) -> Ticks:
        """A coin's ordered ticks with its early trades from `since` on, sorted by time."""
        early = *self._early.get(symbol, ()), *self._glimpsed.get(symbol, ())
        others = [trade for trade in early if trade[0] >= since]
        times = np.concatenate([ordered.times, np.array([time for time, _ in others], np.int64)])
        prices = np.concatenate([ordered.prices, [price for _, price in others]])
        order = times.argsort(kind="stable")
        return Ticks(times[order], prices[order], np.ones(len(order)))


def _forget_before(trades: Trades, moment: int) -> None:
    if trades and trades[0][0] < moment:
        trades[:] = [trade for trade in trades if trade[0] >= moment]


def bring_forward(known: dict[str, Ticks], whole: Mapping[str, int]) -> None:
    """After a break, one coin's new price must not be weighed against another's old one.

    So a coin's first trade beyond its gap counts from the first such trade of any coin, if that
    is nearer to it than its last known trade is.
    """
    firsts = {}
    for symbol, (times, *_) in known.items():
        if (first := int(times.searchsorted(whole[symbol], "right"))) < len(times):
            firsts[symbol] = first
    earliest = min((known[symbol][0][first] for symbol, first in firsts.items()), default=0)
    for symbol, first in firsts.items():
        times = known[symbol][0]
        if times[first] - earliest < earliest - whole[symbol]:
            times[first] = earliest
