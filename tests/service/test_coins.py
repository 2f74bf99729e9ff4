"""What is kept out of a universe: by its name, by its price, and by the exchange's listing."""

import json

import numpy as np
import pandas as pd
import pytest

import pennant
from pennant.service.coins import identify
from pennant.service.feeds.binance import rows as binance_rows
from pennant.service.feeds.listing import pairs_of
from pennant.service.universe import find_members
from pennant.strategy.parts import Strategy
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, parse_time
from tests.strategy.markets import in_memory

JUNE, JULY = parse_time("2023-06-01"), parse_time("2023-07-01")
DAYS = 200
PLAIN = {"compute.workers": 1, "rule.options.model": False}


def walk(seed, daily, drift=0.0):
    return np.exp(np.random.default_rng(seed).normal(drift, daily, DAYS).cumsum())


def days(closes):
    prices = dict.fromkeys(("open", "high", "low", "close"), closes)
    times = pd.date_range("2023-01-01", periods=DAYS, tz="UTC")
    return pd.DataFrame({"time": times, **prices, "volume": 1e6 / closes})


def members(closes, month=JUNE, **universe):
    history = in_memory({symbol: days(one) for symbol, one in closes.items()})
    strategy = Strategy.of(Settings(universe={"top": 20, **universe}, model={"recipe": "swing"}))
    found = find_members(history, list(closes), [strategy], JUNE, JULY + DAY)
    return sorted(found[strategy.name][month])


def kinds(symbols):
    return {pair.kind for pair in identify(symbols, {}).values()}


@pytest.mark.parametrize(
    ("kind", "bases"),
    {
        "stablecoin": "USDC BUSD FDUSD DAI EUR BIDR IDRT BRZ HKD UST",
        "metal": "PAXG XAUT",
        "wrapped": "WBTC BTCB LSETH",
        "leveraged": "BTCUP ETHBEAR SOL3L BULL",
        "share": "SNDKB SOXLB SPCXB TSLAX NVDAON",
        "": "BTC JUP SYRUP WLD SUPER 1000SATS BNB ARB SHIB CKB TRX AVAX SPX STX RON U T SUSHI",
    }.items(),
)
@pytest.mark.parametrize("quote", ["USDT", "USD", "TRY"])
def test_a_name_shows_what_is_not_a_coin(kind, bases, quote):
    assert kinds(base + quote for base in bases.split()) == {kind}


def test_a_peg_is_told_by_its_price_whatever_its_name():
    closes = {
        "UUSDT": walk(0, 0.0002),
        "ONEUSDT": np.ones(DAYS),
        "LEUUSDT": 0.2 * walk(1, 0.004),
        "CALMUSDT": walk(2, 0.011),
        "RONUSDT": walk(3, 0.04),
    }
    assert members(closes) == ["CALMUSDT", "RONUSDT"]


def test_a_peg_is_judged_by_what_was_known_when_the_month_was_settled():
    breaks = np.where(np.arange(DAYS) < 150, 1, walk(0, 0.1))  # From the last day of May.
    closes = {"UUSDT": breaks, "AUSDT": walk(1, 0.03)}
    assert members(closes) == ["AUSDT"]
    assert members(closes, JULY) == ["AUSDT", "UUSDT"]


def test_a_few_still_days_do_not_make_a_coin_a_peg():
    closes = {"AUSDT": walk(0, 0.004), "UUSDT": walk(1, 0.0001)}
    assert members(closes, min_age="10d", window="10d") == ["AUSDT"]


def test_a_copy_is_named_after_its_coin_and_follows_it():
    coin = walk(0, 0.04)
    closes = {
        "AXLUSD": coin,
        "WAXLUSD": 1.1 * coin * walk(1, 0.001),
        "AXLFIUSD": walk(2, 0.04),
        "TWINUSD": coin * walk(3, 0.004),
    }
    assert members(closes) == ["AXLFIUSD", "AXLUSD", "TWINUSD"]


def test_in_a_currency_that_moves_a_dollar_peg_is_told_by_the_dollar():
    dollar = 20 * walk(0, 0.02)
    closes = {"USDTTRY": dollar, "UTRY": dollar * walk(1, 0.0005), "ATRY": dollar * walk(2, 0.03)}
    assert members(closes) == ["ATRY"]


def test_a_coin_that_is_calm_against_bitcoin_is_no_peg():
    assert members({"ETHBTC": walk(0, 0.004), "NEWBTCBTC": walk(1, 0.001)}) == ["ETHBTC"]


def test_in_dollars_wrapped_bitcoin_and_gold_are_neither_held_nor_the_benchmark():
    def run(closes):
        frames = {symbol: days(one) for symbol, one in closes.items()}
        return pennant.backtest(frames, "2023-06-01", strategy="trend", settings=PLAIN).result

    coins = {"BTC-USD": walk(0, 0.02, 0.01), "SHIB-USD": walk(1, 0.02, 0.01)}
    result = run(coins | {"BTCB-USD": walk(2, 0.02, 0.02), "XAUT-USD": walk(3, 0.02, 0.02)})
    assert sorted(result.summary.coins_held) == ["BTCUSD", "SHIBUSD"]
    assert result.benchmarks.btc.net_return == run(coins).benchmarks.btc.net_return


@pytest.fixture
def recorded(real_data):
    if not (folder := real_data.parent / "recordings").is_dir():
        pytest.skip("the recorded listings are not beside the checkout")
    return lambda name: json.loads((folder / f"{name}.json").read_text())


def through_ccxt(exchange, route, reply):
    """The pairs of a recorded reply, as ccxt reads it."""
    ccxt = pytest.importorskip("ccxt")
    from pennant.service.feeds.through_ccxt.venues import listing_from

    api = getattr(ccxt, exchange)({"options": {"fetchMarkets": {"types": ["spot"]}}})
    api.request = lambda path, *_, **__: reply if path == route else {"result": {}}
    markets = api.fetch_markets()
    return pairs_of({one["base"] + one["quote"]: listing_from(one, api) for one in markets})


def test_bybits_recorded_listing_marks_its_shares(recorded):
    reply = recorded("bybit-spot-instruments-2026-08")
    pairs = through_ccxt("bybit", "v5/market/instruments-info", reply)
    shares = {row["symbol"] for row in reply["result"]["list"] if row["symbolType"] == "xstocks"}
    assert {symbol for symbol, pair in pairs.items() if pair.kind} == shares != set()
    assert {s for s, pair in identify(pairs, {}).items() if pair.kind == "share"} == shares


@pytest.mark.parametrize(("asset_class", "kind"), [("currency", ""), ("tokenized_asset", "share")])
def test_krakens_recorded_listing_gives_the_base_and_its_class(recorded, asset_class, kind):
    reply = recorded("kraken-asset-pairs")
    reply["result"]["XBTUSDT"]["aclass_base"] = asset_class
    assert through_ccxt("kraken", "AssetPairs", reply) == {"BTCUSDT": ("BTC", "USDT", kind)}


def test_coinbases_recorded_dollar_pairs_are_cut_rightly_by_their_names_alone(recorded):
    rows = recorded("coinbase-products-2026-08")["products"]
    bases = [row["base_currency_id"] for row in rows if row["quote_currency_id"] == "USD"]
    pairs = identify([f"{base}USD" for base in bases], {}).values()
    assert [pair.base for pair in pairs] == bases
    assert sorted(pair.base for pair in pairs if pair.kind and "USD" not in pair.base) == [
        *("CBETH", "DAI", "JITOSOL", "LSETH", "MSOL", "PAX", "PAXG"),
    ]


def test_binances_recorded_listing_marks_its_leveraged_tokens(recorded):
    rows = recorded("binance-exchangeinfo-usdt-2023-04")["symbols"]
    pairs = pairs_of({row["symbol"]: binance_rows.listing_from(row) for row in rows})
    marked = [symbol for symbol, pair in pairs.items() if pair.kind]
    assert len(marked) == 40
    assert kinds(marked) == {"leveraged"}
