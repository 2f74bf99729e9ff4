"""Passing over the trades at which nothing can happen must end as reading each of them does."""

import numpy as np
import pandas as pd
import pytest

import pennant
from pennant.strategy.times import MINUTE, SECOND
from pennant.strategy.trading.quiet import Trades
from tests.strategy.markets import T0, stamps
from tests.strategy.trading.scripts import fills_of, played

LINES = {
    "none": {},
    "limit": {"time_limit": 30 * SECOND},
    "levels": {"take_profit": 0.004, "stop_loss": -0.004},
    "triangle": {
        "take_profit": 0.02,
        "stop_loss": -0.02,
        "time_limit": 95 * SECOND,
        "apex_return": 0,
    },
    "trail": {"trail": 0.003, "time_limit": 150 * SECOND},
}


def busy(random):
    """Five trades a second, many of them in the same instant, with bad prints and real jumps."""
    count = 6000
    times = T0 - 2 * MINUTE + np.sort(random.integers(0, 4 * 60 * 20, count)) * (SECOND // 4)
    steps = random.normal(0, 2e-4, count) + random.choice(
        [-0.07, 0, 0.07], count, p=[1e-3, 0.998, 1e-3]
    )
    prices = (
        100 * np.exp(steps.cumsum()) * random.choice([0.7, 1, 1.3], count, p=[3e-3, 0.994, 3e-3])
    )
    return pd.DataFrame({"time": stamps(times), "price": prices, "size": 1.0, "side": 1})


@pytest.mark.parametrize("lines", LINES.values(), ids=LINES)
@pytest.mark.parametrize("basket", [{"A": 0.9}, {"A": 0.5, "B": -0.4}], ids=["long", "pair"])
def test_the_events_are_those_of_reading_every_trade(lines, basket, monkeypatch):
    class Fixed(pennant.Exit):
        def lines(self, view, weights):
            return pennant.Lines(**lines)

    random = np.random.default_rng(len(lines))
    frames = {symbol: busy(random) for symbol in basket}
    sizes = [1, 0.5, 1, 0] * 4
    answers = {
        n: pennant.Plan([{s: w * size for s, w in basket.items()}]) for n, size in enumerate(sizes)
    }
    changes = {"exit.kind": "fixed", "costs.latency": "10s", "costs.exit_delay": "5s"}
    skipped, skip = [], Trades.skip_quiet

    def events(stand_in):
        monkeypatch.setattr(Trades, "skip_quiet", stand_in)
        return played(frames, answers, changes, len(sizes), funding=[], fixed=Fixed).events

    found = events(lambda *terms: skipped.append(skip(*terms)) or skipped[-1])
    assert found == events(lambda *_: 0)
    assert len(found) > 20
    assert sum(skipped) > 1000


@pytest.mark.parametrize("gap", range(2, 9))
def test_a_bad_print_is_not_borne_out_by_another_after_good_trades(gap):
    prices = np.full(1200, 100.0)
    prices[[730, 730 + gap, 760]] = 130  # The last is the first trade that could fill the sale.
    times = stamps(T0 - 2 * MINUTE + np.arange(len(prices)) * (SECOND // 4))
    frame = pd.DataFrame({"time": times, "price": prices, "size": 1.0, "side": 1})
    changes = {"exit.kind": "rule", "costs.latency": "9900ms"}
    run = played({"A": frame}, {0: {"A": 1}, 1: {}}, changes, bars=3)
    assert [price for _, _, _, price, _ in fills_of(run)] == pytest.approx([100, 100], rel=0.01)
