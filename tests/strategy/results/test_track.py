"""All of the account buys A at 100, at the start of minute 1."""

import pytest

from tests.strategy.markets import T0, at, candles, tape_of, ticks, track_of
from tests.strategy.trading.scripts import played

LINES = {"exit.kind": "lines", "exit.options": {"take_profit": 0.02, "stop_loss": 0.1}}


def lowest(frame, answers=None):
    run = played({"A": frame}, {1: {"A": 1}} | (answers or {}), LINES)
    assert run.trades[0].closed_at
    return track_of(tape_of({"A": frame}), run.events, T0, at(5)).low.min()


def test_the_low_counts_a_dip_before_a_sale_in_the_same_bar():
    assert lowest(candles(100, 100, (100, 103, 92, 103), 103)) == pytest.approx(0.92)
    assert lowest(candles(100, (100, 103, 92, 103), 103)) == pytest.approx(0.92)
    prices = [(0, 100), (63, 100), (130, 97), (140, 94), (150, 98), (160, 102), (165, 102)]
    assert lowest(ticks(*prices)) == pytest.approx(0.94)


def test_the_low_leaves_out_a_fall_after_a_stop_or_after_a_sale_at_the_open():
    assert lowest(candles(100, 100, (100, 100, 80, 99), 99)) == pytest.approx(0.9)
    assert lowest(candles(100, 100, (100, 100, 80, 99), 99), {2: {}}) == pytest.approx(1)
