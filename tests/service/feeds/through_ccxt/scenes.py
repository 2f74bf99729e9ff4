"""The whole service against a stand-in: what the test and the benchmark both put it through."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass

from pennant.strategy.times import MILLISECOND, MINUTE, SECOND, floor
from tests.service.feeds.through_ccxt.following import NOW, beside, true_volumes, until, volumes
from tests.service.live.harness import EAGER, Running
from tests.standin.venues.market import Fill


@asynccontextmanager
async def serving(store, venue):
    """The service without its API, once it is ready. Its rule buys whenever it is flat."""
    symbols = f"symbols={','.join(venue.symbols)}"
    running = Running(store, (*EAGER, "model.window=1d", *venue.assignments(), symbols))
    try:
        async with beside(running.service.run()):
            await until(lambda: running.snapshots.signals("threshold").status == "ok")
            yield running
    finally:
        running.journal.close()


@dataclass
class Stay:
    statuses: Counter
    worst_lag: float
    requests: int


async def stay(service, venue, duration):
    """Look at the service once a second."""
    await asyncio.sleep(10)
    statuses, lag, asked = Counter(), 0, len(venue.requests)
    for _ in range(duration // SECOND):
        await asyncio.sleep(1)
        signals = service.snapshots.signals("threshold")
        statuses[signals.status if service.snapshots.health().healthy else "unhealthy"] += 1
        lag = max(lag, signals.feed_lag_seconds)
    return Stay(statuses, lag, len(venue.requests) - asked)


@dataclass(frozen=True)
class Fault:
    name: str
    rate_limited: bool
    drops: bool
    seconds: float
    """Of virtual time, within which the sell is due."""


FAULTS = (
    Fault("no fault", False, False, 1),
    Fault("a rate limit, with a gap still open", True, False, 1),
    Fault("a link that drops as the price falls", False, True, 4),
)


async def stop(service, venue, fault):
    """Once coins are held, they fall by 5%. Returns the sell, and the seconds that it took."""
    await until(lambda: service.snapshots.signals("threshold").position, 600, every=1)
    held = [symbol.removesuffix("USDT") for symbol in service.events()[-1].weights]
    for coin in held:  # By itself, a thin coin would take minutes to fill the buy.
        venue.markets[coin].fall(floor(venue.now, SECOND) + 4 * SECOND, 0)
    await until(lambda: service.snapshots.signals("threshold").position.entry_time, 600, every=0.5)
    await asyncio.sleep(6)
    events = len(service.events())
    if fault.rate_limited:
        await _open_a_gap(venue, held[0])
    if fault.drops:
        venue.drop()
    for coin in held:
        venue.markets[coin].fall(venue.now // 1000 * 1000 + 1000, 0.05)
    seconds = await until(lambda: len(service.events()) > events, 120)
    venue.rate_limited = False
    return service.events()[events], seconds


async def _open_a_gap(venue, coin):
    """The link drops, and misses more than a snapshot holds. REST is asked, and says to wait."""
    venue.rate_limited, refused, market = True, venue.refused, venue.markets[coin]
    price, count = market.fills[market.count(venue.now) - 1].price, venue.snapshot + 9
    start = floor(venue.now, MILLISECOND) + MILLISECOND
    market.add(Fill(start + i * 20 * MILLISECOND, price, 0.1, True) for i in range(count))
    venue.stream_down = True
    venue.drop()
    await asyncio.sleep(count / 50)
    venue.stream_down = False
    await until(lambda: any(len(link.positions) == len(venue.markets) for link in venue.links))
    await until(lambda: venue.refused > refused)
    await asyncio.sleep(2)


def stored_and_true(store, venue, end):
    """The volumes of each coin since the service began, by millisecond, price and side."""
    start, stored, true = floor(NOW, MINUTE), {}, {}
    end = floor(end, SECOND)
    for symbol in venue.symbols:
        ticks = store.ticks(symbol, start, end)
        times = ticks["time"].dt.as_unit("ns").astype("int64")
        stored[symbol] = volumes(
            zip(times, *(ticks[n] for n in ("price", "size", "side")), strict=True)
        )
        true[symbol] = true_volumes(venue, symbol, start, end)
    return stored, true
