import re

import numpy as np
import pytest

from pennant.strategy.data.simulation import simulate
from pennant.strategy.results.performance import summarise
from pennant.strategy.results.result import Blocker
from pennant.strategy.results.verdict import verdict
from tests.strategy.markets import at, candles, result_of, settings_with, tape_of, told, track_of

NOTHING = summarise(track_of(tape_of({"A": candles(1)}), [], at(0), at(1)))


@pytest.mark.parametrize(
    ("trades", "net", "gross", "interval", "words"),
    [
        (100, 0.1, 0.2, (0.001, 0.002), "Made 10.0% after costs in 100 trades: the mean trade is"),
        (100, 0.1, 0.2, (-0.001, 0.002), "luck could explain it"),
        (10, 0.1, 0.2, (0.001, 0.002), "too few trades"),
        (100, 0.1, 0.2, None, "too few trades or days"),
        (100, -0.1, 0.2, None, "costs took more"),
        (1, -0.1, -0.05, None, "Lost 10.0% after costs in 1 trade: no sign of an edge"),
    ],
)
def test_the_verdict_claims_no_more_than_the_figures_show(trades, net, gross, interval, words):
    figures = {"net_return": net, "gross_return": gross, "mean_trade_interval": interval}
    summary = NOTHING.model_copy(update=figures | {"trades": trades})
    assert words in verdict(summary, summary, None, 90)


def test_twelve_days_give_no_confidence_however_many_trades_they_hold():
    figures = {"trades": 100, "net_return": 0.02, "mean_trade_interval": (0.001, 0.002)}
    summary = NOTHING.model_copy(update=figures)
    assert "too few trades or days" in verdict(summary, summary, None, 12)


@pytest.mark.parametrize(("trades", "net"), [(49, 0.006), (3, 0.2), (100, -0.01)])
def test_a_verdict_always_gives_a_large_fall(trades, net):
    figures = {"trades": trades, "net_return": net, "max_drawdown_from_lows": 0.54}
    fell = NOTHING.model_copy(update=figures)
    blocker = Blocker.model_construct(check="guard_trades", sentence="Too few")
    assert "fell 54% at its worst" in verdict(fell, fell, None, 90)
    assert "fell 54% at its worst" in verdict(NOTHING, fell, blocker, 90)


def test_the_verdict_on_a_simulated_market_says_so_first():
    tape = tape_of(simulate(at(0), at(5), coins=1))
    result = result_of(tape, told(tape.market, at(1), at(4)), settings_with())
    assert result.verdict.startswith("Simulated market")


@pytest.mark.parametrize(
    ("changes", "forecast", "blocker", "words"),
    [
        ({}, {"up": [[0.002], [0.008], [0.004]]}, ("max_up", 3, 0.008, 0.01), "was 0.8%"),
        ({}, {"drop": [[0.05], [0.03], [0.04]]}, ("max_drop", 3, 0.03, 0.01), "was 3%"),
        ({}, {"up": np.nan}, ("coins", 3, 0, 1), "coins ready had to be at least 1"),
        ({"portfolio.max_weight": 0.5}, {"up": [0, np.nan]}, ("coins", 3, 1, 2), "at least 2"),
        ({"rule.entry": "crossover"}, {}, ("crossover", 3, 0, 1), "crossing up had to be"),
        ({"spo.enabled": True}, {"spo_cost": 0.5}, ("spo", 3, 0.5, 0), "had to be below 0%"),
        ({"guard.enabled": True}, {}, ("guard_trades", 1, 0, 8), "guard.enabled=false"),
    ],
)
def test_a_backtest_with_no_trades_says_which_check_blocked_it(changes, forecast, blocker, words):
    tape = tape_of({symbol: candles(*[100] * 5) for symbol in "AB"})
    result = result_of(tape, told(tape.market, at(1), at(4), **forecast), settings_with(changes))
    first = result.blocked[0]
    assert (first.check, first.blocked, first.closest, first.limit) == pytest.approx(blocker)
    assert result.verdict.startswith("No trades") and words in result.verdict
    assert not re.search(r"_|\b0\.\d+\b(?!%)", result.verdict)
