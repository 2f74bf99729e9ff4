import numpy as np
import pytest

from pennant.strategy import portfolio
from pennant.strategy.gates.trade_filter import TradeFilter
from pennant.strategy.market_view import MarketView
from pennant.strategy.parts import Strategy
from pennant.strategy.rules.threshold import Threshold
from pennant.strategy.times import HOUR
from tests.strategy.markets import (
    at,
    candles,
    market_of,
    settings_with,
    told,
    view_of,
    walk,
    without,
)

FILTERED = {"guard.enabled": True, "filter.enabled": True}


def view_at(market, time, changes=None):
    return view_of(market, told(market, time, time + 1), settings_with(changes or {}))


def risk_of(view):
    return view.semi_covariance(2 * HOUR, view.fitted_at)


def test_risk_is_scaled_to_the_horizon_and_stands_between_refits(monkeypatch):
    returns = np.array([[0, -2, 1, -1, 3, -9, -9], [0, -1, -2, 2, 1, -9, -9]]) / 100
    frames = {
        symbol: candles(*np.cumprod(1 + row), start=at(55))
        for symbol, row in zip("AB", returns, strict=True)
    }
    risks = []
    monkeypatch.setattr(portfolio, "solve", lambda _, risk, *__: risks.append(risk) or np.eye(2)[0])
    for minute in (62, 60):
        Threshold().decide(
            view_at(market_of(frames), at(minute), {"portfolio.risk_window": "4min"})
        )
    np.testing.assert_allclose(risks, [30e-4 * np.array([[1.25, 0.5], [0.5, 1.25]])] * 2)


def test_a_coin_back_from_a_long_silence_does_not_look_riskless():
    frames = walk(5)
    frames["B"] = without(frames["B"], at(60), at(242))
    risk = risk_of(view_at(market_of(frames), at(250))).diagonal()
    assert risk[1] == max(risk[0], risk[2]) > 0


def test_a_crossover_is_the_one_bar_at_which_the_fast_average_gets_above():
    # The 2-bar and 5-bar means are 8.5 and 9.2 at the eighth close, then 10.5 and 9.6.
    market = market_of({"A": candles(10, 10, 10, 10, 10, 9, 8, 9, 12, 13, 14)})
    views = [view_at(market, at(minute), {"rule.entry": "crossover"}) for minute in range(1, 12)]
    assert [view.time for view in views if view["crossed"][0]] == [at(9)]


def test_the_context_of_a_known_rise():
    market = market_of({"A": candles(*np.exp(0.001 * np.arange(300)))})
    context = TradeFilter().context(view_at(market, at(300), FILTERED), {"A": 1})
    assert context == pytest.approx([2, 0.1, np.log(0.01), 0, 0.5, 3, 24])


def test_a_strategy_needs_no_more_market_than_it_says():
    market, start, settings = market_of(walk(12)), at(661), settings_with(FILTERED)
    short = market.between(start - Strategy.of(settings).market_lookback, start + 1)
    whole, part = (view_at(bars, start, FILTERED) for bars in (market, short))
    np.testing.assert_array_equal(risk_of(whole), risk_of(part))
    spreads = [
        MarketView(bars, told(bars, start, start + 1), settings).half_spreads(0)
        for bars in (market, short)
    ]
    np.testing.assert_array_equal(*spreads)
    thirds = dict.fromkeys("ABC", 1 / 3)
    assert TradeFilter().context(whole, thirds) == TradeFilter().context(part, thirds)
