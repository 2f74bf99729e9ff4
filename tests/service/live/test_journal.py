import base64
import json
import sqlite3
from contextlib import closing
from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest

from pennant.service import schemas
from pennant.service.journal.journal import Journal, JournalReader
from pennant.service.journal.tables import DecisionRow, Entry, Point, SpanRow
from pennant.service.schemas import Event
from pennant.service.state import state_format
from pennant.service.state.live_state import LiveState, StrategyState, Watched
from pennant.service.state.score import Basket, Score
from pennant.strategy.engine import Books
from pennant.strategy.errors import PennantError
from pennant.strategy.gates.record import ShadowTrade
from pennant.strategy.plugins.checks import Check
from pennant.strategy.settings import CostSettings
from pennant.strategy.times import DAY, HOUR, MINUTE, from_datetime, parse_time, to_datetime
from pennant.strategy.trading.account import Account
from pennant.strategy.trading.bids import BidTerms, RestingBids
from pennant.strategy.trading.book import Book
from pennant.strategy.trading.leg import Leg, Order
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position, SellSignal, Watch
from pennant.strategy.trading.quote import Quote

T = parse_time("2025-03-03")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journals" / "live.sqlite"


def event(number, reason="threshold"):
    return Event(
        id=number,
        time=to_datetime(T),
        action="buy",
        weights={"AAAUSDT": 1},
        prices={"AAAUSDT": 100},
        reason=reason,
        position_id=1,
        market="live",
        valid_until=to_datetime(T + MINUTE),
        late=False,
        strategy="threshold",
    )


def entry(*events):
    return Entry([("threshold", one) for one in events])


def test_a_write_that_finds_no_room_is_explained_and_changes_nothing(path):
    with closing(Journal(path)) as journal:
        journal.write(LiveState(followed=1), entry(event(1)))
        journal._db.execute("PRAGMA max_page_count = 1")
        with pytest.raises(PennantError, match=r"disk is full.*free space"):
            journal.write(LiveState(followed=2), entry(event(2), event(3, "long" * 5000)))
        assert not path.with_suffix(".reserve").exists()
    with closing(Journal(path)) as journal:
        assert journal.load() == (LiveState(followed=1), {"threshold": [event(1)]})


def test_a_damaged_journal_is_refused_and_left_as_it_is(path):
    path.parent.mkdir()
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(PennantError, match="damaged; restore it"):
        Journal(path)
    assert path.read_bytes() == b"not a database" * 100


def bids(number, prices):
    terms = {"strategy": "dip", "weight": 0.02, "valid_until": to_datetime(T + HOUR)}
    orders = [schemas.Order(symbol=symbol, price=x, **terms) for symbol, x in prices.items()]
    return event(number).model_copy(update={"action": "bids", "effect": None, "orders": orders})


def test_an_hours_bids_take_under_a_kilobyte_and_are_read_back_whole(path):
    prices = np.random.default_rng(0).lognormal(size=(200, 20)).tolist()
    symbols = [f"C{coin}USDT" for coin in range(20)]
    events = [bids(n, dict(zip(symbols, row, strict=True))) for n, row in enumerate(prices, 1)]
    Journal(path).close()
    empty = path.stat().st_size
    with closing(Journal(path)) as journal:
        journal.write(LiveState(), entry(*events))
    assert path.stat().st_size - empty < 1000 * len(events)
    with closing(Journal(path)) as journal:
        assert journal.events(0, 200, "threshold") == events
        assert journal.load()[1]["threshold"][-1] == events[-1]


def test_bids_as_format_4_stores_them_are_read_unless_they_are_damaged(path):
    stored = base64.b64decode(
        "eLsbTqPYqwbHuSFSpBuZ6hoYA1GIATnx7+joCIlmQ7T4R0gYQJIGPBGUZBSlFmfk56SgpwRDwikBxbGGBBIFskVU"
        "Sxowf8FThyU4USClECN8zjYkO7WAo49eyQQA62OxYQ=="
    )
    Journal(path).close()
    with closing(sqlite3.connect(path)) as db, db:
        rows = [(1, stored), (2, stored[:-1] + bytes([stored[-1] ^ 1]))]
        db.executemany("INSERT INTO events VALUES (?, ?, 'dip')", rows)
    assert JournalReader(path).events(0, 1, "dip") == [bids(1, {"AAAUSDT": 90})]
    with closing(Journal(path)) as journal, pytest.raises(PennantError, match="damaged; restore"):
        journal.load()


def test_a_newer_format_is_refused(path):
    Journal(path).close()
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(PennantError, match="format version 99"):
        Journal(path)


def test_months_of_entries_keep_the_buys_and_a_bounded_rest(path):
    times = range(T, T + 100 * DAY, HOUR)
    with closing(Journal(path)) as journal:
        journal._db.execute("PRAGMA synchronous = OFF")
        for time in times:
            row = DecisionRow(time, "buy" if time == T else "wait", None, "{}", "{}", "threshold")
            points = [Point(time, 1, 1, 1, "threshold")]
            journal.write(
                LiveState(), Entry(decisions=[row], points=points, forget_before=time - DAY)
            )
        kept = [time for (time,) in journal._db.execute("SELECT time FROM decisions ORDER BY 1")]
        curve = [from_datetime(time) for time in journal.performance("live", "threshold").times]
    assert kept == [T, *times[-25:]]
    assert 500 < len(curve) <= 1500
    assert (curve[0], curve[-1]) == (times[0], times[-1])


def test_spans_with_one_cause_that_nearly_touch_are_joined(path):
    spans = [(0, 1, "gap"), (2, 3, "straggler"), (4, 5, "gap"), (60, 61, "gap")]
    with closing(Journal(path)) as journal:
        journal.write(
            LiveState(), Entry(spans=[SpanRow(a * MINUTE, b * MINUTE, c) for a, b, c in spans])
        )
        found = [(s.start.minute, s.end.minute, s.cause) for s in journal.spans()]
    assert found == [(0, 5, "gap"), (2, 3, "straggler"), (0, 1, "gap")]


def full_state(path):
    """With one of everything."""
    costs, lines = CostSettings(fee=0.002), Lines(0.02, -0.01, HOUR, 0.0)
    leg = Leg("AAAUSDT", 0.5, 1e-4, Quote(100.0, T), Order(T, 0.5))
    sell = SellSignal(T, "apex", {"AAAUSDT": 99.0})
    position = Position("dip", 7, T, [leg], lines, costs, Watch(T, path=path), 0.5, T, sell)
    terms = BidTerms(np.zeros(2), lines, np.ones(2), costs, 1e4, 1.0)
    prices, cash = np.array([90, np.nan]), np.array([0.1, 0])
    bids = RestingBids(T, T + HOUR, ("AAAUSDT", "BBBUSDT"), prices, cash, terms, T, T)
    book = Book(Account(0.5, {"AAAUSDT": 0.005}), [position], {"dip": bids}, 7, {T: (0.1, T)})
    record = [ShadowTrade(T, T, 0.01, {"filter": [1.0]})]
    strategy_state = StrategyState(
        Books(T, book, Book(), {T: Book()}, {T: {7: {"filter": [1.0]}}}, record),
        reasons=[Check("disk", True, 1.0, "above", 0, "Room")],
        score=Score(basket=Basket(T, {"AAAUSDT": (0.01, 100.0, 1.0)})),
        sold=replace(position, watch=Watch(T)),
        members={T: ("AAAUSDT",)},
        watched={7: Watched(position, replace(position, watch=Watch(T)))},
        published_sells={7: sell},
    )
    return LiveState({"dip": strategy_state})


def test_the_format_holds_every_field_that_a_restart_needs():
    def unstored(value, kept):
        if isinstance(value, CostSettings):
            return set(CostSettings.model_fields) - set(kept)
        if is_dataclass(value):
            renamed = state_format._ATTRIBUTES.get(type(value), {"settled": "origin"})
            kept = {renamed.get(key, key): one for key, one in kept.items()}
            names = {field.name for field in fields(value)}
            inner = [(getattr(value, name), kept[name]) for name in names & set(kept)]
            return (names - set(kept)).union(*(unstored(*pair) for pair in inner))
        if isinstance(value, dict):
            value, kept = list(value.values()), list(kept.values())
        return set().union(*map(unstored, value, kept)) if isinstance(value, list) else set()

    text = state_format.dump(state := full_state([(T, 0.0)]))
    assert repr(state_format.load(text)) == repr(state)
    assert unstored(state, json.loads(text)) == {
        "events",
        "missed",
        "outdated",
        "next_origin",
        "late_before",
        "max_leverage",
        "owner",
        "symbols",
        "announces",
    }


def test_a_long_hold_stays_small_and_keeps_its_lowest_point():
    path = [(T + i * MINUTE, -0.5 if i == 777 else i / 1e5) for i in range(10_080)]
    text = state_format.dump(full_state(path))
    (position,) = state_format.load(text).strategies["dip"].books.published.positions
    assert len(text) < 16_000
    assert {path[0], path[777], path[-1]} <= set(position.watch.path)


def test_a_curve_is_thinned_alike_however_its_points_are_batched(tmp_path, monkeypatch):
    monkeypatch.setattr("pennant.service.journal.tables._CURVE_POINTS", 20)
    points = [Point(T + n * HOUR, n, 1, 1, name) for n in range(70) for name in ("dip", "trend")]
    curves = []
    for size in (1, len(points)):
        with closing(Journal(tmp_path / f"{size}.sqlite")) as journal:
            for first in range(0, len(points), size):
                journal.write(LiveState(), Entry(points=points[first : first + size]))
            curves.append(journal.performance("live", "dip").worth)
    assert curves[0] == curves[1] and len(curves[0]) <= 20
