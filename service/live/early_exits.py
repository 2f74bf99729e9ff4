"""Checking the held positions against the trades that the ordered tape has not yet come to.

That tape waits for every coin and at every gap. Here a copy of the position runs on ahead of it.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from operator import itemgetter

import numpy as np

from pennant.service.feeds.protocol import Batch
from pennant.service.live.gaps import Gaps, trades_only
from pennant.strategy.data.tape import Tape, Ticks
from pennant.strategy.times import SECOND
from pennant.strategy.trading.advance import follow
from pennant.strategy.trading.execution import Execution
from pennant.strategy.trading.position import Position

_PATIENCE_SECONDS = 1
"""How long an exit that missing trades could change waits for them, while none come."""
_LONGEST_WAIT_SECONDS = 5
_GLIMPSES_KEPT = 200
_MOST_GLIMPSES = 20_000
_END = 2**62

Trades = list[tuple[int, float]]
Key = tuple[str, int]
"""A position, by its strategy and its id."""


class EarlyExitCheck:
    def __init__(self, gaps: Gaps) -> None:
        self._gaps = gaps
        self._early: defaultdict[str, Trades] = defaultdict(list)
        self._glimpsed: defaultdict[str, Trades] = defaultdict(list)
        self._whole: Mapping[str, int] = {}
        self._until = 0
        self._placed: dict[str, int] = {}
        """The time of each coin's last trade on the ordered tape."""
        self._found: dict[Key, tuple[int, float]] = {}
        """The exits that are waiting, and since when."""
        self._progress: dict[Key, tuple[int, float]] = {}

    def keep_only(self, keys: Collection[Key]) -> None:
        self._found = {key: found for key, found in self._found.items() if key in keys}
        self._progress = {key: self._progress[key] for key in self._found}

    def take(self, batch: Batch) -> None:
        self._whole, self._until = batch.whole, batch.until
        for trades in self._early.values():
            _forget_before(trades, batch.until)
        for symbol, trades in self._glimpsed.items():
            _forget_before(trades, self._whole_until(symbol))
            # Each has been checked, and will come again. The first may have filled the entry.
            if not self._found or len(trades) > _MOST_GLIMPSES:
                del trades[_GLIMPSES_KEPT:-_GLIMPSES_KEPT]
        for tick in batch.ticks:
            self._placed[tick.symbol] = tick.time
        for tick in batch.early:
            self._early[tick.symbol].append((tick.time, tick.price))
        for tick in batch.glimpses:
            moment = tick.time
            # One of a coin that lags may be behind the tape. It is that coin's latest all the same.
            if self._placed.get(tick.symbol, _END) <= moment:
                moment = max(moment, self._whole_until(tick.symbol))
            self._glimpsed[tick.symbol].append((moment, tick.price))

    def exit_of(
        self, key: Key, held: Position, tape: Tape, now: int, timely: int
    ) -> Position | None:
        """A copy of the position that has sold, if it is time to say so.

        An exit from before `timely` is issued at `now`, marked late.
        """
        whole = {symbol: self._gaps.passable(self._whole_until(symbol)) for symbol in held.weights}
        sure_until = min(whole.values())
        ahead = any(self._early.get(symbol) or self._glimpsed.get(symbol) for symbol in whole)
        if not (ahead or held.watch.overdue or sure_until != self._until):
            self._found.pop(key, None)
            return None
        known = {symbol: self._known(tape, symbol, held.watch.clock) for symbol in whole}
        newest = {symbol: int(ticks.times.max(initial=0)) for symbol, ticks in known.items()}
        end = max(sure_until, max(newest.values()) + 1)
        if held.entry_time is not None:
            _bring_forward(known, whole)
        tape = Tape(tape.market, lambda symbol, a, b: known[symbol].within(a, b))

        def followed(until: int, deferred_until: int) -> Position:
            trial = held.copy()
            trial.watch.exits_deferred_until = deferred_until
            for stretch, stop in self._gaps.stretches(tape, min(sure_until, until)):
                follow(trial, stretch, stop, {})
            follow(trial, trades_only(tape), until, {})
            return trial

        trial = followed(end, 0)
        expire(trial, 0)  # An exit that is overdue needs no further trade.
        if trial.sell is None:
            self._found.pop(key, None)
            return None
        moment = trial.sell.time
        # With one coin and a known entry, a trade beyond a line needs no other to make it so.
        alone = len(whole) == 1 and (trial.entry_time or _END) < max(sure_until, held.watch.clock)
        sure = moment < sure_until or (alone and "stop" in trial.sell.reason)
        # It may have been beyond the line for all the time that nothing was seen.
        seen = [sure_until, *(t[t < moment].max(initial=0) for t, *_ in known.values())]
        late = bool(held.watch.overdue) or moment < timely or max(seen) < min(moment, timely)
        priced = all(max(whole[symbol], newest[symbol]) >= timely for symbol in whole)
        if not (sure and (priced or not late)) and self._waits(key, moment, sure_until):
            return None
        self._found.pop(key, None)
        if not late:
            return followed(moment + 1, 0)
        trial = followed(end, now := max(now, end + 1))
        expire(trial, now)
        return trial if trial.sell else None

    def _whole_until(self, symbol: str) -> int:
        return self._whole.get(symbol, self._until)

    def _known(self, tape: Tape, symbol: str, since: int) -> Ticks:
        assert tape.source
        times, prices, _ = tape.source(symbol, since, _END)
        others = [*self._early.get(symbol, ()), *self._glimpsed.get(symbol, ())]
        others = sorted((trade for trade in others if trade[0] >= since), key=itemgetter(0))
        times = np.append(times, np.array([trade[0] for trade in others], np.int64))
        prices = np.append(prices, [trade[1] for trade in others])
        order = np.argsort(times, kind="stable")
        return Ticks(times[order], prices[order], np.ones(len(order)))

    def _waits(self, key: Key, moment: int, sure_until: int) -> bool:
        """For as long as a refill is gaining on the exit, within a limit."""
        clock, found = time.monotonic(), self._found.get(key)
        if found is None or sure_until > self._progress[key][0] + SECOND:
            self._progress[key] = sure_until, clock
        if found is None or found[0] != moment:
            self._found[key] = found = moment, clock
        gaining = clock - self._progress[key][1] < _PATIENCE_SECONDS
        return gaining and clock - found[1] < _LONGEST_WAIT_SECONDS


def expire(position: Position, now: int) -> None:
    """Order the sell if it is due by `now`, though the trades up to then are not to be had."""
    if position.sell is None:
        Execution(position).on_clock(now)


def _forget_before(trades: Trades, moment: int) -> None:
    if trades and trades[0][0] < moment:
        trades[:] = [trade for trade in trades if trade[0] >= moment]


def _bring_forward(known: dict[str, Ticks], whole: Mapping[str, int]) -> None:
    """After a break, one coin's new price must not be weighed against another's old one.

    So a coin's first trade beyond its gap counts from the first such trade of any coin, if that
    is nearer to it than its last known trade is.
    """
    firsts = {}
    for symbol, (times, *_) in known.items():
        if (first := int(np.searchsorted(times, whole[symbol], "right"))) < len(times):
            firsts[symbol] = first
    earliest = min((known[symbol][0][first] for symbol, first in firsts.items()), default=0)
    for symbol, first in firsts.items():
        times = known[symbol][0]
        if times[first] - earliest < earliest - whole[symbol]:
            times[first] = earliest
