"""What a running service tells a trader."""

import logging
import re

import numpy as np
import pytest

from pennant.service.publishing.health import StrategyHealth
from pennant.service.publishing.messages import Situation, message
from pennant.service.schemas import Event, PositionView
from pennant.service.store import SIMULATED
from pennant.strategy.times import HOUR, MINUTE, SECOND
from tests.service.api import examples
from tests.service.live import trio
from tests.service.live.harness import Running, backtest
from tests.service.live.stepped import COIN, END, GUARDED, START, Stepped, fill
from tests.strategy.slow import day, wicked

FIFTH = START + 5 * MINUTE


@pytest.mark.parametrize(
    ("falls", "candles"),
    [(FIFTH - 50 * SECOND, False), (FIFTH - 50 * SECOND, True), (FIFTH - MINUTE, True)],
    ids=["by ticks", "inside a candle", "at a candle's open"],
)
def test_a_sell_shows_for_as_long_as_the_buy_that_follows_it(store, monkeypatch, falls, candles):
    fill(store, falls, candles)
    with Stepped(store, monkeypatch) as service:
        both, after = (service.go_to(FIFTH + seconds * SECOND) for seconds in (40, 130))
    assert both.message == "Sell 100% BTCUSDT (stop-loss), then buy 100% BTCUSDT."
    assert (both.action, [one.action for one in both.to_trade]) == ("buy", ["sell", "buy"])
    assert (after.message[:17], after.to_trade) == ("Hold 100% BTCUSDT", [])
    assert after.last_sale.position.id == both.to_trade[0].position_id != after.position.id


def test_a_sell_that_had_expired_when_it_became_known_is_still_told(store, monkeypatch):
    fill(store, FIFTH - MINUTE, candles=True)
    with Stepped(store, monkeypatch, "brake.max_drawdown=0.01") as service:
        signals = service.go_to(FIFTH + 10 * SECOND)
    assert signals.message.startswith("Sold 100% BTCUSDT (stop-loss) at 11:54. Wait. The brake")


def test_a_shut_guard_is_named_ahead_of_a_forecast_that_falls_short(store, monkeypatch):
    fill(store, FIFTH)
    with Stepped(store, monkeypatch, *GUARDED, "rule.up_multiple=0.5") as service:
        signals = service.go_to(START + MINUTE)
        assert service.snapshots.portfolio().strategies[0].needs.startswith("The guard blocks buys")
    assert re.fullmatch(
        r"Wait\. The guard blocks buys until [^.]*\. The number of paper trades, 0, is under the 5 "
        r"needed\. The forecast rise, [\d.]+%, is under the 1% needed\.",
        signals.message,
    )


def test_a_rebalance_names_each_sell_and_never_calls_a_cut_a_buy():
    def event(action, number, **weights):
        own = {"action": action, "position_id": number, "weights": weights, "reason": "rule"}
        return Event(**examples.HISTORY["events"][0] | own)

    kept = PositionView(**examples.SIGNALS["position"] | {"id": 3, "weights": {"C": 0.004}})
    trades = [event("sell", 1, A=0.2), event("resize", 3, C=0.004), event("sell", 2, B=0.031)]
    assert message(Situation(trades, [], kept.weights, [kept], [], [], StrategyHealth([]))) == (
        "Sell 20% A, 3.1% B (the rule said sell), then rebalance to 0.4% C."
    )


def test_the_log_speaks_of_exits_and_checks_in_words(store, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "pennant")
    fill(store, FIFTH - 50 * SECOND)
    for settings in ((), GUARDED):
        with Stepped(store, monkeypatch, *settings) as service:
            service.go_to(FIFTH)
    said = "\n".join(caplog.messages)
    assert "100% BTCUSDT  take-profit +2.00%, stop-loss -1.00%" in said
    assert "100% BTCUSDT  stop-loss, about -3.2" in said
    assert "100% BTCUSDT  not signalled. The guard blocks buys until" in said
    assert "_" not in said


def test_the_curve_of_btc_is_a_backtests_and_is_left_out_without_btc(store, monkeypatch):
    fill(store, FIFTH)
    store.add_ticks(
        {"AAAUSDT": store.ticks(COIN, 0, FIFTH).drop(columns="id", errors="ignore")}, "import"
    )
    curves = []
    for coins in ("AAAUSDT,BTCUSDT", "AAAUSDT"):
        with Stepped(store, monkeypatch, f"symbols={coins}") as service:
            service.go_to(END)
            curves.append(service.snapshots.performance("threshold"))
    expected = backtest(
        store, ("model.recipe=volatility", "model.min_history=1h", "compute.workers=1"), START, END
    )
    assert curves[0].btc[-1] == pytest.approx(expected.equity.btc.worth[-1], abs=1e-5)
    assert curves[0].btc[-1] < 0.97 < curves[0].buy_and_hold[-1]
    assert curves[1].btc is None


def test_an_hourly_replay_is_healthy_without_threshold_and_restarts_as_it_ended(store):
    def replies():
        snapshots = service.snapshots
        service.wait(lambda signals: signals.status == "finished")
        own = [
            (
                snapshots.signals(name),
                snapshots.performance(name),
                snapshots.chart("SIM.A", 180, name),
            )
            for name in ("trend", "dip", "portfolio")
        ]
        return own, snapshots.portfolio(), snapshots.forecasts(), snapshots.health()

    random = np.random.default_rng(3)
    store.add_candles(
        {f"SIM.{c}": wicked(45, random, start=day(-42)) for c in "AB"}, HOUR, SIMULATED
    )
    settings = [one for one in trio.TRIO if "window" not in one or "strategies" in one]
    with Running(
        store, settings, (day(0) - 5 * HOUR, day(0) + 5 * HOUR, None), lead="portfolio"
    ) as service:
        first = replies()
    with Running(
        store, settings, (day(0) - 5 * HOUR, day(0) + 5 * HOUR, None), lead="portfolio"
    ) as service:
        assert replies() == first
    portfolio, health = first[1], first[-1]
    assert health.healthy
    assert [one.status for one in portfolio.strategies] == ["off", "finished", "finished"]
    assert "cannot run on this store" in portfolio.strategies[0].needs
    assert {one.trend_days for one in first[2].forecasts} == {None, (2, 3)}


def test_each_check_says_who_made_it_and_whether_it_lasts_also_after_a_restart(store, monkeypatch):
    fill(store, FIFTH)
    for _ in range(2):
        with Stepped(store, monkeypatch, *GUARDED) as service:
            reasons = service.go_to(START + 3 * MINUTE).model_dump(mode="json")["reasons"]
        found = {one["name"]: (one["source"], one["lasting"]) for one in reasons}
        assert found["guard_trades"] == ("guard", True)
        assert {*found.values()} == {("guard", True), ("cooldown", True), ("rule", False)}
        assert "obstacle" not in reasons[0]
