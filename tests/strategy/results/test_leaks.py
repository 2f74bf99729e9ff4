import numpy as np
import pandas as pd
import pytest

from pennant.strategy.data.market import Market
from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.results.leaks import LeakTest
from pennant.strategy.times import HOUR, MINUTE
from tests.strategy.markets import T0, instants, result_of, settings_with, stamps, tape_of, told

BAR = 5 * MINUTE
SETTINGS = settings_with({"model.recipe": "pooled", "data.bar": "5min"})


def prices(seed, days=20):
    """Driftless, with fat tails, volatility that clusters, and a bounce between bid and ask."""
    random, count = np.random.default_rng(seed), days * 288
    mood = np.exp(np.convolve(random.normal(0, 0.04, count + 199), np.ones(200), "valid"))
    middle = 100 * np.cumprod(1 + 0.001 * mood * random.standard_t(4, count))
    close = middle * (1 + 0.0003 * random.choice([-1, 1], count))
    return pd.Series(close, stamps(T0 + np.arange(count) * BAR))


def frame_of(close):
    columns = dict.fromkeys(["open", "high", "low", "close"], close.to_numpy())
    return pd.DataFrame(columns).assign(time=close.index, volume=1.0)


def series_of(figures, delay):
    figures = figures.dropna()
    return SideSeries("tip", None, instants(figures.index) + delay, figures.to_numpy())


def leak_of(close, figures, delay):
    market = Market.from_bars({"A": frame_of(close)}, BAR, [series_of(figures, delay)])
    test = LeakTest()
    for first in range(market.first, market.end, 700 * BAR):
        test.add(market.between(first, first + 700 * BAR), market.side_series)
    (use,) = test.report()
    return use.leak


def hourly(close):
    return close.resample("1h")


def noisy(figures, share):
    return figures + np.random.default_rng(0).normal(0, share * figures.std(), len(figures))


# Each is stamped at its period's open, as pandas does, and is known at that period's end.
FIGURES = {
    "return": (lambda close: hourly(close).last().pct_change(), HOUR),
    "opposite of a return": (lambda close: -np.sign(hourly(close).last().pct_change()), HOUR),
    "return under noise": (lambda close: noisy(hourly(close).last().pct_change(), 1.5), HOUR),
    "close": (lambda close: hourly(close).last(), HOUR),
    "size of a return": (lambda close: hourly(close).last().pct_change().abs(), HOUR),
    "daily return": (lambda close: close.resample("1D").last().pct_change(), 24 * HOUR),
    "return in another zone": (
        lambda close: hourly(close).last().pct_change().shift(-8),
        9 * HOUR,
    ),
    "centred average": (
        lambda close: hourly(close).last().rolling(5, center=True).mean(),
        3 * HOUR,
    ),
    "next hour at each bar": (lambda close: close.pct_change(12).shift(-12), 13 * BAR),
}


@pytest.mark.parametrize(("make", "honest_delay"), FIGURES.values(), ids=FIGURES)
def test_a_figure_leaks_until_its_delay_is_long_enough(make, honest_delay):
    close = prices(0)
    assert "A's" in leak_of(close, make(close), MINUTE)
    assert leak_of(close, make(close), honest_delay) is None


def test_honest_series_pass_on_many_markets():
    for seed in range(12):
        close = prices(seed, days=10)
        returns = close.pct_change()
        for figures in (
            close,
            returns,
            returns.abs().rolling(48).mean(),
            np.sign(close.rolling(12).mean() - close.rolling(48).mean()),
            close * 0 + np.random.default_rng(seed).normal(size=len(close)).cumsum(),
            close * 0,
        ):
            assert leak_of(close, figures, BAR) is None
            assert leak_of(close, figures[11::12], BAR) is None


def test_a_backtest_names_its_series_and_gives_no_verdict_on_one_that_leaks():
    close = prices(1, days=3)
    tip = series_of(hourly(close).last().pct_change(), MINUTE)
    tape = tape_of({"A": frame_of(close)}, BAR, [tip])
    forecasts = told(tape.market, T0 + BAR, tape.market.end - BAR, up=0)
    result = result_of(tape, forecasts, SETTINGS)
    assert result.verdict.startswith("No verdict: the external data tip knows the future")
    assert "A's 1h return that follows" in result.side_series[0].leak

    for changes in ({"model.side_series": []}, {"model.recipe": "volatility"}):
        settings = settings_with({"model.recipe": "pooled", "data.bar": "5min"}, changes)
        without = result_of(tape, forecasts, settings)
        assert without.side_series == []
        assert without.verdict.startswith("No trades")
