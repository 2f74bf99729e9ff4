"""Which changes are told, and in what words."""

import asyncio
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from pennant.service.alerts import detector, outbox
from pennant.service.alerts.alerter import send_alerts
from pennant.service.alerts.detector import AlertDetector, Reported
from pennant.service.alerts.targets import target
from pennant.service.schemas import (
    Brake,
    Event,
    Expected,
    Health,
    LiveRecord,
    Portfolio,
    Signals,
    StrategyView,
)
from pennant.strategy.plugins.checks import check
from tests.service.api import examples
from tests.service.live.harness import wait_for

NOON = datetime(2026, 2, 23, 12, tzinfo=UTC)
BEHIND = {"status": "stale", "needs": "Buys are paused because the feed is behind: /secret/path"}


def record(gain, since):
    return LiveRecord(since=since, net_return=gain, drawdown=0.02, max_drawdown=0.02, trades=1)


class Shown:
    """What the API would show of threshold, which has no capital, and of trend and dip."""

    def __init__(self):
        self.as_of, self.paper_trades, self.record = NOON, 0, record(0.1, NOON)
        self.views = {"threshold": {"capital": 0}, "trend": {}, "dip": {}}
        self.history = {name: [] for name in self.names()}

    def names(self):
        return [*self.views, "portfolio"]

    def health(self):
        return Health(healthy=True, status="ok", market="live", cause=None)

    def signals(self, name):
        guard = check(
            "guard_trades", self.paper_trades, "at least", 8, "", "number of trades", source="guard"
        )
        own = {"last_event_id": len(self.history[name]), "guarded": name == "threshold"}
        return Signals(**examples.SIGNALS | own | {"reasons": [guard] * own["guarded"]})

    def events(self, after, limit, name):
        return self.history[name][after : after + limit]

    def portfolio(self):
        usual = {"status": "ok", "capital": 0.5, "needs": None, "brake": None, "live": None}
        views = [
            StrategyView.model_construct(name=name, **usual | own)
            for name, own in self.views.items()
        ]
        held = {"target_weights": {"BTCUSDT": 0.25}, "cash": 0.75, "orders": []}
        held["last_event_id"] = len(self.history["portfolio"])
        return Portfolio.model_construct(
            as_of=self.as_of, market="live", strategies=views, live=self.record, **held
        )

    def publish(self, strategy, action, coin="BTCUSDT", **more):
        shares = {strategy: 0.1} | ({"portfolio": 0.05} if strategy != "threshold" else {})
        for name, share in shares.items():
            usual = {"time": self.as_of, "reason": "rule", "late": False, "strategy": strategy}
            usual |= {"action": action, "weights": {coin: share}, "prices": {coin: 65432.1}}
            usual["id"] = len(self.history[name]) + 1
            self.history[name].append(Event.model_construct(**usual | more))


@pytest.fixture
def shown():
    return Shown()


@pytest.fixture
def look(shown):
    """Gives the alerts once so many more seconds have passed."""
    watch, clock = AlertDetector(shown, Reported(), 0), [0]

    def after(seconds=0):
        clock[0] += seconds
        return list(watch.look(clock[0]))

    assert not after()
    return after


def test_trades_are_told_once_in_the_portfolios_shares_and_bids_are_not(shown, look):
    shown.publish("dip", "bids")
    shown.publish("dip", "withdraw")
    assert not look()
    shown.publish("trend", "resize")
    shown.publish("trend", "sell", "ETHUSDT", reason="stop_profit", late=True)
    shown.publish("dip", "fill", prices={"BTCUSDT": 0.00001234})
    shown.publish("threshold", "buy", stop_prices={"BTCUSDT": 64000})
    assert look() == [
        "threshold (outside the portfolio), 2026-02-23 12:00 UTC\n"
        "Buy 10% BTCUSDT at 65,432.1, stop-loss 64,000",
        "trend (shares of the portfolio), 2026-02-23 12:00 UTC\n"
        "Rebalance to 5% BTCUSDT at 65,432.1\n"
        "Sell 5% ETHUSDT at 65,432.1: take-profit, issued late after an outage",
        "dip (shares of the portfolio), 2026-02-23 12:00 UTC\n"
        "Bid filled: now 5% BTCUSDT at 0.00001234",
    ]
    assert not look()


def test_going_stale_and_recovering_are_told_together_unless_they_flicker(shown, look):
    for status in (BEHIND, {}) * 3:
        shown.views |= {"trend": status, "dip": status}
        assert not look() + look(20)
    shown.views |= {"trend": BEHIND, "dip": BEHIND}
    (alert,) = look() + look(30) + look(30)
    assert alert.endswith("trend, dip: Stale. Buys are paused because the feed is behind.")
    shown.views |= {"trend": {}, "dip": {"status": "warming_up"}}
    (alert,) = look() + look(30)
    assert alert.endswith("\ntrend: Recovered.")


def test_the_guard_and_a_brake_are_told_when_they_change(shown, look):
    def said(paper_trades, drawdown):
        brake = Brake(max_drawdown=0.3, drawdown=drawdown, engaged=drawdown > 0.3)
        shown.paper_trades, shown.views["dip"] = paper_trades, {"brake": brake}
        return [line for alert in look() + look(30) for line in alert.splitlines()[1:]]

    assert said(3, 0.1) == []
    assert said(8, 0.312) == [
        "The guard of threshold now allows buys.",
        "The brake of dip is on, so it buys nothing. "
        "It is 31.2% below its peak, and the limit is 30%."
        " To release it, run pennant resume.",
    ]
    guard, brake = said(7, 0.2)
    assert guard.endswith("now blocks buys. The number of trades, 7, is under the 8 needed.")
    assert "is off" in brake


def test_each_day_has_one_summary(shown, look):
    shown.as_of += timedelta(hours=12, minutes=9)
    assert not look()
    shown.as_of += timedelta(minutes=1)
    assert len(look() + look()) == 1
    shown.as_of, shown.record = shown.as_of + timedelta(days=3), record(0.21, NOON)
    assert look() == [
        "Daily summary, 2026-02-27 00:10 UTC\n"
        "Portfolio: +10.00% since the last summary, +21.00% since 2026-02-23, "
        "2.0% below its peak.\n"
        "Hold 25% BTCUSDT, 75% cash.\n"
        "threshold: no record yet; its guard blocks buys.\n"
        "trend: no record yet.\n"
        "dip: no record yet."
    ]
    shown.as_of, shown.record = shown.as_of + timedelta(days=1), record(-1e-6, shown.as_of)
    assert "Portfolio: 0.00% since 2026-02-27," in look()[0]  # A new journal is no loss.


def test_a_restart_repeats_nothing_and_still_tells_of_the_recovery(shown, chat, monkeypatch):
    monkeypatch.setattr(detector, "SETTLE_SECONDS", 0)
    wanted, memory = (target(1, chat.urls["ntfy"]),), Path("live.alerts.json")

    async def serve(last_words):
        work = asyncio.create_task(send_alerts(wanted, shown, {}, Path("live.sqlite")))
        shown.publish("trend", "buy", last_words)
        await asyncio.to_thread(wait_for, lambda: last_words in chat.text("ntfy"))
        last = f'"portfolio":{len(shown.history["portfolio"])}'
        await asyncio.to_thread(wait_for, lambda: last in kept())
        work.cancel()

    def kept():
        return memory.read_text() if memory.exists() else ""

    shown.views["dip"] = BEHIND
    asyncio.run(serve("FIRST"))
    shown.as_of += timedelta(days=1)
    asyncio.run(serve("SECOND"))
    shown.views["dip"] = {}
    asyncio.run(serve("THIRD"))
    told = chat.text("ntfy")
    assert [told.count(w) for w in ("FIRST", "Stale.", "Daily summary", "Recovered")] == [1] * 4


def test_what_reached_nobody_before_a_restart_is_told_after_it_unless_it_is_old(
    shown, chat, monkeypatch
):
    monkeypatch.setattr(detector, "SETTLE_SECONDS", 0)
    wanted = (target(1, chat.urls["ntfy"]),)

    async def in_an_outage():
        work = asyncio.create_task(send_alerts(wanted, shown, {}, Path("live.sqlite")))
        await asyncio.to_thread(wait_for, Path("live.alerts.json").exists)
        chat.faults["ntfy"], shown.views["dip"] = [502], BEHIND
        shown.publish("trend", "sell", "OLD", time=NOON - timedelta(hours=2))
        shown.publish("trend", "sell", "NEW")
        await asyncio.to_thread(wait_for, lambda: not chat.faults["ntfy"])
        work.cancel()

    async def after_it():
        work = asyncio.create_task(send_alerts(wanted, shown, {}, Path("live.sqlite")))
        shown.publish("trend", "buy", "LAST")
        await asyncio.to_thread(wait_for, lambda: "LAST" in chat.text("ntfy"))
        work.cancel()

    with monkeypatch.context() as patch:
        patch.setattr(outbox, "GAP_SECONDS", 600)
        asyncio.run(in_an_outage())
    asyncio.run(after_it())
    assert [chat.text("ntfy").count(word) for word in ("OLD", "NEW", "Stale.")] == [0, 1, 1]


def test_newcomers_are_told_once_and_before_they_are_bought(shown, look):
    february, march, april = (date(2026, month, 1) for month in (2, 3, 4))
    shown.views["trend"] = {"universe": {february: ["BTCUSDT", "XRPUSDT"]}}
    shown.publish("trend", "buy")
    first, trade = look()
    assert first == (
        "New coins, 2026-02-23 12:00 UTC\n"
        "trend may buy from now on: BTCUSDT, XRPUSDT.\n"
        "To keep one out, name it in your config file, as in universe.exclude: XRPUSDT"
    )
    assert "Buy 5% BTCUSDT" in trade

    def told_of(universe):
        shown.views["trend"] = {"universe": universe}
        return [alert.splitlines()[1] for alert in look()]

    both = {february: ["BTCUSDT", "XRPUSDT"], march: ["ADAUSDT", "BTCUSDT"]}
    assert told_of(both) == ["trend may buy from 2026-03-01: ADAUSDT."]
    assert told_of({}) == told_of(both) == told_of({march: both[march]}) == []
    back = {march: both[march], april: ["XRPUSDT", "BTCUSDT"]}
    assert told_of(back) == ["trend may buy from 2026-04-01: XRPUSDT."]


def test_leaving_the_backtests_range_is_told_once_even_across_a_restart(shown):
    reported = Reported()

    def told(net_return, days):
        inside = abs(net_return) <= 0.1
        verdict = Expected(low=-0.1, high=0.1, inside=inside, sentence="It has left the range.")
        shown.as_of = NOON + timedelta(days)
        shown.record = record(net_return, NOON).model_copy(update={"expected": verdict})
        alerts = AlertDetector(shown, reported, 0).look(0)
        return sum("portfolio: It has left the range." in alert for alert in alerts)

    path = [(0, 0), (-0.2, 1), (-0.2, 1), (0, 2), (-0.2, 3), (-0.2, 9), (0.2, 10), (-0.2, 20)]
    assert [told(*step) for step in path] == [0, 1, 0, 0, 0, 0, 1, 1]
