import numpy as np
import pandas as pd
import pytest

from pennant.strategy.data.bars import as_bars, bars_from_ticks, coarsen, fill_empty_bars, traded
from pennant.strategy.times import MINUTE
from tests.strategy.markets import at, candles, instants, ticks, walk

OHLCV = ["open", "high", "low", "close", "volume"]


def test_bars_from_real_trades_equal_the_exchanges_candles(real_data):
    folder = real_data / "formats" / "freqtrade"
    trades = pd.read_feather(folder / "XRP_ETH-trades.feather")
    expected = pd.read_feather(folder / "XRP_ETH-1m.feather")
    times = pd.to_datetime(trades["timestamp"], unit="ms", utc=True)
    bars = bars_from_ticks(trades.assign(time=times, size=trades["amount"], side=0), MINUTE)
    assert len(bars) == len(expected) == 2469
    np.testing.assert_array_equal(instants(bars["time"]), instants(expected["date"]))
    np.testing.assert_array_equal(bars[OHLCV], expected[OHLCV])


def test_a_bar_holds_its_open_instant_and_not_its_close():
    frame = ticks((0, 10), (20, 13), (30, 9), (59.999, 11), (60, 50))
    bars = bars_from_ticks(frame.assign(size=[1, 2, 3, 4, 5], side=[1, 1, -1, -1, 1]), MINUTE)
    assert instants(bars["time"]).tolist() == [at(0), at(1)]
    assert bars[OHLCV].to_numpy().tolist() == [[10, 13, 9, 11, 10], [50, 50, 50, 50, 5]]
    assert bars[["vwap", "trades", "signed_volume"]].iloc[0].tolist() == [10.7, 4, -4]


@pytest.mark.parametrize("bad", [0, -1, np.nan, np.inf])
def test_a_tick_with_an_impossible_price_is_set_aside(bad):
    bars = bars_from_ticks(ticks((0, 10), (1, bad), (2, 11), (70, bad)), MINUTE)
    assert bars[OHLCV].to_numpy().tolist() == [[10, 11, 10, 11, 2]]


def test_a_missing_side_spoils_only_its_own_bars_signed_volume():
    frame = ticks((0, 10), (1, 11), (60, 12)).assign(size=2, side=np.array([1, None, -1]))
    np.testing.assert_array_equal(bars_from_ticks(frame, MINUTE)["signed_volume"], [np.nan, -2])


def test_a_blank_side_or_count_is_read_as_the_store_reads_it():
    frame = ticks((0, 10), (20, 11)).assign(side=[-1, np.nan], trades=[3, np.nan])
    (bar,) = bars_from_ticks(frame, MINUTE).itertuples()
    assert (bar.trades, bar.last_sell, bar.last_buy) == (4, 10, 11)


def test_no_ticks_make_no_bars():
    assert fill_empty_bars(coarsen(bars_from_ticks(ticks(), MINUTE), 5 * MINUTE), MINUTE).empty


def test_an_empty_minute_repeats_the_last_close_with_no_volume():
    frame = ticks((0, 10), (5, 12), (130, 11)).assign(side=-1)
    empty = fill_empty_bars(bars_from_ticks(frame, MINUTE), MINUTE).iloc[1]
    assert empty[[*OHLCV, "trades", "signed_volume"]].tolist() == [12, 12, 12, 12, 0, 0, 0]
    assert np.isnan(empty["vwap"])


def test_what_a_source_lacks_is_missing_and_never_zero():
    bars = fill_empty_bars(as_bars(candles(10, None, 11)), MINUTE)
    assert bars[["vwap", "trades", "signed_volume"]].isna().all(axis=None)
    assert bars_from_ticks(ticks((0, 10)), MINUTE)["signed_volume"].isna().all()


def test_merged_minutes_equal_longer_bars_built_from_the_ticks():
    frame = walk(3)["A"]
    minutes = fill_empty_bars(bars_from_ticks(frame, MINUTE), MINUTE)
    pd.testing.assert_frame_equal(
        coarsen(minutes, 5 * MINUTE), bars_from_ticks(frame, 5 * MINUTE), rtol=1e-12
    )


def test_filling_a_year_of_empty_bars_keeps_the_last_one():
    times = pd.to_datetime(["2024-01-01", "2025-01-01"], utc=True)
    bars = bars_from_ticks(pd.DataFrame({"time": times, "price": [1.0, 2.0], "size": 1.0}), MINUTE)
    full = fill_empty_bars(bars, MINUTE)
    assert (len(full), full["close"].iloc[-1]) == (366 * 1440 + 1, 2.0)


def test_a_candle_whose_price_moved_has_traded_whatever_its_volume():
    rows = candles((100, 101, 99, 100), 100, (100, 103, 90, 94), 94, 95, 95, 95, 95)
    hours = as_bars(rows.assign(volume=[2, 0, 0, 0, 0, 0, 0, 0], vwap=[100, *[np.nan] * 7]))
    assert traded(hours).tolist() == [True, False, True, False, True, False, False, False]
    merged = coarsen(hours, 4 * MINUTE)[["open", "high", "low", "close", "volume", "vwap"]]
    np.testing.assert_array_equal(merged, [[100, 103, 90, 94, 2, 100], [95, 95, 95, 95, 0, np.nan]])
