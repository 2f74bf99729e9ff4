import numpy as np
import pytest

from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.errors import PennantError
from pennant.strategy.times import HOUR, MINUTE
from tests.strategy.markets import at, candles, market_of


def test_a_side_series_gets_its_symbols_one_spelling():
    side = SideSeries("funding", "btc-usdt", np.array([at(0)]), np.ones(1))
    market = market_of({"BTCUSDT": candles(1, 2)}, MINUTE, [side])
    assert market.side_series[0].symbol == "BTCUSDT"


def test_finer_candles_are_merged_into_bars():
    market = market_of({"A": candles((5, 9, 4, 6), (6, 7, 2, 3), 8, 0)}, 2 * MINUTE)
    assert market.times.tolist() == [at(2), at(4)]
    prices = [market[name][:, 0].tolist() for name in ("open", "high", "low", "close")]
    assert prices == [[5, 8], [9, 8], [2, 8], [3, 8]]


@pytest.mark.parametrize(
    ("frames", "way_out"),
    [
        ({"A": candles(1, 2, 3, bar=HOUR)}, "data.bar=1h"),
        ({"A": candles(1, 2, start=at(seconds=59))}, "each candle's open"),
    ],
)
def test_a_frame_that_would_be_misread_is_refused(frames, way_out):
    with pytest.raises(PennantError, match=way_out):
        market_of(frames, MINUTE)
