"""What `pennant check` says of each exchange's stand-in."""

import asyncio
import time

import pytest

from pennant.service.checkup.exchange import TOPICS, try_exchange
from pennant.service.config.loading import ConfigSource
from pennant.strategy.times import HOUR, MINUTE
from tests.service.feeds.through_ccxt.following import each_venue, in_virtual_time, markets
from tests.standin.venues import Bybit, Kraken

SECONDS = 44


async def check(venue):
    symbols, findings = f"symbols={','.join(venue.symbols)}", []
    config, began = (
        ConfigSource(assignments=(*venue.assignments(), symbols)).load(),
        time.monotonic(),
    )
    await try_exchange(config, SECONDS, findings.append)
    assert time.monotonic() - began < SECONDS + 2
    return {finding.topic: f"{finding.level}: {finding.text}" for finding in findings[::-1]}


def busy(past=HOUR):
    return markets(1, 3, 30, 60, 600, past=past, future=2 * MINUTE)


@each_venue
@in_virtual_time
async def test_a_sound_exchange_has_no_fault_and_no_limit_is_broken(kind):
    async with kind(busy()) as venue:
        said = await check(venue)
    assert said.keys() == set(TOPICS)
    assert [topic for topic in TOPICS if not said[topic].startswith("ok")] == ["History"], said
    assert "a model needs 12.5 hours" in said["History"]
    assert not venue.violations


@each_venue
@pytest.mark.parametrize("trouble", ["down", "mute", "dropped"])
@in_virtual_time
async def test_a_bad_stream_is_a_fault_though_rest_could_cover_for_it(kind, trouble):
    async def spoil(venue):
        while trouble != "down":
            await asyncio.sleep(0.01 if trouble == "mute" else 2.5)
            venue.mute() if trouble == "mute" else venue.drop()

    # Only Kraken's rate limit makes the requests for history compete with the stream's.
    async with kind(busy(HOUR if kind is Kraken else MINUTE // 2)) as venue:
        venue.stream_down = trouble == "down"
        spoiling = asyncio.create_task(spoil(venue))
        said = await check(venue)
        spoiling.cancel()
    assert said["Stream"].startswith("fault"), said


@in_virtual_time
async def test_trades_that_the_stream_leaves_out_are_noticed():
    async with Bybit(busy()) as venue:
        venue.skips["BTC"] = 3
        assert "REST has trades of BTCUSDT" in (await check(venue))["Stream"]


@each_venue
@in_virtual_time
async def test_a_quiet_market_is_only_a_warning(kind):
    async with kind(markets(60, future=-MINUTE)) as venue:
        assert (await check(venue))["Stream"].startswith("warning")


@in_virtual_time
async def test_krakens_short_history_is_measured():
    async with Kraken(markets(20, past=30 * HOUR)) as venue:
        assert "candles from 12.0 hours ago" in (await check(venue))["History"]
