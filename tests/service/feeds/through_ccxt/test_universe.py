"""Hours, days, listings and a universe, from each exchange."""

import time

import numpy as np
import pytest

from pennant.service.backtests.choice import Choice
from pennant.service.config.loading import ConfigSource
from pennant.service.feeds.history import fill_candles
from pennant.service.feeds.universe import fill_universe, stored_members
from pennant.service.progress import silent
from pennant.service.store import Store
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.times import DAY, HOUR, floor
from tests.service.feeds.ranked import SMALL
from tests.service.feeds.through_ccxt.following import (
    NOW,
    each_venue,
    in_virtual_time,
    markets,
    opened,
)
from tests.standin.venues import Bybit, Kraken, Market
from tests.standin.venues.market import Fill


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@each_venue
@in_virtual_time
async def test_hours_and_days_come_whole_and_what_is_not_there_is_asked_for_once(kind, store):
    async with kind(markets(3000, past=40 * DAY)) as venue, opened(venue) as feed:
        for bar in (DAY, HOUR):
            end = floor(NOW, bar)
            await fill_candles(feed, store, venue.symbols, NOW - 60 * DAY, NOW, silent, bar)
            bars = store.bars("BTCUSDT", bar, 0, NOW).query("volume > 0")
            start = end - 719 * bar if kind is Kraken else 0
            truth = venue.markets["BTC"].candles(start, end - 1, NOW, empty=False, bar=bar)
            assert nanoseconds(bars["time"]).tolist() == [row[0] for row in truth]
            figures = bars[["open", "high", "low", "close", "volume"]].to_numpy()
            np.testing.assert_allclose(figures, [row[1:] for row in truth], rtol=1e-12)
            venue.requests.clear()
            await fill_candles(feed, store, venue.symbols, NOW - 60 * DAY, NOW - DAY, silent, bar)
            assert venue.requests == []
        assert venue.violations == []


@each_venue
@in_virtual_time
async def test_listings_are_fresh_and_give_the_tick(kind):
    async with kind(markets(60, 60)) as venue, opened(venue) as feed:
        venue.stopped.add("ETH")
        venue.markets["NEW"] = venue.markets["BTC"]
        listings = await feed.listings()
        assert [page async for page in feed.candles("NEWUSDT", NOW - HOUR, NOW)]
    assert {s for s, one in listings.items() if one.trading} == {"BTCUSDT", "NEWUSDT"}
    btc = listings["BTCUSDT"]
    assert (btc.quote, btc.bid(90.12349, 100)) == ("USDT", 90.1234)


@in_virtual_time
async def test_kraken_gives_a_universe_in_two_minutes_and_says_what_it_lacks(store, caplog):
    def market(size):
        return Market(Fill(NOW - n * DAY - HOUR, 100 + n % 3, size, True) for n in range(200))

    coins = {f"C{n:03}": market(n + 1) for n in range(200)}
    strategies = Choice.of(
        ConfigSource(None, assignments=tuple(SMALL)).load(), ["portfolio"]
    ).strategies
    async with Kraken(coins) as venue, opened(venue) as feed:
        began = time.monotonic()
        members = await fill_universe(feed, store, strategies, [], NOW, NOW + 1, silent)
        assert time.monotonic() - began < 120  # Virtual seconds: the exchange's pace alone.
        assert venue.violations == []
    assert max(members["dip"].items())[1] == ("C199USDT", "C198USDT")
    assert "60 of its 200 pairs" in caplog.text
    assert "of the 1h candles wanted for 2 of 2 coins" in caplog.text


@in_virtual_time
async def test_what_the_exchange_calls_a_share_is_left_out_live_and_in_a_backtest(store):
    def market(size):
        return Market(Fill(NOW - n * DAY - HOUR, 100 + n % 3, size, True) for n in range(250))

    coins = {"ACMEX": market(3), "AAA": market(2), "BBB": market(1)}
    trend = Choice.of(ConfigSource(None, assignments=tuple(SMALL)).load(), ["trend"]).strategies
    async with Bybit(coins) as venue, opened(venue) as feed:
        # As in a store that was filled before listings were kept.
        await fill_candles(feed, store, venue.symbols, NOW - 250 * DAY, NOW, silent, DAY)
        terms = store, trend, venue.symbols, NOW, NOW + 1
        assert max(stored_members(*terms)["trend"].items())[1] == ("ACMEXUSDT", "AAAUSDT")
        venue.shares = ["ACMEX"]
        live = await fill_universe(feed, store, trend, [], NOW, NOW + 1, silent)
    assert max(live["trend"].items())[1] == ("AAAUSDT", "BBBUSDT")
    assert stored_members(*terms) == live
    store.remove("ACMEXUSDT", None)
    assert sorted(store.listed_pairs()) == ["AAAUSDT", "BBBUSDT"]
