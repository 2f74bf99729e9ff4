"""Each symbol's trades, merged into batches under one watermark.

Bars and decisions need every coin's trades in order, so they wait for the slowest lane, until it
counts as stalled. Exits do not wait at all: whatever waits here is also shown to the consumer at
once, beside the ordered trades.
"""

import asyncio
import logging
import math
import time
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import AsyncIterator, Sequence

from pennant.service.feeds.clock import Clock
from pennant.service.feeds.protocol import Batch, FeedError, Tick
from pennant.service.feeds.stalls import NEARLY_LEVEL, Wait
from pennant.service.feeds.watermark import Watermark
from pennant.strategy.times import MINUTE, SECOND, floor, iso

log = logging.getLogger(__name__)

ROOM = 4000
"""Ticks that a lane holds before its source is made to wait."""
CLOCK_SLACK = 5 * SECOND
"""How far a sound stamp may seem to be ahead, as the exchange's clock is read from afar."""
_MOST_GLIMPSES = 100_000
_LONGEST_HOLD = 5 * SECOND
_LATENESS_LASTS = 60 * SECOND
_STEP_SECONDS = 0.01
_IDLE_SECONDS = 0.2


class Lane:
    """One symbol's trades that are in order, with none missing, and not yet handed on."""

    def __init__(self, symbol: str) -> None:
        self.symbol = symbol
        self.ready: list[Tick] = []
        self.known_until: int | None = 0
        """The lane is whole before this time; None while it is level with the shared stream."""
        self.changed = asyncio.Event()
        self.dropped = False
        self.wait = Wait()
        # The rest is the merge's own.
        self.shown = 0
        """How many of `ready` have gone out as early trades."""
        self.newest = 0
        self.lateness = self.late_at = 0
        self.lost_until = 0
        """Its missing trades have been given up as far as this."""

    @property
    def full(self) -> bool:
        if len(self.ready) < ROOM:
            return False
        # Trades of the lane's very last instant cannot leave until it has learned of a later one.
        return self.known_until is None or self.ready[0].time < self.known_until

    @property
    def proven_until(self) -> int:
        """Where a gap would begin. A stream may have dropped the coin before it was cut."""
        return self.known_until or 0

    def skip_gap(self, merge: "Merge") -> None:
        """Give up the missing trades and go on from the stream's, if the stream has this coin."""

    async def change(self, seconds: float | None = None) -> None:
        """Wait for news of the lane, but no longer than `seconds`."""
        self.changed.clear()
        await (self.changed.wait() if seconds is None else _set_within(seconds, self.changed))


class Merge:
    def __init__(self, lanes: Sequence[Lane], since: int, window: int, clock: Clock) -> None:
        self.lanes, self.clock = lanes, clock
        self._since, self._mark = since, Watermark(window)
        self._until: int | None = None
        self._problems: dict[str, str] = {}
        self._unread: dict[str, str] = {}
        self._dropped: dict[str, str] = {}
        self._stalled: dict[str, str] = {}
        self._given_up: dict[str, str] = {}
        self._lost: dict[str, tuple[int, int]] = {}
        self._early: list[Tick] = []
        self._glimpses: deque[Tick] = deque(maxlen=_MOST_GLIMPSES)
        self._set_aside = self._rejected = 0
        self._news = asyncio.Event()

    @property
    def watermark(self) -> int:
        """The shared stream has delivered every trade before this time, and some at it."""
        return self._mark.time

    def ahead(self, stamp: int) -> bool:
        """Whether a stamp is ahead of the exchange's clock, which may then need reading again.

        Ask before a trade is added or glimpsed, and before its time moves any cursor or watermark.
        """
        return stamp > self.clock.by_reading() + CLOCK_SLACK

    def reject(self, stamp: int) -> None:
        """Count a trade whose stamp cannot be true."""
        if not self._rejected:
            log.warning("Rejected a trade that is dated ahead, at %s", iso(min(stamp, 2**62)))
        self._rejected += 1
        self._news.set()

    def add(self, lane: Lane, tick: Tick) -> None:
        """The lane's next trade. Even behind the watermark, it is checked against the lines."""
        self._news.set()
        if not _priced(tick):
            self._set_aside += 1
        elif tick.time >= lane.newest:
            lane.newest = tick.time
            lane.ready.append(tick)
            if lane.known_until is None and (lane.lateness or tick.time < self._mark.time):
                self._note_lateness(lane, tick)
        else:
            place = bisect_right(lane.ready, tick)
            lane.ready.insert(place, tick)
            if place < lane.shown:
                lane.shown += 1
                self._early.append(tick)

    def glimpse(self, tick: Tick) -> None:
        """A trade that has come but cannot be placed yet, as its lane has a gap or waits for REST.

        Exits are checked against it at once. It is not stored or counted, so `add` it later as
        usual. Its id does not matter, and neither does glimpsing it twice.
        """
        if _priced(tick):
            self._glimpses.append(tick)
            self._news.set()

    def reached(self, exchange_time: int) -> None:
        """The stream has come to this time. Earlier trades get one reorder window to arrive."""
        if self._mark.reach(exchange_time):
            self._news.set()

    def advance(self, lane: Lane, known_until: int | None) -> None:
        """Say how far a lane is whole. It never goes back."""
        if known_until is not None and lane.known_until is not None:
            known_until = max(known_until, lane.known_until)
        lane.known_until = known_until
        self._news.set()

    def lost(self, symbol: str, start: int, end: int) -> None:
        """These trades cannot be had. Say so before advancing past them: candles will stand in."""
        log.warning(
            "The exchange cannot give back %s's trades from %s to %s", symbol, iso(start), iso(end)
        )
        self._lose(symbol, start, end)

    def give_up(self, lane: Lane, end: int) -> None:
        """Count a stalled lane's trades as lost, from where it is whole up to `end`."""
        if (start := max(self._since, lane.proven_until, lane.lost_until)) < end:
            self._lose(lane.symbol, start, end)
            lane.lost_until, self._given_up[lane.symbol] = end, self._stalled[lane.symbol]

    def failed(self, lane: Lane, cause: str | None) -> None:
        """Say why a request for the lane's trades failed or, with None, that one was answered."""
        self.report(lane.symbol, cause)
        now = max(self.clock.by_reading(), self._mark.time)
        lane.wait.failing_since = (lane.wait.failing_since or now) if cause else None

    def drop(self, lane: Lane, cause: str) -> None:
        """The coin is gone, and the others go on without it. With none left, the feed fails."""
        if not lane.dropped:
            log.warning("%s is no longer followed: %s", lane.symbol, cause)
            lane.dropped, self._dropped = True, self._dropped | {lane.symbol: cause}
            self.unread(lane, None)
            self.report(lane.symbol, None)
            lane.changed.set()
            self._news.set()

    def unread(self, lane: Lane, cause: str | None) -> None:
        """Say why a coin's trades are not being read now, or that they are again.

        While it is held, `/health` fails.
        """
        if cause != self._unread.get(lane.symbol):
            others = {s: why for s, why in self._unread.items() if s != lane.symbol}
            self._unread = others | {lane.symbol: cause} if cause else others
            self._news.set()

    def report(self, part: str, problem: str | None) -> None:
        """Say what is wrong with one part of the link, or that it is well again."""
        if problem == self._problems.get(part):
            return
        if problem:
            self._problems[part] = problem
        else:
            del self._problems[part]
        self._news.set()

    async def batches(self, source: asyncio.Task[object]) -> AsyncIterator[Batch]:
        """What the `source` task feeds in, until it fails or is cancelled."""
        source.add_done_callback(lambda _: self._news.set())
        try:
            while True:
                self._news.clear()
                ended = source.done()
                if batch := self._take():
                    yield batch
                if all(lane.dropped for lane in self.lanes):
                    raise FeedError(next(iter(self._dropped.values())))
                if ended:
                    break
                # Always a pause, so that the sockets are read however slow the consumer is.
                await asyncio.sleep(_STEP_SECONDS)
                wait = min(self._mark.seconds_to_next_step(), _IDLE_SECONDS)
                if wait > 0 and not self._news.is_set():
                    await _set_within(wait, self._news)
            if not source.cancelled():
                source.result()
        finally:
            source.cancel()

    def _lose(self, symbol: str, start: int, end: int) -> None:
        before = self._lost.get(symbol, (start, end))
        self._lost[symbol] = min(start, before[0]), max(end, before[1])

    def _whole_until(self, lane: Lane) -> int:
        if lane.known_until is None or lane.dropped:
            return self._mark.time
        return max(lane.known_until, self._since)

    def _is_level(self, lane: Lane) -> bool:
        return self._mark.time - self._whole_until(lane) <= NEARLY_LEVEL

    def _mind_stall(self, lane: Lane, clock: int, awaited: bool) -> None:
        """Stop waiting for a lane that is stuck, and take it back once it has caught up."""
        symbol, whole = lane.symbol, self._whole_until(lane)
        if symbol not in self._stalled:
            if lane.full:  # It is the one that is waiting.
                lane.wait.end()
            if not lane.wait.is_too_long(whole, self._mark.time, clock, awaited):
                return
            cause = self._problems.get(symbol, "the exchange does not give them")
            log.warning("Going on without %s's trades from %s: %s", symbol, iso(whole), cause)
            self._stalled = self._stalled | {symbol: cause}
        lane.skip_gap(self)
        if self._is_level(lane):
            log.info("%s's trades are being read again", symbol)
            self.give_up(lane, self._until or 0)
            self._stalled = {s: why for s, why in self._stalled.items() if s != symbol}
            self.failed(lane, None)
            lane.wait.end()

    def _note_lateness(self, lane: Lane, tick: Tick) -> None:
        """It rises at once, and fades as trades come on time."""
        late = self._mark.since_passing(tick.time)
        lane.lateness, lane.late_at = max(late, lane.lateness * 3 // 4), time.monotonic_ns()

    def _limits(self, clock: int) -> dict[Lane, tuple[int, int]]:
        """For each lane, the time before which it is whole, and before which its trades may go."""
        mark, limits = self._mark.time, {}
        patient = not any(lane.full for lane in self.lanes)
        for lane in self.lanes:
            if clock - lane.late_at > _LATENESS_LASTS:
                lane.lateness = 0
            # The stream's own last instant goes out too: an exit must not wait for the next trade.
            limits[lane] = mark, mark + 1
            if lane.dropped:
                del limits[lane]
            elif lane.symbol in self._stalled:
                continue
            elif lane.known_until is not None:
                limits[lane] = lane.known_until, lane.known_until
            elif lane.lateness and patient:
                # A coin that comes steadily late is waited for, so that bars still hold all of it.
                hold = min(2 * lane.lateness, _LONGEST_HOLD)
                if (whole := max(lane.newest, self._mark.as_of(clock - hold))) < mark:
                    limits[lane] = whole, whole
        return limits

    def _take(self) -> Batch | None:
        clock = time.monotonic_ns()
        self._mark.mature(clock)
        awaited = any(one.full or self._is_level(one) for one in self.lanes if not one.dropped)
        for lane in self.lanes:
            self._mind_stall(lane, clock, awaited)
        limits = self._limits(clock)
        until = min((whole for whole, _ in limits.values()), default=0)
        before = min((free for _, free in limits.values()), default=0)
        problem = next(iter(self._problems.values()), None)
        if until:
            self._until = max(until, self._until or 0)
        elif self._until is None:
            waiting = self._glimpses or any(lane.ready for lane in self.lanes)
            if not (problem or waiting or self._unread or self._dropped):
                return None
        until = self._until = self._until or self._since
        before = max(before, until)

        ticks, early = [], self._early
        for lane in self.lanes:
            if lane.symbol in self._stalled:  # By whole minutes, for which there are candles.
                self.give_up(lane, floor(until, MINUTE))
            if count := bisect_left(lane.ready, (before,)):
                ticks += lane.ready[:count]
                del lane.ready[:count]
                lane.shown = max(0, lane.shown - count)
                if lane.known_until is not None:
                    lane.changed.set()
            # What is only sitting out the reorder window is not held up by any lane.
            due = len(lane.ready)
            if lane.known_until is None:
                due = bisect_left(lane.ready, (self._mark.time + 1,))
            early += lane.ready[lane.shown : due]
            lane.shown = max(lane.shown, due)
        batch = Batch(
            sorted(ticks),
            until,
            self.clock.reach(max(self._mark.newest, until)),
            problem,
            self._lost,
            self._set_aside,
            self._rejected,
            early,
            list(self._glimpses),
            {lane.symbol: free for lane, (_, free) in limits.items() if free > before},
            {lane.symbol: lane.lateness for lane in limits if lane.lateness},
            self._unread,
            self._dropped,
            self._stalled,
            self._given_up,
        )
        self._given_up = {}
        self._lost, self._early, self._set_aside, self._rejected = {}, [], 0, 0
        self._glimpses.clear()
        return batch


async def _set_within(seconds: float, event: asyncio.Event) -> None:
    """Wait for an event that has no other waiter. A time-out would cost a cancellation."""
    timer = asyncio.get_running_loop().call_later(seconds, event.set)
    try:
        await event.wait()
    finally:
        timer.cancel()


def _priced(tick: Tick) -> bool:
    return 0 < tick.price < math.inf and 0 < tick.size < math.inf
