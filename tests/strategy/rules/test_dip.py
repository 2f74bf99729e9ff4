import numpy as np
import pytest
from pydantic import ValidationError

from pennant.strategy.rules.dip import Dip
from pennant.strategy.times import HOUR
from tests.strategy.markets import market_of, settings_with, told, view_of
from tests.strategy.slow import FIRST, day, hourly, run

PLAIN = {"strategies.dip.rule.options.model": False}


def zigzag(sigma, hours=201):
    return hourly(100 * np.exp(sigma * (np.arange(hours) % 2)))


def depth(sigma, drop=np.nan, **options):
    market, now = market_of({"A": zigzag(sigma)}, HOUR), FIRST + 201 * HOUR
    settings = settings_with(
        {"data": {"bar": "1h", "stale_after": "2h"}, "rule": {"entry": "dip", "options": options}}
    )
    view = view_of(market, told(market, now, now + 1, drop, drop), settings)
    return np.log(100 / Dip(**options).decide(view).bids.prices[0])


@pytest.mark.parametrize(("sigma", "expected"), [(0.01, 0.1), (0.04, 0.16), (0.08, np.nan)])
def test_the_plain_bid_is_four_sigmas_deep_within_its_limits(sigma, expected):
    assert depth(sigma, drop=0.07, model=False) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("sigma", "drop", "expected"),
    [
        (0.04, 0.01, 0.1),
        (0.01, 0.07, 0.14),
        (0.01, 0.16, np.nan),
        (0.08, 0.01, np.nan),
        (0.04, np.nan, 0.16),
    ],
)
def test_the_bid_is_twice_the_forecast_fall_and_none_rests_in_a_free_fall(sigma, drop, expected):
    assert depth(sigma, drop) == pytest.approx(expected, nan_ok=True)


def test_limits_that_leave_no_depth_are_refused():
    with pytest.raises(ValidationError, match="no bid is ever made"):
        Dip(min_depth=0.3)


def crash(*changes, closes=(96, 90, 90)):
    """A wick to 85 in the first hour of day 40, which goes on to these closes."""
    frame = hourly([100] * 40 * 24 + [*closes] + [closes[-1]] * 45)
    frame["high"] *= 1.01
    frame.loc[40 * 24, ["low", "volume"]] = 85, 1e6
    outcome = run({"AUSDT": frame}, ["dip"], day(39), day(41), PLAIN, *changes)["dip"]
    return outcome.result, outcome.track.fills_frame()


def test_a_wick_fills_a_slots_share_at_the_bid_and_is_sold_when_its_hour_ends():
    result, fills = crash()
    bid, sale = 100 * np.exp(-0.1), 96 * 0.999
    assert fills["price"].tolist() == pytest.approx([bid, sale])
    assert result.summary.net_return == pytest.approx(
        (sale * 0.999 / bid / 1.001 - 1) / 3, rel=2e-3
    )
    assert result.summary.max_drawdown == pytest.approx(0, abs=1e-3)
    assert result.summary.max_drawdown_from_lows == pytest.approx((1 - 85 / bid) / 3, abs=1e-3)


def test_an_exit_an_hour_late_gets_the_later_price():
    _, fills = crash({"costs.exit_delay": "1h"})
    assert fills["price"].iloc[-1] == pytest.approx(90 * 0.999)


def test_the_triangle_can_sell_instead_of_the_clock():
    lines = {"stop_profit": 0.05, "stop_loss": 0.4, "apex": "2h"}
    result, _ = crash({"strategies.dip": {"exit.kind": "triangle", "rule": lines}}, closes=(92, 99))
    assert [trade.reason for trade in result.trades] == ["stop_profit"]
