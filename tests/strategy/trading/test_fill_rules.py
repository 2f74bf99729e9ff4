"""Tables of prices, each with the trade that it must give.

The buy is signalled at 0. Unless a test says otherwise, the lines start at ±2% and close in by
0.2% a minute, the latency is 2 seconds and nothing is charged.
"""

import pytest

from pennant.strategy.times import DAY, MINUTE, SECOND
from pennant.strategy.trading.book import Book
from pennant.strategy.trading.leg import Leg, Order
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position, Watch
from pennant.strategy.trading.quote import Quote
from tests.strategy.markets import T0, at, candles, settings_with, tape_of, ticks


def bought(symbols, changes=None, half_spread=0.0):
    settings, share = settings_with(changes or {}), 1 / len(symbols)
    legs = [
        Leg(s, share, half_spread, Quote(50 if s == "B" else 100, T0), Order(T0, share))
        for s in symbols
    ]
    lines = Lines(0.02, -0.02, 10 * MINUTE, 0)
    return Position("one", 1, T0, legs, lines, settings.costs, Watch(T0), stake=1)


def followed(frames, changes=None, bar=MINUTE, half_spread=0.0):
    position = bought(frames, changes, half_spread)
    book = Book(positions=[position])
    book.advance({"one": tape_of(frames, bar)}, T0 + 3 * DAY)
    assert (book.account.cash, book.account.units) == (pytest.approx(1 + position.net_return), {})
    return position


def outcome(position, unit):
    """The reason, the times of the sell signal and of the exit, and the gross return in %."""
    times = [(time - T0) / unit for time in (position.sell.time, position.exit_time)]
    return position.reason, *times, round(100 * position.gross_return, 9)


ONE_COIN = {
    "a high on the line sells at the line": ([(100, 102, 99, 100)], ("stop_profit", 1, 1, 2)),
    "a high beyond it earns no more": ([(100, 109, 99, 108)], ("stop_profit", 1, 1, 2)),
    "a low on the line sells at the line": ([(100, 101, 98, 100)], ("stop_loss", 1, 1, -2)),
    "both lines in one candle is the loss": ([(100, 103, 97, 103)], ("stop_loss", 1, 1, -2)),
    "a gap through the stop sells at the open": ([100, (95, 103, 95, 99)], ("stop_loss", 1, 1, -5)),
    "an open above the line comes before the low": (
        [100, (103, 103, 90, 90)],
        ("stop_profit", 1, 1, 3),
    ),
    "the lines keep their value through the bar": (
        [(100, 101.9, 98.1, 100), (100, 101.9, 100, 100)],
        ("stop_profit", 2, 2, 1.8),
    ),
    "a line that falls on a flat price sells at the price": (
        [100, *[100.5] * 12],
        ("stop_profit", 8, 8, 0.5),
    ),
    "the apex sells at the next open": ([*[100] * 10, (99, 105, 95, 104)], ("apex", 10, 10, -1)),
    "a buy waits for the next candle, and so does the triangle": (
        [None, None, 200, (200, 210, 200, 200)],
        ("stop_profit", 4, 4, 1.8),
    ),
    "a line reached in silence sells at the next open": (
        [(100, 101, 100, 101), *[None] * 6, 97, 1],
        ("stop_profit", 5, 7, -3),
    ),
    "a low of zero triggers nothing": (
        [100, (100, 100, 0, 100), *[100] * 9],
        ("apex", 10, 10, 0),
    ),
    "a delisted coin is written off": ([100], ("write_off", 10, 70 + 2 / 60, -5)),
}


@pytest.mark.parametrize(("rows", "expected"), ONE_COIN.values(), ids=ONE_COIN)
def test_one_coin_on_candles(rows, expected):
    assert outcome(followed({"A": candles(*rows)}), MINUTE) == pytest.approx(expected)


TWO_COINS = {
    "lows that may not have met still count": (
        [(100, 100, 97, 100)],
        [(50, 50, 49.5, 50)],
        ("stop_loss", 1, 1, -2),
    ),
    "highs that may not have met prove nothing": (
        [(100, 103, 100, 100), *[100] * 10],
        [(50, 51.5, 50, 50), *[50] * 10],
        ("apex", 10, 10, 0),
    ),
    "the closes prove the profit": (
        [(100, 103, 99, 103)],
        [(50, 51, 49.5, 51)],
        ("stop_profit", 1, 1, 2),
    ),
    "one high with the other's low proves the profit": (
        [(100, 105, 100, 100)],
        [(50, 50, 49.5, 50)],
        ("stop_profit", 1, 1, 2),
    ),
    "one coin's fall is offset by the other's rise": (
        [100, 90, 90],
        [50, 55, 58],
        ("stop_profit", 2, 2, 3),
    ),
    "the triangle starts at the last fill": (
        [100] * 14,
        [None, None, None, *[50] * 11],
        ("apex", 13, 13, 0),
    ),
    "a silent coin is sold at its own next open": (
        [100, (100, 100, 90, 90)],
        [50, None, None, 49, 1],
        ("stop_loss", 2, 3, (-3.6 - 2) / 2),
    ),
    "a buy that half fills is sold again": (
        [*[100] * 6, 104],
        [*[None] * 9, 50],
        ("partial_fill", 6, 6, 2),
    ),
}


@pytest.mark.parametrize(("first", "second", "expected"), TWO_COINS.values(), ids=TWO_COINS)
def test_two_coins_on_candles(first, second, expected):
    position = followed({"A": candles(*first), "B": candles(*second)})
    assert outcome(position, MINUTE) == pytest.approx(expected)


TICKS = {
    "orders fill at the first trade after the latency": (
        {"A": [(0, 90), (2, 91), (3, 100), (10, 103), (12, 104), (13, 101)]},
        ("stop_profit", 10, 13, 1),
    ),
    "ticks decide that the high came first": (
        {"A": [(3, 100), (10, 103), (15, 103), (20, 97)]},
        ("stop_profit", 10, 15, 3),
    ),
    "ticks decide that the low came first": (
        {"A": [(3, 100), (10, 97), (15, 97), (20, 103)]},
        ("stop_loss", 10, 15, -3),
    ),
    "the lines move within a bar": (
        {"A": [(3, 100), (32, 101.9), (33, 101.9), (40, 101.9)]},
        ("stop_profit", 33, 40, 1.9),
    ),
    "the lines are checked at each bar close": (
        {"A": [(3, 100), (4, 100.5), (500, 100.5)]},
        ("stop_profit", 480, 500, 0.5),
    ),
    "the apex comes before a trade at the same instant": (
        {"A": [(3, 100), (603, 110), (610, 99)]},
        ("apex", 603, 610, -1),
    ),
    "impossible prices trigger nothing": (
        {"A": [(3, 0), (4, 100), (5, 0), (6, -1), (7, float("nan")), (700, 100)]},
        ("apex", 604, 700, 0),
    ),
    "a buy with no trade in time is given up": (
        {"A": [(0, 100), (302, 100)]},
        ("unfilled", 302, 302, 0),
    ),
    "each coin fills at its own next trade": (
        {"A": [(3, 100), (50, 105), (55, 104), (58, 1)], "B": [(30, 50), (51, 60), (90, 49)]},
        ("stop_profit", 50, 90, 1),
    ),
    "no line is watched until the last coin fills": (
        {"A": [(3, 100), (9, 80), (20, 100), (700, 100)], "B": [(30, 50), (700, 50)]},
        ("apex", 630, 700, 0),
    ),
    "a print far above sets off the sell, and is not what it sells at": (
        {"A": [(3, 100), (10, 1000), (13, 1000 / 9.9), (20, 90)]},
        ("stop_profit", 10, 13, 100 / 99),
    ),
    "a sell does not fill at a print far above": (
        {"A": [(3, 100), (700, 1000), (710, 101)]},
        ("apex", 603, 710, 1),
    ),
    "a buy does not fill at a print far below": (
        {"A": [(3, 10), (9, 100), (700, 100)]},
        ("apex", 609, 700, 0),
    ),
    "a jump that the next trade bears out is real": (
        {"A": [(3, 100), (700, 130), (710, 131)]},
        ("apex", 603, 710, 31),
    ),
    "a gap down is sold into at once": (
        {"A": [(3, 100), (700, 85), (710, 100)]},
        ("apex", 603, 700, -15),
    ),
    "a collapse is sold into as soon as a second trade shows it": (
        {"A": [(3, 100), (700, 30), (710, 10), (720, 9)]},
        ("apex", 603, 720, -91),
    ),
    "a redenomination is no return": (
        {"A": [(3, 100), (700, 100_000), (710, 101_000)]},
        ("apex", 603, 710, 1),
    ),
    "a coin that dies after one last low trade is written off from there": (
        {"A": [(3, 100), (10, 40)]},
        ("write_off", 10, 3612, -62),
    ),
    "only the coin that cannot be sold is written off": (
        {"A": [(3, 100), (700, 101)], "B": [(3, 50)]},
        ("write_off", 603, 4205, (1 - 5) / 2),
    ),
}


@pytest.mark.parametrize(("rows", "expected"), TICKS.values(), ids=TICKS)
def test_on_ticks(rows, expected):
    position = followed({symbol: ticks(*table) for symbol, table in rows.items()})
    assert outcome(position, SECOND) == pytest.approx(expected)


def test_even_with_no_latency_nothing_fills_at_the_price_that_caused_it():
    frames = {"A": ticks((0, 90), (1, 100), (5, 103), (5, 103), (6, 99))}
    assert outcome(followed(frames, {"costs.latency": "0s"}), SECOND) == ("stop_profit", 5, 6, -1)


def test_a_long_latency_does_not_use_up_the_time_to_sell():
    frames = {"A": ticks((130, 100), (140, 103), (270, 101))}
    position = followed(frames, {"costs.latency": "2min", "costs.sell_timeout": "1min"})
    assert outcome(position, SECOND) == ("stop_profit", 140, 270, 1)


def test_an_apex_inside_a_long_candle_waits_for_its_close_and_writes_nothing_off():
    position = followed({"A": candles(100, 101, bar=DAY)}, bar=DAY)
    assert outcome(position, DAY) == ("apex", 1, 1, 1)


def test_each_side_pays_the_fee_the_slippage_and_half_the_spread():
    costs = {"costs.fee": 0.001, "costs.slippage": 0.0002}
    position = followed({"A": candles(100, 103)}, costs, half_spread=0.0003)
    coins = 1000 / (100.05 * 1.001)
    assert position.gross_return == pytest.approx(0.03)
    assert position.net_return == pytest.approx(coins * 102.9485 * 0.999 / 1000 - 1)


def test_a_coin_that_never_filled_pays_nothing():
    position = followed({"A": candles(*[100] * 8), "B": candles(None)}, {"costs.fee": 0.01})
    assert position.net_return == pytest.approx((0.99 / 1.01 - 1) / 2)


def test_the_lines_run_straight_to_an_apex_away_from_zero():
    triangle = Lines(0.03, -0.01, 60 * MINUTE, 0.01)
    lines = [triangle.at(minutes * MINUTE) for minutes in (0, 15, 60, 90)]
    expected = [(0.03, -0.01), (0.025, -0.005), (0.01, 0.01), (0.01, 0.01)]
    assert lines == [pytest.approx(pair) for pair in expected]


def test_a_candle_is_not_read_before_its_close():
    position, tape = bought("A"), tape_of({"A": candles(100, 90)})
    book = Book(positions=[position])
    book.advance({"one": tape}, at(2) - 1)
    assert position.sell is None
    book.advance({"one": tape}, at(2))
    assert (position.exit_time, position.closed_at) == (at(1), at(2))


def test_with_no_trades_to_read_a_position_expires_only_once_its_apex_has_passed():
    position, tapes = bought("A"), {"one": tape_of({"A": ticks((3, 100))})}
    book = Book(positions=[position])
    book.advance(tapes, at(10, 3) - 1)
    assert position.sell is None
    position.watch.exits_deferred_until = now = at(11)
    book.advance(tapes, now)
    assert (position.sell.time, position.sell.reason, position.sell.late) == (now, "apex", True)
