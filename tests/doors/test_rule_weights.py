"""Weights from `decide`, as pandas and solvers really leave them."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

import pennant

pytestmark = pytest.mark.usefixtures("plugins_on_this_thread")

DAILY = {"data.bar": "1d", "compute.workers": 1, "guard.enabled": False, "sizing.band": 0}
START = "2024-01-10"


def frames():
    times, found = pd.date_range("2024-01-01", periods=60, tz="UTC"), {}
    for seed, symbol in enumerate(("AAAUSDT", "BBBUSDT", "CCCUSDT")):
        close = 100 * np.exp(np.random.default_rng(seed).normal(0, 0.03, 61).cumsum())
        ends = np.stack([close[:-1], close[1:]])
        columns = {"open": ends[0], "high": ends.max(0), "low": ends.min(0), "close": ends[1]}
        found[symbol] = pd.DataFrame({"time": times, **columns, "volume": 1e6})
    return found


def run(answer):
    class Own(pennant.Rule):
        lookback: int = 5

        def decide(self, view):
            return answer(view.bars(5).close)

    return pennant.backtest(frames(), START, rule=Own(), settings=DAILY)


def above_the_mean(close):
    chosen = close.iloc[-1] > close.mean()
    return chosen / chosen.sum()


@pytest.fixture(scope="module")
def as_a_table(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("table")):
        closes = pennant.from_frames(frames()).prices(bar="1d")
        chosen = closes > closes.rolling(5).mean()
        assert not chosen[START:].any(axis=1).all()
        table = chosen.div(chosen.sum(axis=1), axis=0).fillna(0)
        return pennant.backtest(frames(), START, weights=table, settings=DAILY).result.summary


@pytest.mark.parametrize(
    "written",
    [
        lambda weights: weights,
        lambda weights: weights.where(weights > 0),
        lambda weights: weights.astype("Float64"),
        lambda weights: {s: w if w > 0 else None for s, w in weights.items()},
        lambda weights: pennant.Plan([{s: w} for s, w in weights.items()]),
    ],
    ids=["0 / 0", "NaN beside numbers", "pd.NA", "None", "in a plan"],
)
def test_a_missing_weight_is_zero_as_in_a_table(written, as_a_table):
    result = run(lambda close: written(above_the_mean(close))).result
    assert (result.failure, result.summary.trades) == (None, as_a_table.trades)
    assert result.summary.net_return == pytest.approx(as_a_table.net_return)


@pytest.mark.parametrize(
    ("given", "meant"),
    [([0.33334, 0.33334, 0.33334], [1 / 3] * 3), ([0.5, 0.5, -1e-17], [0.5, 0.5, 0])],
)
def test_rounding_is_forgiven(given, meant):
    one, other = (run(lambda c, w=w: pd.Series(w, c.columns)).result for w in (given, meant))
    assert (one.failure, one.summary.trades) == (None, np.count_nonzero(meant))
    assert one.summary.net_return == pytest.approx(other.summary.net_return, rel=1e-9)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([0.5, 0.5, 0.01], "add up to 1.01;"),
        ([0.5, 0.5, -0.01], "CCCUSDT's weight is -0.01"),
        ([0.5, np.inf, 0], "BBBUSDT's weight is inf"),
    ],
)
def test_borrowing_and_short_sales_are_refused_with_the_figure(given, cause):
    assert cause in run(lambda close: pd.Series(given, close.columns)).result.failure
