"""Every followed coin's newest ticks, in one array, so that the cost does not grow with coins."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pennant.strategy.data import tape
from pennant.strategy.data.bars import Rows

if TYPE_CHECKING:  # The recording process has no use for the feeds and their settings.
    from pennant.service.feeds.protocol import Batch, Tick

Ticks = NDArray[np.void]
"""Rows of `TICK` by (time, coin, id). A coin is an index into the followed symbols."""

_FIELDS = {"id": "i8", "price": "f8", "size": "f8", "trades": "i4", "side": "i1"}
TICK = np.dtype([("time", "i8"), *_FIELDS.items(), ("coin", "i2")], align=True)
NO_TICKS: Ticks = np.empty(0, TICK)
_MOST_UNREAD = 4_000_000
_MOST_SPARED = 500_000


class Delivery(NamedTuple):
    """A batch of the feed, with its ordered ticks as an array."""

    ticks: Ticks
    batch: "Batch"


def from_feed(ticks: Sequence["Tick"], coins: Mapping[str, int]) -> Ticks:
    rows = [(t.time, t.id, t.price, t.size, t.trades, t.side, coins[t.symbol]) for t in ticks]
    return np.array(rows, TICK)


def join(parts: Sequence[Ticks]) -> Ticks:
    return np.concatenate([NO_TICKS, *parts], dtype=TICK)


def to_rows(ticks: Ticks) -> Rows:
    return {name: ticks[name].copy() for name in ("time", *_FIELDS)}


def within(ticks: Ticks, start: int, end: int) -> Ticks:
    low, high = ticks["time"].searchsorted((start, end))
    return ticks[low:high]


class TickBuffer:
    """The ticks that an open bar, or a position that may yet be opened, still needs."""

    def __init__(self, symbols: Sequence[str]) -> None:
        self._coins = {symbol: coin for coin, symbol in enumerate(symbols)}
        self._room, self._held = NO_TICKS, NO_TICKS
        self.whole_from = 0
        """Ticks before this had to be dropped, as no bar was being closed."""

    def add(self, ticks: Ticks) -> None:
        if not len(ticks):
            return
        if len(self._held) > _MOST_UNREAD:
            self.whole_from = int(self._held["time"][len(self._held) // 4]) + 1
            self.forget_before(self.whole_from)
        old, total = len(self._held), len(self._held) + len(ticks)
        if total > len(self._room):
            self._room = np.empty(2 * total, TICK)
            self._room[:old] = self._held
        self._room[old:total] = ticks
        self._held = self._room[:total]
        if old and ticks["time"][0] <= self._held["time"][old - 1]:
            tail = self._held[np.searchsorted(self._held["time"][:old], ticks["time"][0]) :]
            tail[:] = tail[np.lexsort((tail["id"], tail["coin"], tail["time"]))]

    def copy(self, start: int, end: int) -> Ticks:
        return within(self._held, start, end).copy()

    def of_coin(self, symbol: str, start: int, end: int) -> tape.Ticks:
        """A `TickSource`."""
        ticks = within(self._held, start, end)
        (own,) = (ticks["coin"] == self._coins[symbol]).nonzero()
        return tape.Ticks(ticks["time"][own], ticks["price"][own], ticks["size"][own])

    def forget_before(self, time: int, spare: Collection[str] = (), since: int = 0) -> int:
        """Spare some coins' ticks from `since` on, as far as there is room. Returns from when."""
        old = within(self._held, since, time)
        old = old[np.isin(old["coin"], [self._coins[symbol] for symbol in spare])]
        if len(old) > _MOST_SPARED:
            since = int(old["time"][-_MOST_SPARED]) + 1
            old = within(old, since, time)
        new = self._held[np.searchsorted(self._held["time"], time) :]
        self._room = self._held = join([old, new])
        return since
