"""The shipped strategies, with their models and their universe, as one account."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from pennant.strategy.rules.dip import Dip
from pennant.strategy.times import HOUR, to_datetime
from tests.strategy.markets import instants
from tests.strategy.slow import day, hourly, run, wicked

NAMES = ["portfolio", "trend", "dip"]
START, END = day(45), day(110)


@cache
def the_past():
    random = np.random.default_rng(3)
    frames = {f"{coin}USDT": wicked(110, random) for coin in ("A", "B", "C", "D", "BTC")}
    frames["CUSDT"] = wicked(75, random, volume=9e6)
    return frames


@cache
def outcomes():
    return run(the_past(), NAMES, START, END)


def before(cut, outcome):
    fills, equity = outcome.track.fills_frame(), outcome.track.equity_frame()
    return fills[instants(fills["time"]) < cut - HOUR], equity[instants(equity["time"]) < cut]


@pytest.mark.parametrize("cut", [day(58) + 5 * HOUR, day(77) + 13 * HOUR])
def test_no_universe_forecast_or_fill_depends_on_what_came_later(cut):
    """From the cut on, volumes turn round, a coin dies, another lists, and all prices differ."""
    random, frames = np.random.default_rng(4), {}
    for index, (symbol, frame) in enumerate(the_past().items()):
        frame = frame[instants(frame["time"]) < cut]
        later = wicked(35, random, cut, volume=10.0 ** (5 + index))
        later[["open", "high", "low", "close"]] *= frame["close"].iloc[-1] / 100
        frames[symbol] = pd.concat([frame, later]) if index else frame
    frames["NEWUSDT"] = wicked(35, random, cut, volume=1e12)
    other = run(frames, NAMES, START, min(END, cut + 30 * 24 * HOUR))
    for name in NAMES:
        for one, two in zip(before(cut, outcomes()[name]), before(cut, other[name]), strict=True):
            assert len(one)
            pd.testing.assert_frame_equal(one, two, check_exact=True)
        later = (before(cut + 20 * 24 * HOUR, each[name])[0] for each in (outcomes(), other))
        assert not next(later).equals(next(later))


@pytest.mark.parametrize("name", ["trend", "dip"])
def test_a_strategy_trades_the_same_alone_as_beside_another(name):
    alone = run(the_past(), [name], START, END)[name]
    pd.testing.assert_frame_equal(alone.track.fills_frame(), outcomes()[name].track.fills_frame())


def test_the_fills_and_the_prices_give_the_equity():
    track = outcomes()["portfolio"].track
    fills, equity = track.fills_frame(), track.equity_frame().set_index("time")["equity"]
    assert set(fills["strategy"]) == {"trend", "dip"}
    fills["units"] *= np.where(fills["side"] == "buy", 1, -1)
    for time in map(to_datetime, (day(60) + HOUR, day(90) + 7 * HOUR)):
        done = fills[fills["time"] < time]
        cash = 1 - (done["units"] * done["price"] + done["fee"]).sum()
        held = sum(
            units * the_past()[symbol].set_index("time")["close"].asof(time - pd.Timedelta(HOUR))
            for symbol, units in done.groupby("symbol")["units"].sum().items()
        )
        assert cash >= 0
        assert equity[time] == pytest.approx(cash + held)


def test_each_strategy_moves_the_portfolio_by_its_share():
    daily = pd.DataFrame(
        {n: o.track.equity_frame().set_index("time")["equity"] for n, o in outcomes().items()}
    )
    returns = daily.dropna().pct_change().dropna()
    shares = np.linalg.lstsq(returns[["trend", "dip"]], returns["portfolio"])[0]
    assert shares == pytest.approx([0.6, 0.4], abs=0.03)


def test_the_result_gives_risks_coverage_and_harsher_runs():
    result = outcomes()["portfolio"].result
    assert any("crash insurance" in risk for risk in result.risks)
    assert {(one.strategy, one.horizon) for one in result.coverage} == {
        ("trend", "7d"),
        ("dip", "1h"),
    }
    stresses = {one.name: one.net_return for one in result.robustness.stresses}
    assert len(set(stresses.values())) == 3
    assert max(stresses["harsher fills"], stresses["triple costs"]) < result.summary.net_return


def test_late_exits_neither_spend_another_strategys_capital_nor_stop_the_bids():
    """Every coin falls through its bid in two hours running. Only A does in the first of a pair."""
    frames = {}
    for coin in "ABC":
        closes = 100 + np.resize([0, 2.0], 24 * 44)
        frames[coin + "USDT"] = frame = hourly(closes)
        rows = [24 * 41, 24 * 41 + 1, 24 * 42 + 1, *[24 * 42] * (coin == "A")]
        frame.loc[rows, ["low", "volume"]] = 80, 1e8
    changes = {"strategies.dip": {"rule.options.model": False, "costs.exit_delay": "1h"}}
    changes["strategies.trend.enabled"] = False
    for name, outcome in run(frames, ["portfolio", "dip"], day(40), day(43), changes).items():
        fills = outcome.track.fills_frame().query("side == 'buy'")
        spent = (fills["price"] * fills["units"]).groupby(fills["time"].dt.day).sum()
        capital = 0.4 if name == "portfolio" else 1
        assert spent.iloc[0] == pytest.approx(capital, rel=0.1)
        assert spent.iloc[1] > 0.9 * capital


@pytest.mark.parametrize("brake", [0.25, 0.001])
def test_passing_over_bids_that_nothing_reaches_changes_no_result(monkeypatch, brake):
    changes = {"strategies.dip": {"rule.options.model": False, "brake.max_drawdown": brake}}
    changes["strategies.trend.rule.options.model"] = False
    asked, decide = [], Dip.decide
    monkeypatch.setattr(Dip, "decide", lambda *both: asked.append(1) or decide(*both))
    quick = run(the_past(), NAMES, START, END, changes)
    few = len(asked)
    monkeypatch.setattr(Dip, "shallowest_bid", lambda _: None)
    for name, outcome in run(the_past(), NAMES, START, END, changes).items():
        assert outcome.result.trades and outcome.result == quick[name].result
    assert few < (len(asked) - few) / (10 if brake == 0.25 else 1)
