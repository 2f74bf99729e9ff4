import numpy as np
import pytest

from pennant.strategy.outlook import Outlook, outlook_memory
from tests.strategy.markets import at, candles, market_of, settings_with, told, walk, without


def outlook_of(market, start, end, changes=None):
    return Outlook(market, told(market, start, end), settings_with(changes or {}))


def test_risk_is_scaled_to_the_horizon_and_stands_between_refits():
    returns = np.array([[0, -2, 1, -1, 3, -9, -9], [0, -1, -2, 2, 1, -9, -9]]) / 100
    frames = {
        symbol: candles(*np.cumprod(1 + row), start=at(55))
        for symbol, row in zip("AB", returns, strict=True)
    }
    outlook = outlook_of(market_of(frames), at(60), at(63), {"portfolio.risk_window": "4min"})
    for row in (2, 0):
        np.testing.assert_allclose(outlook.risk(row), 30e-4 * np.array([[1.25, 0.5], [0.5, 1.25]]))


def test_a_coin_back_from_a_long_silence_does_not_look_riskless():
    frames = walk(5)
    frames["B"] = without(frames["B"], at(60), at(242))
    risk = outlook_of(market_of(frames), at(250), at(251)).risk(0).diagonal()
    assert risk[1] == max(risk[0], risk[2]) > 0


def test_a_crossover_is_the_one_bar_at_which_the_fast_average_gets_above():
    # The 2-bar and 5-bar means are 8.5 and 9.2 at the eighth close, then 10.5 and 9.6.
    market = market_of({"A": candles(10, 10, 10, 10, 10, 9, 8, 9, 12, 13, 14)})
    outlook = outlook_of(market, at(1), at(12))
    assert outlook.forecasts.times[outlook.crossed[:, 0]].tolist() == [at(9)]


def test_the_context_of_a_known_rise():
    market = market_of({"A": candles(*np.exp(0.001 * np.arange(300)))})
    context = outlook_of(market, at(300), at(301)).context(0, np.ones(1))
    assert context == pytest.approx([2, 0.1, np.log(0.01), 0, 0.5, 3, 24])


def test_an_outlook_needs_no_more_market_than_it_says():
    market, start = market_of(walk(12)), at(661)
    short = market.between(start - outlook_memory(settings_with()), start + 1)
    whole, part = (outlook_of(bars, start, start + 1) for bars in (market, short))
    np.testing.assert_array_equal(whole.risk(0), part.risk(0))
    np.testing.assert_array_equal(whole.half_spread(0), part.half_spread(0))
    assert whole.context(0, np.full(3, 1 / 3)) == part.context(0, np.full(3, 1 / 3))
