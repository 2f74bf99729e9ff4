"""Markets that go by two names: Coinbase's USDC pairs, and the coins that ccxt renames."""

import asyncio

import pytest

from pennant.strategy.times import MINUTE
from tests.service.feeds.through_ccxt.following import NOW, following, in_virtual_time, opened
from tests.standin.venues import Coinbase, Kraken, Market


def busy(names):
    span = NOW - 5 * MINUTE, NOW + 5 * MINUTE
    return {name: Market.random(*span, 1, seed) for seed, name in enumerate(names)}


def coinbase(*followed):
    class InDollars(Coinbase):
        symbols = followed

    return InDollars(busy(["BTC-USD", "ETH-USD", "USDT-USD", "USDT-USDC"]))


@pytest.mark.parametrize(
    "symbols",
    ["BTCUSDC ETHUSDC", "BTCUSD BTCUSDC", "BTCUSDC BTCUSD ETHUSDC", "USDTUSDC USDTUSD BTCUSDC"],
)
@in_virtual_time
async def test_the_stream_alone_gives_each_pair_its_own_trades(symbols):
    async with coinbase(*symbols.split()) as venue, following(venue) as follower:
        venue.rest_down = True
        await asyncio.sleep(60)
        await follower.assert_true()


@pytest.mark.parametrize("rest_names_the_alias", [False, True])
@in_virtual_time
async def test_a_gap_longer_than_the_snapshot_is_filled_from_rest(rest_names_the_alias):
    async with coinbase("BTCUSDC", "BTCUSD", "ETHUSDC") as venue:
        venue.rest_names_the_alias = rest_names_the_alias
        async with following(venue, since=NOW - 3 * MINUTE) as follower:
            venue.drop()
            await follower.assert_true()
        async with opened(venue) as feed:
            assert len(await feed.latest_trades("BTCUSDC")) == 100


@pytest.mark.parametrize("followed", ["LUNA", "LUNC", "LUNA LUNC DOGE BTC"])
@in_virtual_time
async def test_krakens_stream_gives_a_renamed_coin_its_own_trades(followed):
    """ccxt's LUNC is Kraken's LUNA, and ccxt's LUNA is Kraken's LUNA2."""
    coins = {"LUNC": "LUNA", "LUNA": "LUNA2", "DOGE": "DOGE", "BTC": "BTC"}

    class ByCcxtsNames(Kraken):
        symbols = tuple(f"{coin}USDT" for coin in followed.split())

        def truth(self, symbol, start, end):
            return self.markets[coins[symbol.removesuffix("USDT")]].between(start, end)

    async with ByCcxtsNames(busy(coins.values())) as venue, following(venue) as follower:
        venue.rest_down = True
        await asyncio.sleep(60)
        await follower.assert_true()
