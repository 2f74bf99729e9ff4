import numpy as np

from pennant.service.feeds.protocol import Tick
from pennant.service.live.bars import close_bars
from pennant.service.live.ticks import TickBuffer, from_feed
from pennant.strategy.data.bars import VALUE_COLUMNS, bars_from_ticks
from pennant.strategy.data.market import Market
from pennant.strategy.data.simulation import simulate
from pennant.strategy.times import HOUR, MINUTE, parse_time

T = parse_time("2025-03-03")


def test_bars_closed_for_all_coins_at_once_equal_each_coins_own_to_the_bit():
    frames = simulate(T, T + HOUR, coins=4)
    frames["SIM.A"], frames["SIM.C"] = frames["SIM.A"][:0], frames["SIM.C"][50:90]
    symbols = tuple(frames)[:3]  # The fourth is followed only because it is held.
    ticks = [
        Tick(time.value, symbol, number, *row)
        for symbol, frame in frames.items()
        for number, (time, *row) in enumerate(frame[["time", "price", "size", "side"]].values)
    ]
    coins = {symbol: coin for coin, symbol in enumerate(frames)}
    closed = close_bars(from_feed(sorted(ticks), coins), symbols, MINUTE, T, T + HOUR)
    bars = {symbol: bars_from_ticks(frames[symbol], MINUTE) for symbol in symbols}
    expected = Market.from_bars(bars, MINUTE)
    assert (closed.first, len(closed)) == (T + MINUTE, 60)
    for name in VALUE_COLUMNS:
        np.testing.assert_array_equal(closed[name], expected[name])


def test_a_straggler_takes_its_place_in_the_buffer():
    buffer, coins = TickBuffer(["A", "B"]), {"A": 0, "B": 1}
    for rows in ([(10, "A", 1), (30, "B", 7)], [(20, "A", 2), (30, "A", 3), (40, "A", 4)]):
        buffer.add(from_feed([Tick(*row, row[2], 1, 1) for row in rows], coins))
    assert buffer.copy(0, 50)["id"].tolist() == [1, 2, 3, 7, 4]
    buffer.forget_before(20)
    assert [part.tolist() for part in buffer.of_coin("A", 0, 40)[:2]] == [[20, 30], [2, 3]]
