"""One coin whose requests fail, or that is halted, on each exchange."""

import asyncio

import pytest

from pennant.service.store import Store
from pennant.strategy.times import MINUTE, SECOND
from tests.service.feeds.through_ccxt.following import (
    each_venue,
    following,
    in_virtual_time,
    markets,
    true_volumes,
    until,
)
from tests.service.feeds.through_ccxt.scenes import serving
from tests.standin.venues import Kraken, Okx


@each_venue
@pytest.mark.parametrize("status", [500, 200], ids=["error", "garbage"])
@in_virtual_time
async def test_trades_that_cannot_be_fetched_are_given_up_and_said_to_be_lost(kind, status):
    async with kind(markets(3, 0.1, future=3 * MINUTE)) as venue, following(venue) as feed:
        known, began = len(feed.lost), feed.last.until
        venue.failing["ETH"], venue.stream_down = (status, "<html>Oops</html>"), True
        venue.drop()
        await asyncio.sleep(15)  # For longer than a subscription's snapshot reaches back.
        venue.stream_down = False
        await until(lambda: venue.links)
        await feed.catch_up(seconds=60)
        ((symbol, start, end),) = feed.lost[known:]
        assert symbol == "ETHUSDT"
        await asyncio.sleep(10)
        now = await feed.catch_up(seconds=5)
        for coin, *span in (("BTCUSDT", began, now), (symbol, began, start), (symbol, end, now)):
            assert feed.volumes(coin, *span) == true_volumes(venue, coin, *span)


@in_virtual_time
async def test_a_coin_with_no_stream_either_is_stalled_and_then_rejoins():
    async with Okx(markets(3, 3)) as venue, following(venue) as feed:
        venue.failing["ETH"] = 500, "Oops"
        venue.barred.add("ETH")
        venue.drop()
        await until(lambda: feed.last.stalled, seconds=60)
        assert list(feed.last.stalled) == ["ETHUSDT"]
        await feed.catch_up(seconds=5)
        venue.failing.clear()
        await until(lambda: not feed.last.stalled, seconds=40)
        now = await feed.catch_up()
        assert feed.volumes("ETHUSDT", 0, now) == true_volumes(venue, "ETHUSDT", feed.since, now)


@pytest.mark.parametrize("kind", [Kraken, Okx], ids=lambda kind: kind.name)
@pytest.mark.usefixtures("workers_on_threads")
@in_virtual_time
async def test_a_held_pair_that_turns_inactive_is_halted_and_not_delisted(kind, tmp_path):
    async with (
        kind(markets(5, past=180 * MINUTE, future=10 * MINUTE)) as venue,
        serving(Store(tmp_path / "data"), venue) as service,
    ):
        signals = service.board.signals
        await until(lambda: signals().position and signals().position.entry_time)
        venue.stopped.add("BTC")
        await asyncio.sleep(61)
        assert signals().halted == ["BTCUSDT"]
        venue.failing["BTC"] = venue.unknown().args
        venue.drop()
        await asyncio.sleep(61)
        assert (signals().halted, signals().action) == (["BTCUSDT"], "hold")
        venue.stopped.clear()
        venue.failing.clear()
        await until(lambda: not signals().unavailable, seconds=61 + MINUTE / SECOND)
