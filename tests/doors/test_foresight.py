"""A table of weights gets no verdict if it knows the future, and is not accused if it does not."""

import re

import numpy as np
import pandas as pd
import pytest

import pennant

RULES = {
    "momentum": lambda closes: (closes > closes.rolling(10).mean()) / 3,
    "slow momentum": lambda closes: (closes > closes.rolling(50).mean()) / 3,
    "mean reversion": lambda closes: (closes.diff() < 0) / 3,
    "rotation": lambda closes: closes.pct_change(5).rank(axis=1).eq(3) * 1.0,
}


def market(periods=300, freq="D", echo=0.0):
    """Candles, stamped at the open, in which each return repeats `echo` of the one before."""
    returns = np.random.default_rng(0).normal(0, 0.02, (periods, 3))
    for row in range(1, periods):
        returns[row] += echo * returns[row - 1]
    times = pd.date_range("2024-01-01", periods=periods, freq=freq, name="time")
    closes = pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), times, ["AUSDT", "BUSDT", "CUSDT"])
    frames = {}
    for symbol, close in closes.items():
        ends = pd.DataFrame({"open": close.shift(fill_value=100), "close": close})
        frames[symbol] = ends.assign(high=ends.max(axis=1), low=ends.min(axis=1), volume=1e6)
    return frames, closes


def run(frames, weights, bar="1d"):
    settings = {"data.bar": bar, "compute.workers": 1}
    return pennant.backtest(frames, weights=weights, settings=settings).result


def assert_caught_and_the_advice_works(frames, weights, hours, bar="1d"):
    result = run(frames, weights, bar)
    assert result.verdict.startswith("No verdict: the weights know the future")
    assert not any("luck" in note for note in result.notes)
    assert re.findall(r'weights.shift\(freq="(\w+)"\)', result.verdict) == [f"{hours}h"]
    mended = run(frames, weights.shift(freq=f"{hours}h"), bar)
    assert mended.verdict.startswith(("Made", "Lost"))
    assert not any("stamped" in note for note in mended.notes)


@pytest.mark.parametrize("name", RULES)
def test_weights_that_keep_their_candles_index_get_no_verdict(name):
    frames, closes = market()
    assert_caught_and_the_advice_works(frames, RULES[name](closes), 24)


def test_nor_do_weights_that_were_moved_the_wrong_way():
    frames, closes = market()
    assert_caught_and_the_advice_works(frames, RULES["momentum"](closes).shift(-1, freq="D"), 48)


def test_nor_do_weights_from_longer_candles_than_the_bars():
    frames, closes = market(1200, "h")
    weights = RULES["mean reversion"](closes.resample("12h").last())
    assert_caught_and_the_advice_works(frames, weights, 12, bar="1h")


def test_nor_does_a_table_with_a_row_only_where_it_changes():
    frames, closes = market()
    weights = RULES["momentum"](closes)
    assert_caught_and_the_advice_works(frames, weights[weights.diff().ne(0).any(axis=1)], 24)


SLOW_LEAKS = {
    "next week's return, each day": lambda c: c.shift(-7) > c,
    "next month's return, each day": lambda c: c.shift(-30) > c,
    "a centred mean": lambda c: c.rolling(11, center=True).mean().diff() > 0,
    "weekly rows, filled to days": lambda c: (
        (c.resample("W").last().diff().shift(-1) > 0).resample("D").ffill()
    ),
}


@pytest.mark.parametrize("name", SLOW_LEAKS)
def test_nor_do_daily_rows_that_know_the_coming_week_or_month(name):
    frames, closes = market(700)
    weights = SLOW_LEAKS[name](closes).shift(freq="D") / 3
    assert run(frames, weights).verdict.startswith("No verdict: the weights know the future")


def test_a_leak_with_too_few_changes_to_prove_it_is_not_vouched_for_outright():
    frames, closes = market(120)
    weights = (closes.shift(-10) > closes).iloc[::10].shift(freq="D") / 3
    assert run(frames, weights).verdict.endswith("no row was made from later prices.")


@pytest.mark.parametrize(("name", "echo"), [("momentum", 0.6), ("mean reversion", -0.6)])
def test_honest_weights_with_a_real_edge_keep_their_verdict(name, echo):
    frames, closes = market(500, echo=echo)
    result = run(frames, RULES[name](closes).shift(freq="D"))
    assert "Luck is an unlikely cause" in result.verdict
