"""Trades as ccxt gives them, and the tally that makes each count once."""

import heapq
import math
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from pennant.service.feeds.protocol import Tick
from pennant.strategy.times import MILLISECOND

_SIDES = {"buy": 1, "sell": -1}
_INSTANTS_KEPT = 500
_ROUNDING = 1e-12


class Trade(NamedTuple):
    time: int
    number: int
    """Its id, or that of its last fill; zero if that is not a number."""
    key: Hashable
    price: float
    size: float
    side: int
    fills: int

    @property
    def priced(self) -> bool:
        return 0 < self.price < math.inf and 0 < self.size < math.inf

    def tick(self, symbol: str, place: int = 0) -> Tick:
        """Its id is its time in nanoseconds, plus its place among that millisecond's ticks."""
        tick_id = self.time + place
        return Tick(self.time, symbol, tick_id, self.price, self.size, self.side, self.fills)


def read_trades(rows: Iterable[Any], id_field: str, count_field: str) -> list[Trade]:
    """Oldest first. A row with no time cannot be placed, and is left out."""
    trades = []
    twins: dict[Hashable, int] = {}
    for row in rows:
        if not row["timestamp"]:
            continue
        time = int(row["timestamp"]) * MILLISECOND
        price, size = row["price"] or 0.0, row["amount"] or 0.0
        side = _SIDES.get(row["side"], 0)
        name = str((row["info"].get(id_field) if id_field else row["id"]) or "")
        key: Hashable = name, price, size
        if not name:
            alike = time, price, size, side
            twins[alike] = twins.get(alike, 0) + 1
            key = alike, twins[alike]
        fills = int(row["info"].get(count_field) or 1) if count_field else 1
        trades.append(
            Trade(time, int(name) if name.isdecimal() else 0, key, price, size, side, fills)
        )
    # ccxt orders ids as text, which puts 100 before 99.
    return sorted(trades, key=itemgetter(0, 1))


def summed(trades: Iterable[Trade]) -> list[Trade]:
    """Each run of fills at one time and price as one trade, as some streams send them."""
    runs = (list(run) for _, run in groupby(trades, lambda t: (t.time, t.price, t.side)))
    return [
        run[-1]._replace(size=round(_volume(run), 12), fills=sum(trade.fills for trade in run))
        for run in runs
    ]


def _volume(trades: Iterable[Trade]) -> float:
    return math.fsum(trade.size for trade in trades)


@dataclass(slots=True)
class _Instant:
    streamed: dict[Hashable, Trade] = field(default_factory=dict)
    fetched: dict[Hashable, Trade] = field(default_factory=dict)
    unpriced: dict[Hashable, Trade] = field(default_factory=dict)
    waiting: bool = False
    taken: bool = False
    volume: float = 0.0
    """How much has been handed on."""
    ticks: int = 0


class Tally:
    """One coin's trades from the stream and from REST, in any order and any number of times.

    The two may name and group the same fills differently. So they are compared by each
    millisecond's volume, and whichever has more of it is believed.
    """

    def __init__(self, symbol: str, since: int, sums_fills: bool) -> None:
        self._symbol, self._floor, self._sums_fills = symbol, since, sums_fills
        self._instants: dict[int, _Instant] = {}
        self._times: dict[Hashable, int] = {}
        self._waiting: list[int] = []
        self._done: deque[int] = deque()

    def __len__(self) -> int:
        """The instants that wait to be taken."""
        return len(self._waiting)

    def add(self, trade: Trade, *, streamed: bool) -> bool:
        """Returns whether it has not been seen before."""
        new = trade.key not in self._times
        # The two may also round a stamp differently. The first that came stands.
        time = self._times.get(trade.key, trade.time)
        if time < self._floor:
            return False
        self._times[trade.key] = time
        instant = self._instants.get(time) or self._instants.setdefault(time, _Instant())
        view = instant.streamed if streamed else instant.fetched
        view = view if trade.priced else instant.unpriced
        if trade.key not in view:
            view[trade.key] = trade if time == trade.time else trade._replace(time=time)
            if not instant.waiting:
                instant.waiting = True
                heapq.heappush(self._waiting, time)
        return new

    def take(self, before: int) -> list[Tick]:
        """What has come of the trades before this time since they were last taken."""
        ticks: list[Tick] = []
        while self._waiting and self._waiting[0] < before:
            instant = self._instants[time := heapq.heappop(self._waiting)]
            instant.waiting = False
            if not instant.taken:
                instant.taken = True
                self._done.append(time)
            for trade in self._remainder(instant):
                ticks.append(trade.tick(self._symbol, instant.ticks))
                instant.ticks += 1
        while len(self._done) > _INSTANTS_KEPT and not self._instants[self._done[0]].waiting:
            self._floor = max(self._floor, self._done[0] + 1)
            self._forget(self._done.popleft())
        return ticks

    def forget_streamed(self) -> None:
        """Let go of the waiting trades that only the stream has brought."""
        kept = []
        for time in sorted(self._waiting):
            if self._instants[time].fetched or self._instants[time].taken:
                kept.append(time)
            else:
                self._forget(time)
        self._waiting = kept

    def _forget(self, time: int) -> None:
        instant = self._instants.pop(time)
        for key in (*instant.streamed, *instant.fetched, *instant.unpriced):
            self._times.pop(key, None)

    def _remainder(self, instant: _Instant) -> Iterator[Trade]:
        streamed, fetched = instant.streamed.values(), instant.fetched.values()
        trades = list(streamed)
        if fetched and _volume(fetched) > _volume(streamed) * (1 + _ROUNDING):
            trades = sorted(fetched, key=lambda trade: trade.number)
            trades = summed(trades) if self._sums_fills else trades
        given, reached = instant.volume, 0.0
        for trade in trades:
            before, reached = reached, reached + trade.size
            if before >= given * (1 - _ROUNDING):
                yield trade
            elif reached > given * (1 + _ROUNDING):
                yield trade._replace(size=round(reached - given, 12))
        instant.volume = max(given, reached)
