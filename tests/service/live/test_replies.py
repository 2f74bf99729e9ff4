"""What a running service tells a trader."""

import logging
import re

import numpy as np
import pandas as pd
import pytest

import pennant
from pennant.service.config.schema import Config
from pennant.service.publishing.events import Announcer
from pennant.service.publishing.health import StrategyHealth
from pennant.service.publishing.messages import Situation, message
from pennant.service.schemas import Event, PositionView
from pennant.service.store import SIMULATED
from pennant.strategy.times import HOUR, MINUTE, SECOND
from pennant.strategy.trading.events import Signal
from tests.service.api import examples
from tests.service.live import trio
from tests.service.live.harness import Running, backtest
from tests.service.live.midnight import CALM, MEMBERS, Night
from tests.service.live.stepped import COIN, END, GUARDED, START, Stepped, fill
from tests.strategy.slow import day, hourly, wicked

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


def test_a_message_names_every_coin_to_sell_and_no_share_as_nothing():
    weights = {"A": 0.2, "B": 0.1, "C": 0.02, "D": 0.0003, "E": 0.0002, "F": 0.0001, "G": 0}
    sell = examples.HISTORY["events"][0] | {"action": "sell", "weights": weights, "reason": "rule"}
    assert message(Situation([Event(**sell)], [], {}, [], [], [], StrategyHealth([]))) == (
        "Sell 20% A, 10% B, 2.0% C, 0.03% D and 2 more: E, F (the rule said sell)."
    )


def test_a_closing_event_has_the_same_result_whether_or_not_it_has_filled():
    """A replay may see the fill in the same step as the signal, or only in the next."""
    frame = hourly(np.repeat([100.0, 110.0, 90.0], 4))
    frame.loc[8, "open"] = 90.0
    weights = pd.DataFrame({"AUSDT": [1.0, 0.0]}, frame["time"][[2, 8]])
    free = {"costs": {"fee": 0, "slippage": 0, "impact": 0}}
    done = pennant.backtest({"AUSDT": frame}, weights=weights, settings=free)
    (sold,) = done._outcome.track.trades
    announcer = Announcer("replay", Config, {})
    announcer.signal("mine", Signal.to_sell(sold), sold)
    assert (announcer.last["mine"].net_return, sold.net_return) == pytest.approx((0.1, -0.1))


def test_all_that_is_to_be_sold_is_still_shown_after_a_kill(store):
    night = Night(store, until=60, pace=CALM)

    async def script():
        night.serve()
        assert (await night.invested()).quote == "USDT"
        await night.until(5)
        before = night.snapshots.signals("portfolio")
        await night.stop(killed=True)
        night.serve()
        reply = await night.wait(lambda reply: reply.status == "ok")
        after = night.snapshots.signals("portfolio")
        assert len(after.to_trade) == 6
        assert (after.to_trade, after.message) == (before.to_trade, before.message)
        for event in after.to_trade:
            ((coin, price),) = event.prices.items()
            assert event.net_return == pytest.approx(price / event.entry_prices[coin] - 1, abs=4e-3)
        for coin in MEMBERS:
            assert reply.coins[coin].price == pytest.approx(75, abs=0.01)
            assert reply.coins[coin].price_step
        assert [one.needs_bot for one in reply.strategies] == [False, True]
        assert all(one.summary.startswith("It ") for one in reply.strategies)

    night.play(script)


def test_a_trade_counts_from_its_sell_signal_though_its_candle_has_not_ended(store, monkeypatch):
    fill(store, END, candles=True)
    with Stepped(store, monkeypatch, "rule.apex=5min") as service:
        records = []
        for time in (FIFTH + 10 * SECOND, FIFTH + 70 * SECOND):
            service.go_to(time)
            (trade,) = service.snapshots.performance("threshold").trades
            assert service.snapshots.portfolio().strategies[0].live.trades == 1
            records.append(trade)
    early, final = records
    assert (early.estimated, final.estimated) == (True, False)
    assert early.net_return == pytest.approx(final.net_return, abs=1e-4)


def test_a_coin_with_no_forecast_range_is_given_a_reason(store, monkeypatch):
    fill(store, END)
    ticks = store.ticks(COIN, 0, END).drop(columns="id", errors="ignore")
    store.add_ticks({"NEWUSDT": ticks[-150:], "OLDUSDT": ticks[:-1000]}, "import")
    with Stepped(store, monkeypatch) as service:
        service.go_to(FIFTH)
        reply = service.snapshots.forecasts()
    assert {one.symbol: one.reason for one in reply.missing} == {
        "NEWUSDT": "The coin has too little history for a forecast",
        "OLDUSDT": "It had no fresh price at the last close",
    }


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
    frames = {f"SIM.{c}": wicked(45, random, start=day(-42)) for c in "AB"}
    store.add_candles(frames, HOUR, SIMULATED)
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
    for one in first[2].forecasts:
        candles = frames[one.symbol].set_index("time")
        since = candles[(candles.index >= one.start) & (candles.index < first[2].as_of)]
        extremes = (since.low.min(), since.high.max()) if one.strategy == "trend" else (None, None)
        assert (one.low, one.high) == pytest.approx(extremes)


def test_each_check_says_who_made_it_and_whether_it_lasts_also_after_a_restart(store, monkeypatch):
    fill(store, FIFTH)
    for _ in range(2):
        with Stepped(store, monkeypatch, *GUARDED) as service:
            reasons = service.go_to(START + 3 * MINUTE).model_dump(mode="json")["reasons"]
        found = {one["name"]: (one["source"], one["lasting"]) for one in reasons}
        assert found["guard_trades"] == ("guard", True)
        assert {*found.values()} == {("guard", True), ("cooldown", True), ("rule", False)}
        assert "obstacle" not in reasons[0]
