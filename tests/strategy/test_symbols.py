import pytest

from pennant.strategy.errors import PennantError
from pennant.strategy.symbols import check_one_quote, is_stablecoin, normalise_symbol, split_symbol


@pytest.mark.parametrize("text", ["BTC/USDT", "btc_usdt", "BTC-USDT", "BTCUSDT", "BTC/USDT:USDT"])
def test_every_spelling_is_one_symbol(text):
    assert normalise_symbol(text) == "BTCUSDT"


def test_a_symbol_may_be_in_any_script():
    assert normalise_symbol("币安人生/usdt") == "币安人生USDT"


@pytest.mark.parametrize("text", ["", "/", "BTC.USDT", "A" * 31, "BTC\u202eUSDT", "A&B", "A\nB"])
def test_what_is_not_a_symbol_is_refused(text):
    with pytest.raises(PennantError, match="not a symbol"):
        normalise_symbol(text)


@pytest.mark.parametrize(
    ("symbol", "parts"),
    {
        "BTCUSDT": ("BTC", "USDT"),
        "TUSDT": ("T", "USDT"),
        "DOTUSD": ("DOT", "USD"),
        "BTCTUSD": ("BTC", "TUSD"),
        "XRPRLUSD": ("XRP", "RLUSD"),
        "ETHXBT": ("ETH", "BTC"),
        "KRWBTC": ("BTC", "KRW"),
        "USDTTRY": ("USDT", "TRY"),
        "BTCUSDPERP": ("BTC", "USD"),
        "SIM.A": ("SIM.A", None),
        "BTC": ("BTC", None),
    }.items(),
)
def test_a_name_shows_its_quote_currency(symbol, parts):
    assert split_symbol(symbol) == parts


def test_currencies_and_what_is_pegged_to_them_are_stablecoins():
    stable = ["USDCUSDT", "BUSDUSDT", "FDUSDUSDT", "DAIUSD", "EURUSDT", "USDTUSD", "USDTTRY"]
    others = ["BTCUSDT", "TUSDT", "SUSHIUSDT", "DOTUSD", "USDTBTC", "BTCFDUSD", "SIM.A"]
    assert list(filter(is_stablecoin, stable + others)) == stable


@pytest.mark.parametrize(
    ("symbols", "named"),
    [
        (["BTCUSDT", "ETHBTC", "XRPKRW"], r"USDT \(BTCUSDT\) and BTC \(ETHBTC\) and KRW"),
        (["BTCUSDT", "ETHUSDC", "SOLUSDC"], "--symbols ETHUSDC,SOLUSDC"),
    ],
)
def test_coins_in_several_quote_currencies_are_refused(symbols, named):
    with pytest.raises(PennantError, match=named):
        check_one_quote(symbols)


def test_a_name_that_can_be_read_two_ways_is_read_as_the_others_are():
    with pytest.raises(PennantError, match=r"^[^;]*\(ETHEUR\)"):
        check_one_quote(["SHIBUSD", "BTCUSD", "ETHEUR"])
    assert check_one_quote(["SHIBUSD", "BTCUSD", "GOLD"]) is None
