import numpy as np
import pytest

from pennant.strategy.leg import Leg
from pennant.strategy.position import Position, SellSignal
from pennant.strategy.results.performance import (
    break_even_fee,
    mean_interval,
    risk_ratios,
    summarise,
)
from pennant.strategy.results.timeline import equity, months
from pennant.strategy.times import DAY, HOUR, MINUTE, parse_time
from pennant.strategy.triangle import Triangle
from tests.strategy.markets import T0, at, settings_with

SETTINGS = settings_with({"costs.fee": 0.01})
KEPT = 0.99 / 1.01


def trade(time, gross, path=(), symbol="A", reason="apex"):
    """Held for ten minutes. A gross return of None is a buy that never filled."""
    prices = (None, None) if gross is None else (1.0, 1 + gross)
    end = time + 10 * MINUTE
    return Position(
        time,
        [Leg(symbol, 1.0, 0.0, 1.0, 1.0, *prices)],
        Triangle.of(SETTINGS.rule),
        SETTINGS.costs,
        clock=end,
        sell=SellSignal(end, reason, {}),
        exit_time=end,
        path=[(time + (i + 1) * MINUTE, value) for i, value in enumerate(path)],
    )


def test_a_summary_of_three_known_trades():
    trades = [
        trade(at(0), 0.1, [0.25, -0.25], reason="stop_profit"),
        trade(at(20), None, reason="unfilled"),
        trade(at(40), 0.01, symbol="B"),
    ]
    summary = summarise(trades, np.arange(at(0), at(101), MINUTE)).model_dump()
    assert summary.pop("exit_reasons") == {"stop_profit": 1, "unfilled": 1, "apex": 1}
    assert summary.pop("coins_held") == {"A": 0.5, "B": 0.5}
    first, second = 1.1 * KEPT - 1, 1.01 * KEPT - 1
    assert summary == pytest.approx(
        {
            "trades": 3,
            "net_return": 1.111 * KEPT**2 - 1,
            "gross_return": 0.111,
            "costs_paid": (1.1 + 1.1 * KEPT * 1.01) * (1 - KEPT),
            "break_even_fee": (1.111**0.5 - 1) / (1.111**0.5 + 1),
            "max_drawdown": 1 - 0.75 / 1.25,
            # All of the return falls in the first of two hours.
            "sharpe": np.sqrt(8760 / 2),
            "sortino": None,
            "win_rate": 0.5,
            "exposure": 0.2,
            "mean_trade": (first + second) / 2,
            "mean_trade_interval": None,
            "mean_gross_trade": 0.055,
        }
    )


def test_the_break_even_fee_leaves_nothing():
    trades = [trade(T0, gross) for gross in (0.05, -0.02, 0.01)]
    fee = break_even_fee(trades)
    assert np.prod([1 + one.net_at_fee(fee) for one in trades]) == pytest.approx(1)


def test_sharpe_and_sortino_of_known_hourly_returns():
    worth = np.cumprod([1, 1.03, 0.99, 1.01])
    ratios = risk_ratios(worth, T0 + np.arange(4) * HOUR)
    assert ratios == pytest.approx(np.sqrt(8760) * np.array([0.01 / 0.02, np.sqrt(3)]))


def test_long_bars_are_scaled_by_their_own_length_even_from_a_start_between_them():
    times = np.array([T0 + 23 * HOUR, T0 + DAY, T0 + 2 * DAY, T0 + 3 * DAY])
    worth = np.cumprod([1, 1, 1.03, 0.99])
    assert risk_ratios(worth, times)[0] == pytest.approx(np.sqrt(365) * 0.01 / (0.04 / 2**0.5))


def test_the_interval_covers_the_true_mean_though_trades_share_their_days():
    random, covered, widths = np.random.default_rng(0), 0, []
    for _ in range(200):
        gross = random.normal(0, 0.01, (10, 1)) + random.normal(0, 0.002, (10, 4))
        low, high = mean_interval([trade(T0 + d * DAY, g) for d in range(10) for g in gross[d]])
        covered += low < KEPT - 1 < high
        widths.append(high - low)
    assert 182 <= covered <= 198
    # Student's interval on ten days is 2 * 2.26 standard errors wide.
    assert np.mean(widths) == pytest.approx(4.52 * 0.01 / np.sqrt(10), rel=0.15)


def test_months_split_the_curve_on_the_utc_calendar():
    times = parse_time("2024-01-30") + np.arange(5) * DAY
    bare = [trade(times[2] - 1, 0), trade(times[2], 0), trade(times[3], 0)]
    worths = [np.array([1, 9, 2, 9, 3.0]), np.array([1, 9, 0.5, 9, 1]), np.array([1, 9, 1, 9, 4.0])]
    rows = [tuple(month.model_dump().values()) for month in months(times, worths, bare[:1], bare)]
    assert rows == [("2024-01", 1, 1, 1, -0.5, 0), ("2024-02", 0, 0.5, 2, 1, 3)]


def test_a_thinned_curve_keeps_its_ends_and_its_deepest_fall():
    worth = np.ones(5000)
    worth[[1234, -1]] = 0.6, 1.5
    curve = equity(T0 + np.arange(5000) * MINUTE, worth, worth, worth).strategy
    assert len(curve.worth) < 1000
    assert (curve.worth[0], curve.worth[-1], max(curve.drawdown)) == (1, 1.5, 0.4)
