"""What a backtest passes over must be what the live service, which skips nothing, finds empty."""

import numpy as np
import pytest

import pennant
from pennant.strategy.rules.dip import Dip
from pennant.strategy.times import HOUR, MINUTE, iso
from tests.strategy.markets import stamps
from tests.strategy.slow import FIRST, day, hourly

PLAIN = {"data.bar": "1h", "guard.enabled": False, "compute.workers": 1}
SPAN = iso(day(9)), iso(day(11))


def calm():
    frame = hourly(100 + np.resize([0, 0.1], 24 * 11))
    frame.loc[24 * 10, ["low", "volume"]] = 95, 1e7
    return frame


def in_minutes(closes):
    return hourly(closes).assign(time=stamps(FIRST + np.arange(len(closes)) * 5 * MINUTE))


def dip(frame, settings=(), **setup):
    settings = PLAIN | {"rule.entry": "dip", "rule.options.model": False} | dict(settings)
    return pennant.backtest(
        {"AUSDT": frame}, *SPAN, strategy="threshold", settings=settings, **setup
    )


def test_a_users_rule_is_asked_at_every_close_whatever_it_inherits_from_dip():
    class Shallow(Dip):
        def decide(self, view):
            return pennant.Plan(bids=pennant.Bids(view.prices * 0.97, 1.0))

    run = pennant.backtest({"AUSDT": calm()}, *SPAN, rule=Shallow(model=False), settings=PLAIN)
    assert run.fills["price"].iloc[0] == pytest.approx(100.1 * 0.97)


def test_a_users_exit_that_fails_where_no_bid_is_reached_still_spoils_the_verdict():
    class Fragile(pennant.Exit):
        def lines(self, view, weights):
            return pennant.Lines(time_limit=HOUR * (view.time != day(9.5)))

    assert "No verdict: Fragile failed" in dip(calm(), exit=Fragile).verdict


def test_every_close_that_a_failed_model_blocks_is_counted():
    class Broken(pennant.Forecaster):
        def build(self, history, time):
            raise ValueError("no model")

    settings = {"rule.options.model": True, "compute.cache_megabytes": 0}
    settings["model"] = {"horizon": "1h", "refit": "1d", "min_history": "2d"}
    (blocker,) = dip(calm(), settings, forecaster=Broken).result.blocked
    assert (blocker.check, blocker.blocked) == ("plugin", 48)


@pytest.mark.parametrize(("side", "reason"), [(1, "stop_profit"), (-1, "stop_loss")])
def test_a_line_that_moves_away_is_touched_before_it_has_moved(side, reason):
    class Widening(pennant.Exit):
        def lines(self, view, weights):
            line = {"take_profit" if side > 0 else "stop_loss": side * 0.01}
            return pennant.Lines(**line, time_limit=4 * HOUR, apex_return=side * 0.09)

    class Once(pennant.Rule):
        def decide(self, view):
            return {"AUSDT": 1} if view.time == day(10) else None

    frame = in_minutes(np.full(12 * 24 * 11, 100.0))
    frame.loc[12 * 24 * 10 + 3, "high" if side > 0 else "low"] = 100 + side * 2
    run = pennant.backtest({"AUSDT": frame}, *SPAN, rule=Once, exit=Widening, settings=PLAIN)
    assert list(run.trades["reason"]) == [reason]
