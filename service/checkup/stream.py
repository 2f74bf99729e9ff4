"""A few seconds of the live feed, against the trades that REST gives for the same moments."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from pennant.service.checkup.finding import Finding, Report
from pennant.service.concurrency import run_all
from pennant.service.config.schema import Config
from pennant.service.feeds.protocol import Batch, Feed, FeedError, Tick
from pennant.strategy.times import MILLISECOND, SECOND, floor, iso

TOPIC = "Stream"
_FEW = 10
_LEAST = 3 * SECOND
_ROUNDING = 1e-6
_WAY_OUT = "check that feed.stream_url is right and that no proxy or firewall stops WebSockets"


async def check_stream(
    feed: Feed, symbols: Sequence[str], config: Config, since: int, deadline: float, report: Report
) -> None:
    listener, seconds = _Listener(since), deadline - time.monotonic()
    margin = config.feed.margin

    async def compare(symbol: str) -> tuple[int, str | None]:
        asked = listener.last.now
        fetched = await feed.latest_trades(symbol)
        # The page may begin partway through an instant, and REST may lack the newest trades.
        start = max([listener.well_since, *(tick.time + MILLISECOND for tick in fetched[:1])])
        end = max([asked - margin, *(tick.time for tick in fetched[-1:])])
        if not await listener.wait(lambda: listener.last.until >= end, deadline - 1):
            raise FeedError(listener.stalled())
        streamed = [tick for tick in listener.ticks if tick.symbol == symbol]
        count = sum(start <= tick.time < end for tick in streamed)
        if at := excess(fetched, streamed, start, end):
            return count, f"REST has trades of {symbol} at {iso(at)} that the stream lacks"
        if at := excess(streamed, fetched, start, end):
            return count, f"the stream has trades of {symbol} at {iso(at)} that REST lacks"
        return count, None

    def enough() -> bool:
        settled = listener.last.until - margin
        first = listener.well_since or settled
        count = sum(first <= tick.time < settled for tick in listener.ticks)
        return settled > first + _LEAST and count >= _FEW

    following = asyncio.create_task(listener.follow(feed, symbols))
    try:
        await listener.wait(enough, deadline - seconds / 2)
        if not listener.well_since or listener.lag > config.signals.max_lag:
            raise FeedError(listener.stalled())
        results = await run_all(map(compare, symbols))
    finally:
        following.cancel()

    faults = [
        f"{difference}; raise feed.margin if one of them is only late, or choose another exchange"
        for _, difference in results
        if difference
    ]
    faults += [
        f"the link broke during the check ({cause}); {_WAY_OUT}" for cause in listener.breaks[:1]
    ]
    faults += listener.last.dropped.values()
    for fault in faults:
        report(Finding("fault", TOPIC, fault))
    if faults:
        return
    if count := sum(count for count, _ in results):
        text = f"{count:,} trades of {', '.join(symbols)} agree with REST in time, price and volume"
        report(Finding("ok", TOPIC, text))
    else:
        text = "it connects, but no trade came that could be compared; try again with a busier coin"
        report(Finding("warning", TOPIC, text))


def excess(ours: Sequence[Tick], theirs: Sequence[Tick], start: int, end: int) -> int | None:
    """The first time in [start, end) at which `ours` has volume at a price that `theirs` lacks.

    The two may number and group the same fills differently, and round a stamp differently.
    """
    left: defaultdict[tuple[int, str], float] = defaultdict(float)
    for tick in theirs:
        left[floor(tick.time, MILLISECOND), f"{tick.price:.9g}"] += tick.size
    for tick in sorted(ours):
        if start + MILLISECOND <= tick.time < end - MILLISECOND:
            wanted = tick.size
            for shift in (-MILLISECOND, 0, MILLISECOND):
                key = floor(tick.time, MILLISECOND) + shift, f"{tick.price:.9g}"
                taken = min(wanted, left[key])
                wanted, left[key] = wanted - taken, left[key] - taken
            if wanted > tick.size * _ROUNDING:
                return tick.time
    return None


class _Listener:
    def __init__(self, since: int) -> None:
        self.last = Batch((), since, since)
        self.ticks: list[Tick] = []
        self.breaks: list[str] = []
        """What went wrong once it had been well. The feed mends these from REST, and hides them."""
        self.well_since = 0
        """Trades before this time may have come from REST."""
        self._since = since
        self._error: Exception | None = None

    @property
    def lag(self) -> int:
        return self.last.now - self.last.until

    async def follow(self, feed: Feed, symbols: Sequence[str]) -> None:
        try:
            async for batch in feed.follow(symbols, self._since):
                self.last = batch
                self.ticks += batch.ticks
                if (cause := self._cause) and self.well_since:
                    self.breaks.append(cause)
                elif not (cause or self.well_since) and batch.until > self._since:
                    self.well_since = batch.now
        except Exception as error:
            self._error = error

    async def wait(self, condition: Callable[[], bool], deadline: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                while not (condition() or self._error):
                    await asyncio.sleep(0.05)
        if self._error:
            raise self._error
        return condition()

    def stalled(self) -> str:
        cause = f" ({self._cause})" if self._cause else ""
        state = f"is {self.lag / SECOND:.0f}s behind" if self.well_since else "does not work"
        return f"the trade stream {state}{cause}; {_WAY_OUT}"

    @property
    def _cause(self) -> str | None:
        return self.last.problem or next(iter(self.last.unread.values()), None)
