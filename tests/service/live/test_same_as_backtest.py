"""Three strategies and their portfolio at once, served with kills, against their backtests."""

import random
import time

import pytest

from pennant.service.config.schema import LIVE_SYMBOLS
from pennant.service.live.journal import JournalReader
from pennant.service.schemas import Event
from pennant.strategy.times import HOUR, MINUTE, SECOND, from_datetime, iso, parse_time
from tests.service.live.harness import Command, Running, as_options, wait_for
from tests.service.live.trio import (
    END,
    NAMES,
    NEWCOMER,
    START,
    TRIO,
    assert_same_fills,
    backtests,
    follow,
    ticks,
)
from tests.standin import StandIn

FINEST = [
    {"filterType": "PRICE_FILTER", "minPrice": "0", "maxPrice": "0", "tickSize": "0.00000001"}
]


def histories(service, seen):
    """Whatever a client has seen is still there, and the ids rise by one."""
    found = {name: [Event(**event) for event in service.events(name)] for name in NAMES}
    for name, events in found.items():
        assert events[: len(seen.get(name, ()))] == seen.get(name, [])
        assert [event.id for event in events] == list(range(1, len(events) + 1))
    return found


def test_a_replay_gives_the_backtests_fills_and_equity_and_the_same_events_if_killed(
    store, tmp_path
):
    store.add_ticks(ticks(), "import")
    expected = backtests(store, TRIO, START, END)
    with Running(store, TRIO, (START, END, None)) as service:
        service.finish()
        unbroken = {name: service.events(name) for name in NAMES}
        for name, outcome in expected.items():
            assert_same_fills(service.journal.fills(name), outcome.track)
            served = service.board.performance(name)
            curve = dict(zip(outcome.track.times.tolist(), outcome.track.equity, strict=True))
            times = [from_datetime(moment) for moment in served.times]
            assert times == [t for t in curve if t == END or not t % HOUR]
            assert served.worth == pytest.approx([curve[moment] for moment in times], rel=1e-12)
    service.journal.path.unlink()
    assert {event.action for event in unbroken["threshold"]} == {"buy", "sell"}
    assert {e.action for e in unbroken["portfolio"]} == {"buy", "resize", "bids", "fill", "sell"}

    words = "serve", "--data", store.root, "--replay", f"{iso(START)}/{iso(END)}"
    words, chance, seen = (*words, *as_options(TRIO)), random.Random(1), {}
    for hours in (3, 23):
        with Command(tmp_path / "log", *words, "--speed", 40_000) as killed:
            killed.wait(lambda s, hours=hours: parse_time(s["as_of"]) > START + hours * HOUR)
            seen = histories(killed, seen)
            time.sleep(chance.uniform(0, 0.1))
    with Command(tmp_path / "log", *words, "--speed", "max") as last:
        last.wait(lambda signals: signals["status"] == "finished")
        assert histories(last, seen) == unbroken


def test_live_through_kills_and_a_new_month_gives_the_backtests_fills(store, tmp_path):
    def ready(service):
        def all_ok():
            time.sleep(0.05)
            assert service.process.poll() is None, service.log
            return {one["status"] for one in service.get("/portfolio").json()["strategies"]} == {
                "ok"
            }

        wait_for(all_ok)

    def go(service, to):
        exchange.clock.set(to)
        for name in ("threshold", "portfolio"):
            close = to - to % (MINUTE if name == "threshold" else HOUR)
            wait_for(
                lambda n=name, c=close: (
                    c in map(from_datetime, journal.performance("live", n).times)
                )
            )
        ready(service)

    chance, seen = random.Random(2), {}
    journal = JournalReader(store.root / "journals" / "live.sqlite")
    with StandIn(market := ticks(), now=START + SECOND) as exchange:
        exchange.filters = dict.fromkeys(market, FINEST)
        settings = (*TRIO, *exchange.assignments(), "signals.max_lag=3d", "signals.valid_for=3d")
        words = "serve", "--data", store.root, *as_options(settings)
        with Command(tmp_path / "log", *words) as service:
            wait_for(lambda: service.get("/portfolio").json()["orders"])
            ready(service)
            go(service, START + 4 * MINUTE + 10 * SECOND)
            dials = exchange.dials
            exchange.clock.set(START + 5 * MINUTE + 10 * SECOND)  # April's coins are settled.
            wait_for(lambda: exchange.dials > dials)
            ready(service)
            # It is killed while it holds what a bid has bought.
            go(service, START + 3 * HOUR + chance.randint(25, 55) * MINUTE + 10 * SECOND)
            wait_for(lambda: service.get("/signals", strategy="dip").json()["positions"])
            seen = histories(service, seen)
        with Command(tmp_path / "log", *words) as service:
            ready(service)
            go(service, END + 10 * SECOND)
            events = histories(service, seen)["portfolio"]
            portfolio, forecasts = (
                service.get(path).json() for path in ("/portfolio", "/forecasts")
            )
            service.process.terminate()
            assert service.process.wait() == 0

    weights, bids = follow(events)
    assert portfolio["target_weights"] == pytest.approx(weights)
    assert portfolio["orders"] == [order.model_dump(mode="json") for order in bids] != []
    assert NEWCOMER in weights
    horizons = {(one["strategy"], one["horizon"]) for one in forecasts["forecasts"]}
    assert horizons == {("threshold", "30min"), ("dip", "1h"), ("trend", "1d")}
    for name, outcome in backtests(store, settings, START, END, LIVE_SYMBOLS).items():
        assert_same_fills(journal.fills(name), outcome.track, END - MINUTE, rel=1e-8)
