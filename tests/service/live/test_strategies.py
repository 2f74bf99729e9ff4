"""Several strategies live: what each says at a start, and that one's trouble stays its own."""

import math
from pathlib import Path

import pandas as pd
import pytest

from pennant.service.cli import main
from pennant.service.config.loading import ConfigSource
from pennant.service.live import loop
from pennant.strategy.data.bars import nanoseconds, timestamps
from pennant.strategy.errors import PennantError
from pennant.strategy.times import HOUR, MINUTE, SECOND, from_datetime
from tests.service.live.harness import ALONE, EAGER, Command, Running, as_options, wait_for
from tests.service.live.test_live import BUY, COIN, T, buy, calm, exchange_with, failed, live, walk
from tests.service.live.trio import BUSIEST, START, TRIO, follow, ticks
from tests.standin import StandIn, random_ticks

NOW = START + 10 * HOUR + 20 * MINUTE + 10 * SECOND
PLAIN = (
    *TRIO,
    f"symbols=BTCUSDT,{BUSIEST}",
    "strategies.threshold.enabled=false",
    "strategies.trend.rule.options.model=false",
    "strategies.dip.rule.options.model=false",
)
RULES = """
import os, threading
import pennant

class Raises(pennant.Rule):
    def decide(self, view):
        if view.weights:
            raise ValueError("no more")
        return {"AAAUSDT": 0.5}

class Hangs(pennant.Rule):
    def decide(self, view):
        threading.Event().wait()

class Fragile(pennant.Feature):
    lookback: int = 1

    def compute(self, bars):
        if os.path.exists("broken"):
            raise ValueError("it broke")
        return bars.close.diff()

class Holds(pennant.Rule):
    def decide(self, view):
        return {"AAAUSDT": 1.0}
"""


def portfolio_of(store, exchange, *more):
    return Running(store, (*PLAIN, *exchange.assignments(), *more), lead="portfolio")


def strategies(service):
    return {one.name: one for one in service.snapshots.portfolio().strategies}


def own_rules(**strategies):
    Path("rules.py").write_text(RULES)
    lines = [f"plugins.{name}: rules.py:{name.title()}" for name in strategies]
    lines += [f"strategies.{n}: {{rule.entry: {n}, {more}}}" for n, more in strategies.items()]
    Path("config.yaml").write_text("\n".join(lines))


def test_a_start_in_mid_hour_says_what_to_hold_and_bid_and_a_stale_feed_withdraws_the_bids(store):
    coarse = {"filterType": "PRICE_FILTER", "minPrice": "0", "maxPrice": "0", "tickSize": "0.5"}
    narrow = {"filterType": "PERCENT_PRICE_BY_SIDE", "bidMultiplierUp": "5", "avgPriceMins": 5}
    narrow |= {"bidMultiplierDown": "0.95", "askMultiplierUp": "5", "askMultiplierDown": "0.2"}
    with StandIn(ticks(), now=NOW) as exchange:
        exchange.filters = {BUSIEST: [coarse], "BTCUSDT": [narrow]}
        with portfolio_of(store, exchange, "signals.max_lag=4s") as service:
            service.wait(lambda s: s.orders and s.target_weights and s.status == "ok")
            first, events = service.snapshots.portfolio(), service.events()
            assert service.snapshots.health().healthy

            exchange.offline = True
            assert service.wait(lambda signals: not signals.orders).status == "stale"
            withdrawal = service.events()[-1]
            exchange.offline = False
            exchange.clock.set(NOW + 2 * MINUTE)
            again = service.wait(lambda signals: signals.orders)
            count = len(service.events())
        with portfolio_of(store, exchange, "signals.max_lag=150s") as service:
            assert service.first_signals.orders == again.orders
            assert service.wait(lambda signals: signals.status == "ok").last_event_id == count

    (order,) = first.orders
    close = exchange.ticks(BUSIEST, 0, START + 10 * HOUR)["price"].iloc[-1]
    assert (order.symbol, order.price) == (BUSIEST, math.floor(close * math.exp(-0.1) * 2) / 2)
    assert (from_datetime(order.valid_until), order.weight) == (
        START + 11 * HOUR,
        pytest.approx(0.2),
    )
    assert follow(events) == (first.target_weights, first.orders)
    assert all(from_datetime(event.time) >= NOW - SECOND for event in events)
    assert first.cash == pytest.approx(1 - sum(first.target_weights.values()))
    assert [(one.name, one.capital, bool(one.risks)) for one in first.strategies] == [
        ("trend", 0.6, True),
        ("dip", 0.4, True),
    ]
    assert (withdrawal.action, withdrawal.reason) == ("withdraw", "stale_feed")
    assert [(o.price, o.valid_until) for o in again.orders] == [(order.price, order.valid_until)]


def test_a_bid_that_filled_in_a_long_downtime_is_told_and_sold_late(store):
    with StandIn(ticks(), now=START + 3 * HOUR + 10 * SECOND) as exchange:
        with portfolio_of(store, exchange, "signals.max_lag=150s") as service:
            service.wait(lambda signals: signals.orders and signals.target_weights)
        exchange.clock.set(NOW)
        with portfolio_of(store, exchange, "signals.max_lag=150s") as service:
            signals = service.wait(lambda s: s.orders and s.last_event_id >= 4, "dip")
            events = service.events("dip")
    assert [(e.action, e.late) for e in events] == [
        ("bids", False),
        ("fill", False),
        ("sell", True),
        ("bids", False),
    ]
    assert from_datetime(events[2].time) >= NOW - SECOND
    assert signals.target_weights == {}


def test_strategies_that_lack_history_say_how_long_and_threshold_goes_on(store):
    shipped = "strategies.trend.enabled=true", "strategies.dip.enabled=true"
    with exchange_with() as exchange, live(store, exchange, *shipped, to_all=False) as service:
        service.wait(lambda signals: "Too little history" in signals.message, "portfolio")
        assert buy(exchange, service).action == "buy"
        assert service.snapshots.health().status == "warming_up"
        trend = strategies(service)["trend"]
        assert service.snapshots.performance("threshold").unrepeatable == ()
    assert trend.status == "warming_up"
    assert "can be chosen for 2025-07-01T00:00:00Z, in 120d" in trend.needs


def test_bars_of_seconds_warm_up_from_ticks_beside_strategies_that_read_candles(store):
    seconds = "strategies.threshold={enabled: true, data.bar: 30s}", "signals.max_lag=150s"
    with StandIn(ticks(), now=NOW) as exchange, portfolio_of(store, exchange, *seconds) as service:
        service.wait(lambda signals: signals.orders and signals.target_weights)
        walk(exchange, service, NOW + MINUTE)
        wait_for(lambda: service.decided() == NOW + 50 * SECOND)
        assert "Too little history for a model" in strategies(service)["threshold"].needs


def test_a_feature_that_fails_at_a_forecast_stops_its_own_strategys_buys(store):
    Path("rules.py").write_text(RULES)
    Path("config.yaml").write_text("plugins.fragile: rules.py:Fragile")
    own = "strategies.own={model: {recipe: pooled, trees: 3, features: [fragile]}}"
    with exchange_with() as exchange, live(store, exchange, own) as service:
        service.wait(lambda signals: signals.status == "ok", "own")
        Path("broken").touch()
        assert buy(exchange, service).action == "buy"
        signals = service.wait(lambda signals: signals.status == "stale", "own")
        assert "ValueError: it broke" in signals.message
        assert (signals.last_event_id, strategies(service)["threshold"].status) == (0, "ok")


@pytest.mark.usefixtures("real_clock")
def test_a_rule_that_raises_or_hangs_stops_its_own_buys_and_nothing_else(store, monkeypatch):
    monkeypatch.setattr(loop, "_MOST_PATIENCE_SECONDS", 2)
    stop = "exit: {kind: lines, options: {stop_loss: 0.02}}"
    own_rules(raises=f"capital: 0.4, {stop}", hangs="capital: 0.3", holds="capital: 0.3")
    falls = T + 3 * MINUTE + 20 * SECOND
    with exchange_with(falls) as exchange, live(store, exchange) as service:
        signals = service.wait(lambda signals: len(signals.positions) == 2, "portfolio")
        assert signals.target_weights == {COIN: pytest.approx(0.5)}
        buy(exchange, service)
        walk(exchange, service, falls - 10 * SECOND)
        service.wait(lambda signals: "ValueError: no more" in signals.message, "raises")
        assert "has hung" in strategies(service)["hangs"].needs
        assert strategies(service)["holds"].status == "ok"
        assert service.snapshots.health().status == "stale"

        walk(exchange, service, falls)
        for name in ("raises", "portfolio", "threshold"):
            service.wait(lambda signals: signals.action == "sell", name)
            sell = service.events(name)[-1]
            assert (from_datetime(sell.time), sell.reason) == (falls, "stop_loss")
        bought = service.events("raises")[0]
        assert bought.stop_prices == {COIN: pytest.approx(0.98 * bought.prices[COIN])}
        walk(exchange, service, falls + MINUTE)
        wait_for(lambda: len(service.snapshots.performance("portfolio").trades) == 1)
        assert [event.action for event in service.events("portfolio")].count("sell") == 1


def test_a_strategy_that_is_switched_off_sells_what_it_holds(store):
    own_rules(holds="capital: 1")
    with exchange_with() as exchange, live(store, exchange) as service:
        service.wait(lambda signals: signals.positions, "portfolio")
        walk(exchange, service, BUY + 10 * SECOND)
        service.wait(lambda signals: signals.position.entry_time, "portfolio")
        Path("config.yaml").write_text("signals.valid_for: 2min")
        service.wait(lambda signals: signals.action == "sell", "portfolio")
        service.wait(lambda signals: signals.action == "sell", "holds")
        assert [(e.action, e.reason) for e in service.events("holds")][1:] == [("sell", "rule")]


def test_a_side_series_that_knows_the_future_stops_the_buys(store):
    market = random_ticks(T - 8 * HOUR, T + HOUR, 10_000)
    closes = market.set_index("time")["price"].resample("1min", label="right").last().ffill()
    ahead = closes.pct_change().shift(-1).dropna()
    rows = pd.DataFrame({"time": timestamps(nanoseconds(ahead.index)), "value": ahead.to_numpy()})
    with store.change("import") as change:
        change.add_side_rows("oracle", None, rows, 0)
    with (
        StandIn({COIN: market}, now=T + 10 * SECOND) as exchange,
        live(store, exchange, "model.recipe=pooled", "model.trees=3") as service,
    ):
        service.wait(lambda signals: "oracle knows the future" in signals.message)
        walk(exchange, service, BUY + 10 * SECOND)
        signals = service.wait(lambda signals: signals.bare.position)
    assert (signals.status, signals.last_event_id, failed(signals)) == (
        "stale",
        0,
        {"side_series", "flat"},
    )


def test_mixed_quotes_are_refused(store):
    with exchange_with(AAABTC=calm()) as exchange, pytest.raises(PennantError, match="one quote"):
        live(store, exchange, symbols=[f"symbols={COIN},AAABTC"])


@pytest.mark.usefixtures("real_clock")
def test_a_preset_leaves_the_guard_on_live(store, tmp_path):
    with exchange_with() as exchange:
        options = as_options((*exchange.assignments(), *ALONE))
        words = "serve", "--data", store.root, "--symbols", COIN, "--preset", "paper", *options
        with Command(tmp_path / "log", *words, warm=True) as service:
            assert service.get("/signals").json()["guarded"]
    assert not ConfigSource(preset="paper").load().settings_of("threshold").guard.enabled


def test_a_replay_that_is_too_short_for_the_others_serves_threshold(store, capsys):
    store.add_ticks({COIN: calm()}, "import")
    settings = [one for one in EAGER if one not in ALONE]
    with Running(store, settings, (T, T + HOUR, 60)) as service:
        service.wait(lambda signals: signals.status == "ok" and signals.position)
        assert service.snapshots.health().healthy
        assert "universe.min_age" in strategies(service)["dip"].needs
    words = "serve", "--data", str(store.root), "--replay", "2025-03-03T09:00/2025-03-03T10:00"
    assert main(list(words)) == 1
    assert "too little warm-up" in capsys.readouterr().err


def test_the_live_record_has_the_backtests_range_and_is_in_the_metrics(store):
    store.add_ticks(ticks(), "import")
    with Running(store, PLAIN, (START, START + 5 * HOUR, 1e9), lead="portfolio") as service:
        service.finish()
        reply, metrics = service.snapshots.portfolio(), service.snapshots.metrics().decode()
    for name, record in [("portfolio", reply.live), *((x.name, x.live) for x in reply.strategies)]:
        found = record.expected
        assert found.inside == (found.low <= record.net_return <= found.high)
        assert "stretches of 1 day" in found.sentence and "other settings" in found.sentence
        assert f'pennant_equity{{strategy="{name}"}} {1 + record.net_return}\n' in metrics
        assert f'pennant_drawdown{{strategy="{name}"}} {record.drawdown}\n' in metrics
        assert record.net_return != 0
