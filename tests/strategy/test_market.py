import numpy as np
import pytest

from pennant.strategy.data.market import Market
from pennant.strategy.times import MINUTE
from tests.strategy.markets import at, candles

nan = np.nan


def test_a_row_is_named_by_its_close_and_coins_are_lined_up_by_time():
    market = Market.from_bars({"B": candles(None, 5, 6), "A": candles(1, None, 3)}, MINUTE)
    assert market.symbols == ("A", "B")
    assert market.times.tolist() == [at(1), at(2), at(3)]
    np.testing.assert_array_equal(market["close"], [[1, nan], [nan, 5], [3, 6]])


def test_rows_beyond_what_is_held_read_as_silence():
    market = Market.from_bars({"A": candles(1, 2)}, MINUTE)
    np.testing.assert_array_equal(market.between(at(0), at(4))["close"].T, [[nan, 1, 2, nan]])
    np.testing.assert_array_equal(market.between(at(-9), at(-7))["close"].T, [[nan, nan]])
    np.testing.assert_array_equal(market.between(at(7), at(9))["close"].T, [[nan, nan]])


def test_a_price_stands_until_its_coin_is_stale():
    market = Market.from_bars({"A": candles(1, None, None, None, 2)}, MINUTE)
    np.testing.assert_array_equal(market.prices(at(1), at(6), 3 * MINUTE).T, [[1, 1, 1, nan, 2]])


def test_later_bars_are_joined_on_across_a_gap_or_an_overlap():
    market = Market.from_bars({"A": candles(1, 2)}, MINUTE)
    for start, expected in [(1, [1, 9]), (3, [1, 2, nan, 9])]:
        joined = market.followed_by(Market.from_bars({"A": candles(9, start=at(start))}, MINUTE))
        assert joined.first == at(1)
        np.testing.assert_array_equal(joined["close"][:, 0], expected)


@pytest.mark.parametrize("bad", [0, -1, nan, np.inf])
@pytest.mark.parametrize("column", ["open", "high", "low", "close"])
def test_a_candle_with_any_impossible_price_is_silence(column, bad):
    frame = candles(1, 2, 3)
    frame.loc[1, column] = bad
    np.testing.assert_array_equal(Market.from_bars({"A": frame}, MINUTE)["low"].T, [[1, nan, 3]])
