"""All of the account goes into A at minute 1, for 100. Each table has the sale that must follow."""

import pytest

from pennant.strategy.exits import Exit
from pennant.strategy.times import HOUR, MINUTE, SECOND
from pennant.strategy.trading.lines import Lines
from tests.strategy.markets import candles, ticks
from tests.strategy.trading.scripts import fills_of, played


class BreakEven(Exit):
    def lines(self, view, weights):
        return Lines(stop_loss=-0.03)

    def revise(self, view, holding):
        return Lines(stop_loss=0) if holding.gross_return > 0.01 else holding.lines


LINES = "lines", {"take_profit": 0.02, "stop_loss": 0.01, "time_limit": "20min"}
TRAILING, TIMED = ("trailing", {"distance": 0.02}), ("time_limit", {"after": "3min"})
NEXT_CLOSE, WORD, REVISED = ("next_close", {}), ("rule", {}), ("break_even", {})


def sale(frame, leaving, unit):
    changes = {"exit.kind": leaving[0], "exit.options": leaving[1]}
    run = played({"A": frame}, {1: {"A": 1}, 25: {}}, changes, break_even=BreakEven)
    (*_, bought, _), (time, _, _, price, worth) = fills_of(run, unit)
    assert (bought, run.engine.books.published.account.cash) == (100, pytest.approx(worth))
    return run.trades[0].reason, time, price


@pytest.mark.parametrize(
    ("leaving", "rows", "expected"),
    [
        (LINES, [*[101.9] * 12, (101, 103, 101, 101)], ("stop_profit", 14, 102)),
        (LINES, [(100, 103, 98, 100)], ("stop_loss", 2, 99)),
        (LINES, [97], ("stop_loss", 2, 97)),
        (LINES, [*[100] * 19, 101], ("time_limit", 21, 101)),
        (TRAILING, [(100, 100, 97, 100)], ("trailing_stop", 2, 98)),
        (TRAILING, [*[102] * 9, 104, (104, 104, 101, 103)], ("trailing_stop", 12, 101.92)),
        (TRAILING, [(100, 104, 100, 100), 99, 97], ("trailing_stop", 4, 97)),
        (TIMED, [96, 92, 93, 99], ("time_limit", 4, 93)),
        (NEXT_CLOSE, [(101, 104, 99, 103)], ("time_limit", 2, 101)),
        (WORD, [*[96] * 23, 97, 99], ("rule", 25, 97)),
        (REVISED, [99, (99, 99, 96, 99)], ("stop_loss", 3, 97)),
        (REVISED, [*[99] * 9, (99, 102, 98, 102), (102, 102, 99, 101)], ("stop_loss", 12, 100)),
    ],
)
def test_each_exit_on_candles(leaving, rows, expected):
    assert sale(candles(100, 100, *rows), leaving, MINUTE) == expected


@pytest.mark.parametrize(
    ("leaving", "rows", "expected"),
    [
        (LINES, [(900, 101.9), (901, 102), (902, 103), (904, 101)], ("stop_profit", 904, 101)),
        (LINES, [(70, 99), (75, 98)], ("stop_loss", 75, 98)),
        (LINES, [(1265, 100), (1266, 101)], ("time_limit", 1266, 101)),
        (TRAILING, [(70, 104), (130, 102), (140, 101.9), (150, 101)], ("trailing_stop", 150, 101)),
        (TRAILING, [(70, 104), (80, 100), (130, 98), (140, 97)], ("trailing_stop", 140, 97)),
        (TIMED, [(244, 99), (246, 98)], ("time_limit", 246, 98)),
        (NEXT_CLOSE, [(122, 99), (123, 101)], ("time_limit", 123, 101)),
        (WORD, [(100, 96), (1501, 97), (1503, 98)], ("rule", 1503, 98)),
        (REVISED, [(70, 102), (80, 99), (90, 102), (130, 100), (140, 99)], ("stop_loss", 140, 99)),
    ],
)
def test_each_exit_on_ticks(leaving, rows, expected):
    assert sale(ticks((0, 100), (63, 100), *rows), leaving, SECOND) == expected


def test_a_hold_of_weeks_keeps_its_lines_and_a_short_path():
    rows = [*[100] * 1500, (100, 100, 96, 100), 100]
    changes = {"data.bar": "1h", "exit.kind": "lines", "exit.options": {"stop_loss": 0.03}}
    run = played({"A": candles(*rows, bar=HOUR)}, {1: {"A": 1}}, changes, bars=1502)
    assert fills_of(run, HOUR) == [(1, "buy", "A", 100, 1), (1500, "sell", "A", 97, 0.97)]
    assert 500 < len(run.trades[0].watch.path) < 600
