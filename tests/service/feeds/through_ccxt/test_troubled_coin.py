"""One coin whose requests fail, or that is halted, on each exchange."""

import asyncio
from functools import partial

import pytest

from pennant.service.store import Store
from pennant.strategy.times import MINUTE, SECOND
from tests.service.feeds.through_ccxt.following import (
    NOW,
    each_venue,
    following,
    in_virtual_time,
    markets,
    opened,
    true_volumes,
    until,
)
from tests.service.feeds.through_ccxt.scenes import serving
from tests.standin.venues import Bitstamp, Kraken, Okx


@each_venue
@pytest.mark.parametrize("status", [500, 200], ids=["error", "garbage"])
@in_virtual_time
async def test_trades_that_cannot_be_fetched_are_given_up_and_said_to_be_lost(kind, status):
    async with kind(markets(3, 0.2, future=3 * MINUTE)) as venue, following(venue) as feed:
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


@in_virtual_time
async def test_an_exchange_with_no_clock_is_asked_the_time_through_a_coin_that_answers():
    async with Bitstamp(markets(5, 5)) as venue:
        venue.failing["BTC"] = 500, "Oops"
        async with opened(venue) as feed:
            assert abs(await feed.time() - venue.now) <= SECOND


@pytest.mark.usefixtures("workers_on_threads", "slow_pulse")
@in_virtual_time
async def test_the_service_starts_though_every_request_about_one_coin_hangs(tmp_path):
    async with Okx(markets(5, 5, past=180 * MINUTE)) as venue:
        venue.hanging.add("BTC")
        async with serving(Store(tmp_path / "data"), venue) as service:
            assert venue.now < NOW + MINUTE
            assert list(service.snapshots.signals("threshold").unavailable) == ["BTCUSDT"]
            await until(lambda: service.snapshots.signals("threshold").position)
            assert list(service.snapshots.signals("threshold").target_weights) == ["ETHUSDT"]


@pytest.mark.usefixtures("workers_on_threads", "slow_pulse")
@in_virtual_time
async def test_a_coin_whose_candles_are_refused_is_named_and_asked_for_again(tmp_path):
    store = Store(tmp_path / "data")
    async with Okx(markets(3, 3, past=180 * MINUTE, future=5 * MINUTE)) as venue:
        venue.failing["ETH"] = 404, "Not found"
        async with serving(store, venue) as service:
            signals = partial(service.snapshots.signals, "threshold")
            assert "candles cannot be fetched" in signals().unavailable["ETHUSDT"]
            venue.failing.clear()
            await until(lambda: not signals().unavailable)
            assert not store.missing("ETHUSDT", NOW - 60 * MINUTE, NOW - MINUTE)


@pytest.mark.parametrize("kind", [Kraken, Okx], ids=lambda kind: kind.name)
@pytest.mark.usefixtures("workers_on_threads", "slow_pulse")
@in_virtual_time
async def test_a_held_pair_that_turns_inactive_is_halted_and_not_delisted(kind, tmp_path):
    async with (
        kind(markets(5, past=180 * MINUTE, future=10 * MINUTE)) as venue,
        serving(Store(tmp_path / "data"), venue) as service,
    ):
        signals = partial(service.snapshots.signals, "threshold")
        await until(lambda: signals().position and signals().position.entry_time, every=1)
        venue.stopped.add("BTC")
        await asyncio.sleep(61)
        assert signals().halted == ["BTCUSDT"]
        venue.failing["BTC"] = venue.unknown().args
        venue.drop()
        await asyncio.sleep(61)
        assert (signals().halted, signals().action) == (["BTCUSDT"], "hold")
        venue.stopped.clear()
        venue.failing.clear()
        await until(lambda: not signals().unavailable, seconds=120, every=1)
