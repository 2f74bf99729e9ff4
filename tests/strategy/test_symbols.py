import pytest

from strategy.errors import PennantError
from strategy.symbols import normalise_symbol


@pytest.mark.parametrize("text", ["BTC/USDT", "btc_usdt", "BTC-USDT", "BTCUSDT", "BTC/USDT:USDT"])
def test_every_spelling_is_one_symbol(text):
    assert normalise_symbol(text) == "BTCUSDT"


@pytest.mark.parametrize("text", ["", "/", "BTC.USDT", "A" * 31])
def test_what_is_not_a_symbol_is_refused(text):
    with pytest.raises(PennantError, match="not a symbol"):
        normalise_symbol(text)
