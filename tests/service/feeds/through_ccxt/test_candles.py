"""Each exchange's candles, as far back as it gives them."""

import numpy as np
import pytest

from pennant.service.feeds.history import fill_candles
from pennant.service.progress import silent
from pennant.service.store import Store
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.times import DAY, HOUR, MINUTE, floor
from tests.service.feeds.through_ccxt.following import (
    NOW,
    each_venue,
    in_virtual_time,
    markets,
    opened,
)
from tests.standin.venues import Gate, Kraken

END = floor(NOW, MINUTE)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


async def warm_up(venue, store, start, end=END):
    async with opened(venue) as feed:
        await fill_candles(feed, store, venue.symbols, start, end, silent)


def assert_true(store, venue, coin, start):
    bars = store.bars(f"{coin}USDT", MINUTE, 0, END + HOUR)
    bars = bars[bars["volume"] > 0]
    truth = venue.markets[coin].candles(start, END - 1, NOW, empty=False)
    assert nanoseconds(bars["time"]).tolist() == [row[0] for row in truth]
    figures = bars[["open", "high", "low", "close", "volume"]].to_numpy()
    np.testing.assert_allclose(figures, [row[1:] for row in truth], rtol=1e-12)
    assert venue.violations == []


@each_venue
@in_virtual_time
async def test_a_thin_coins_candles_come_whole_from_its_listing_or_the_exchanges_limit(kind, store):
    async with kind(markets(150, past=30 * HOUR)) as venue:
        await warm_up(venue, store, END - 3 * DAY, END + HOUR)
        assert_true(store, venue, "BTC", END - 719 * MINUTE if kind is Kraken else 0)


@in_virtual_time
async def test_gate_gives_the_points_that_it_allows_and_the_rest_is_not_claimed(store):
    async with Gate(markets(900, past=8 * DAY)) as venue:
        await warm_up(venue, store, END - 135 * DAY)
        first = END - 9999 * MINUTE
        assert_true(store, venue, "BTC", first)
        assert store.missing("BTCUSDT", END - 135 * DAY, END) == [(END - 135 * DAY, first)]
        assert len(venue.requests) < 60


@in_virtual_time
async def test_a_range_that_is_refused_whole_ends_with_the_exchanges_reason(store, caplog):
    async with Gate(markets(900, past=9 * DAY)) as venue:
        await warm_up(venue, store, END - 9 * DAY, END - 8 * DAY)
    assert store.series() == []
    assert "Candlestick too long ago" in caplog.text


@each_venue
@in_virtual_time
async def test_a_coin_that_is_delisted_meanwhile_does_not_stop_the_others(kind, store, caplog):
    async with kind(markets(60, 60)) as venue, opened(venue) as feed:
        venue.delisted.add("BTC")
        await fill_candles(feed, store, venue.symbols, END - HOUR, END, silent)
        assert_true(store, venue, "ETH", END - HOUR)
    assert f"{kind.name} no longer trades BTCUSDT" in caplog.text
