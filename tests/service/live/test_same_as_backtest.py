"""Three strategies and their portfolio at once, served with kills, against their backtests."""

import random
import time

import pytest

from pennant.service.config.schema import LIVE_SYMBOLS
from pennant.service.journal.journal import JournalReader
from pennant.service.live import universes
from pennant.service.schemas import Event, Portfolio
from pennant.strategy.times import (
    HOUR,
    MINUTE,
    SECOND,
    floor,
    from_datetime,
    iso,
    parse_time,
    to_datetime,
)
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


def assert_same_trades(served, expected):
    """A bid's trade is bought when it fills, and a resized one at the mean of its buys."""

    def rows(trades):
        found = [(t.signal_time, [*t.weights], t.entry_time, t.exit_time, t) for t in trades]
        return sorted(found, key=lambda row: row[:4])

    real = rows(trade for trade in served if trade.real)
    for (*ours, one), (*theirs, other) in zip(real, rows(expected), strict=True):
        assert ours == theirs
        assert one.entry_prices == pytest.approx(other.entry_prices, rel=1e-12)
        assert one.exit_prices == pytest.approx(other.exit_prices, rel=1e-12)


@pytest.mark.usefixtures("real_clock")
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
            served = service.snapshots.performance(name)
            assert_same_trades(served.trades, outcome.result.trades)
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
        with Command(tmp_path / "log", *words, "--speed", 40_000, warm=True) as killed:
            killed.wait(lambda s, hours=hours: parse_time(s["as_of"]) > START + hours * HOUR)
            seen = histories(killed, seen)
            time.sleep(chance.uniform(0, 0.1))
    with Command(tmp_path / "log", *words, "--speed", "max", warm=True) as last:
        last.wait(lambda signals: signals["status"] == "finished")
        assert histories(last, seen) == unbroken


def test_a_replay_records_the_same_by_the_day_as_by_the_hour(store, monkeypatch):
    def recorded():
        with Running(store, TRIO, (START + HOUR, END, None), fresh=True) as service:
            service.finish()
            own = [(service.events(name), service.snapshots.performance(name)) for name in NAMES]
            return own, service.snapshots.portfolio()

    market = ticks()  # One of threshold's coins is listed midway, which changes buy-and-hold.
    late = market["XRPUSDT"]
    market["XRPUSDT"] = late[late["time"] > to_datetime(START + 9 * HOUR)]
    store.add_ticks(market, "import")
    by_the_day = recorded()
    monkeypatch.setattr("pennant.service.replay.loop._STRIDE", HOUR)
    assert recorded() == by_the_day


@pytest.mark.usefixtures("real_clock")
def test_live_through_kills_and_a_new_month_gives_the_backtests_fills(store, tmp_path, monkeypatch):
    monkeypatch.setattr(universes, "_LAST_CALL", 24 * HOUR)  # Threshold is hardly ever flat.

    def ready(portfolio):
        wait_for(lambda: time.sleep(0.2) or {s.status for s in portfolio().strategies} == {"ok"})

    def go(to):
        def reached(name, close):
            time.sleep(0.1)
            query = "SELECT 1 FROM curve WHERE strategy = ? AND time = ?"
            return close == START or journal._rows(query, name, close)

        exchange.clock.set(to)
        wait_for(lambda: reached("threshold", floor(to, MINUTE)))
        wait_for(lambda: reached("portfolio", floor(to, HOUR)))

    journal = JournalReader(store.root / "journals" / "live.sqlite")
    with StandIn(market := ticks(), now=START + SECOND) as exchange:
        exchange.filters = dict.fromkeys(market, FINEST)
        settings = (*TRIO, *exchange.assignments(), "signals.max_lag=3d", "signals.valid_for=3d")
        with Running(store, settings) as service:
            service.wait(lambda signals: signals.orders and signals.target_weights, "portfolio")
            go(START + 4 * MINUTE + 10 * SECOND)
            dials = exchange.dials
            exchange.clock.set(START + 5 * MINUTE + 10 * SECOND)  # April's coins are settled.
            wait_for(lambda: exchange.dials > dials)
            ready(service.snapshots.portfolio)
        # This one is killed while it holds what a bid has bought.
        words = "serve", "--data", store.root, *as_options(settings)
        with Command(tmp_path / "log", *words, warm=True, warm_workers=5) as killed:
            ready(lambda: Portfolio(**killed.get("/portfolio").json()))
            go(START + 3 * HOUR + random.Random(2).randint(25, 55) * MINUTE + 10 * SECOND)
            wait_for(lambda: killed.get("/signals", strategy="dip").json()["positions"])
            seen = histories(killed, {})
        with Running(store, settings) as service:
            ready(service.snapshots.portfolio)
            go(END + 10 * SECOND)
            wait_for(
                lambda: time.sleep(0.1) or len(service.snapshots.performance("dip").trades) == 3
            )
            service.wait(lambda signals: signals.orders, "portfolio")
            events = service.events("portfolio")
            assert all(service.events(name)[: len(seen[name])] == seen[name] for name in NAMES)
            portfolio, forecasts = (
                service.snapshots.portfolio(),
                service.snapshots.forecasts().forecasts,
            )

    weights, bids = follow(events)
    assert portfolio.target_weights == pytest.approx(weights)
    assert portfolio.orders == bids != []
    assert NEWCOMER in weights
    horizons = {(one.strategy, one.horizon) for one in forecasts}
    assert horizons == {("threshold", "30min"), ("dip", "1h"), ("trend", "1d")}
    assert all(
        0 < one.max_drop.q50 < one.max_drop.q99 for one in forecasts if one.strategy == "dip"
    )
    assert {one.strategy for one in forecasts if one.trend_score is not None} == {"trend"}
    for name, outcome in backtests(store, settings, START, END, LIVE_SYMBOLS, late=SECOND).items():
        assert_same_fills(journal.fills(name), outcome.track, END - MINUTE, rel=1e-8)
