import numpy as np
import pytest

from pennant.strategy.errors import PennantError
from pennant.strategy.side_series import SideSeries
from pennant.strategy.times import HOUR, MINUTE
from tests.strategy.markets import at, candles, market_of, tape_of, ticks


def test_ticks_are_put_in_order_and_symbols_get_one_spelling():
    side = SideSeries("funding", "btc-usdt", np.array([at(0)]), np.ones(1))
    tape = tape_of({"btc/usdt": ticks((70, 3), (0, 1), (5, 2))}, MINUTE, [side])
    market = tape.market
    assert market.symbols == ("BTCUSDT",) == (market.side_series[0].symbol,)
    assert market["close"][:, 0].tolist() == [2, 3]
    assert tape.ticks("BTCUSDT", at(0), at(1)).prices.tolist() == [1, 2]


def test_finer_candles_are_merged_into_bars():
    market = market_of({"A": candles((5, 9, 4, 6), (6, 7, 2, 3), 8, 0)}, 2 * MINUTE)
    assert market.times.tolist() == [at(2), at(4)]
    prices = [market[name][:, 0].tolist() for name in ("open", "high", "low", "close")]
    assert prices == [[5, 8], [9, 8], [2, 8], [3, 8]]


@pytest.mark.parametrize(
    ("frames", "way_out"),
    [
        ({"A": candles(1, 2, 3, bar=HOUR)}, "set data.bar to 1h"),
        ({"A": candles(1, 2, start=at(seconds=59))}, "each candle's open"),
        ({"A": candles(1, 2, bar=0)}, "drop the repeats"),
        ({"A": candles(1).drop(columns="low")}, "no column low"),
        ({"A": ticks((0, 1)).assign(time=1735689600000)}, "to_datetime"),
        ({"A": ticks((0, 1)).assign(side=True)}, "1 for a taker buy"),
        ({"A": ticks((0, 1)).assign(side="buy")}, "1 for a taker buy"),
        ({"A/B": candles(1), "ab": candles(1)}, "given twice"),
    ],
)
def test_a_frame_that_would_be_misread_is_refused(frames, way_out):
    with pytest.raises(PennantError, match=way_out):
        market_of(frames, MINUTE)
