"""/health and the gauges follow whatever has capital."""

import asyncio
import shutil
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from pennant.service.live import warm_up
from pennant.service.publishing import replies
from pennant.service.replay.cursor import ReplayCursor
from pennant.strategy.errors import PennantError
from pennant.strategy.times import HOUR, MINUTE
from tests.service.live.midnight import MEMBERS, B, Night, slow_to_warm_up
from tests.service.live.stepped import END, START, Stepped, fill
from tests.service.live.test_live import COIN, T, exchange_with, live
from tests.service.live.test_strategies import NOW, portfolio_of
from tests.service.live.trio import ticks
from tests.standin import StandIn

UNFUNDED = "strategies.dip.capital=0"


def gauges(service):
    families = text_string_to_metric_families(service.snapshots.metrics().decode())
    return {sample.name: sample.value for one in families for sample in one.samples}


def fail_to_warm_up(monkeypatch, name):
    run = warm_up.WarmUp.run

    async def failing(self, runner, time):
        if runner.strategy.name == name:
            raise PennantError("a stored file is damaged")
        await run(self, runner, time)

    monkeypatch.setattr(warm_up.WarmUp, "run", failing)


@pytest.mark.parametrize(
    ("settings", "healthy"),
    [
        ([], False),
        ([UNFUNDED], True),
        ([UNFUNDED, "default_strategy=dip"], False),
        ([UNFUNDED, "strategies.trend.capital=0"], False),
    ],
    ids=["funded", "not funded", "the default", "nothing funded"],
)
def test_a_stale_strategy_fails_health_if_anyone_is_meant_to_follow_it(
    store, monkeypatch, settings, healthy
):
    night = Night(store, start=-500, fall=None)
    fail_to_warm_up(monkeypatch, "dip")

    async def script():
        night.serve(*settings)
        await night.wait(lambda _: night.snapshots.signals("trend").status == "ok")
        health = night.snapshots.health()
        assert night.snapshots.signals("dip").status == "stale"
        assert health.healthy == gauges(night)["pennant_healthy"] == healthy
        assert healthy or health.cause.endswith("a stored file is damaged (dip)")

    night.play(script)


def test_health_waits_for_every_funded_strategy_to_warm_up(store, monkeypatch):
    night = Night(store, start=-500, fall=None)
    slow_to_warm_up(monkeypatch, "dip", 40)

    async def script():
        night.serve()
        await night.wait(lambda _: night.snapshots.signals("trend").status == "ok")
        assert night.snapshots.health().status == "warming_up"
        await night.invested()
        assert night.snapshots.health().healthy

    night.play(script)


def test_threshold_neither_stops_the_service_nor_drives_the_gauges(store, monkeypatch):
    night = Night(store, start=-500, fall=None)
    fail_to_warm_up(monkeypatch, "threshold")

    async def script():
        night.serve("strategies.threshold.enabled=true")
        reply = await night.invested()
        assert [one.status for one in reply.strategies] == ["stale", "ok", "ok"]
        found = gauges(night)
        assert found["pennant_healthy"] == found["pennant_holding"] == 1
        assert found["pennant_last_event_id"] == reply.last_event_id > 0

    night.play(script)


def test_a_held_coin_that_is_not_read_fails_health_though_its_holder_has_no_capital(store):
    night = Night(store, start=-500, fall=None)

    async def script():
        night.serve("strategies.trend.capital=0")
        await night.wait(lambda _: night.snapshots.signals("trend").positions)
        assert gauges(night)["pennant_holding"] == 0
        night.exchange.muted.add(B)
        night.exchange.failing["aggTrades", B] = "500"
        night.exchange.cut()
        await night.wait(lambda reply: B in reply.unavailable and reply.status == "ok", 90)
        assert night.snapshots.health().cause.startswith(f"{B} is held but its trades are not")

    night.play(script)


def test_the_default_coins_need_not_be_listed_where_every_strategy_ranks_its_own(store):
    """This exchange lists neither BNB nor XRP."""
    night = Night(store, start=-500, fall=None)

    async def script():
        night.serve("symbols=[]")
        reply = await night.invested()
        assert set(reply.target_weights) == set(MEMBERS)
        assert not reply.unavailable and night.snapshots.health().healthy

    night.play(script)
    night.assert_nothing_false_is_stored()


def test_with_models_and_no_journal_health_waits_for_the_whole_decision(store):
    models = [f"strategies.{name}.rule.options.model=true" for name in ("trend", "dip")]
    with StandIn(ticks(), now=NOW) as exchange:
        with portfolio_of(store, exchange, *models) as service:
            before = service.wait(lambda signals: signals.orders and signals.target_weights)
        shutil.rmtree(store.root / "journals")
        with portfolio_of(store, exchange, *models) as service:
            service.wait(lambda _: service.snapshots.health().healthy)
            first, age = service.snapshots.portfolio(), gauges(service)["pennant_model_age_seconds"]
            oldest = service.snapshots.signals("trend").model.fitted_at
    assert (first.decided, first.target_weights) == (True, before.target_weights)
    assert age == pytest.approx((first.as_of - oldest).total_seconds(), abs=HOUR / 1e9)


@pytest.mark.parametrize("guarded", [False, True])
def test_minutes_are_fetched_for_a_paper_record_and_not_for_a_name(store, guarded):
    hourly = "data.bar=1h", "model.horizon=1h", "model.refit=1h", "model.delay=0s"
    settings = *hourly, f"guard.enabled={guarded}"
    with exchange_with() as exchange, live(store, exchange, *settings) as service:
        service.wait(lambda signals: signals.forecasts)
    assert not store.missing(COIN, T - 110 * MINUTE, T - 50 * MINUTE, bar=HOUR)
    assert bool(store.missing(COIN, T - 110 * MINUTE, T - 50 * MINUTE)) != guarded


def test_no_reply_is_built_until_a_client_asks_for_it(store, monkeypatch):
    night, built, build = Night(store, start=-500, fall=None), [], replies.signals
    monkeypatch.setattr(replies, "signals", lambda *terms: built.append(terms[1]) or build(*terms))

    async def script():
        night.serve()
        await night.invested()
        built.clear()
        await asyncio.sleep(5)
        assert night.snapshots.signals("dip") == night.snapshots.signals("dip")
        assert built == ["dip"]

    night.play(script)


def test_a_replay_whose_edit_fails_is_stale_until_the_next_edit(store, monkeypatch):
    play = ReplayCursor.play

    async def failing(self, *terms):
        if Path("config.yaml").read_text().endswith("2"):
            raise PennantError("a stored file is damaged")
        await play(self, *terms)

    monkeypatch.setattr(ReplayCursor, "play", failing)
    Path("config.yaml").write_text("costs.fee: 0.001")
    fill(store, END)
    with Stepped(store, monkeypatch) as service:
        service.go_to(START + MINUTE)
        Path("config.yaml").write_text("costs.fee: 0.002")
        assert service.wait(lambda signals: "damaged" in signals.message).status == "stale"
        Path("config.yaml").write_text("costs.fee: 0.003")
        service.wait(lambda signals: signals.status == "ok")
