"""All of the account buys A at 100, at the start of minute 1."""

import pytest

from pennant.strategy.results.performance import summarise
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


def test_the_mean_trade_and_the_coins_held_weigh_each_trade_by_its_size():
    frames = {"A": candles(100, 100, 104, 104), "B": candles(100, 100, 96, 96)}
    run = played(frames, {1: {"A": 0.3, "B": 0.1}, 3: {}})
    summary = summarise(track_of(tape_of(frames), run.events, T0, at(5)))
    assert (summary.net_return, summary.mean_trade) == pytest.approx((0.008, 0.02))
    assert summary.coins_held == pytest.approx({"A": 0.75, "B": 0.25})
