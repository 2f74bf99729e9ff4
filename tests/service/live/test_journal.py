import sqlite3
from contextlib import closing

import pytest

from pennant.service.live.entry import DecisionRow, Entry, Point, SpanRow
from pennant.service.live.journal import Journal
from pennant.service.live.ledger import Ledger
from pennant.service.schemas import Event
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, MINUTE, from_datetime, parse_time, to_datetime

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
    )


def entry(*events):
    return Entry([("threshold", one) for one in events])


def test_a_write_that_finds_no_room_is_explained_and_changes_nothing(path):
    with closing(Journal(path)) as journal:
        journal.write(Ledger(followed=1), entry(event(1)))
        journal._db.execute("PRAGMA max_page_count = 1")
        with pytest.raises(PennantError, match=r"disk is full.*free space"):
            journal.write(Ledger(followed=2), entry(event(2), event(3, "long" * 5000)))
        assert not path.with_suffix(".reserve").exists()
    with closing(Journal(path)) as journal:
        assert journal.load() == (Ledger(followed=1), {"threshold": [event(1)]})


def test_a_damaged_journal_is_refused_and_left_as_it_is(path):
    path.parent.mkdir()
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(PennantError, match="damaged; restore it"):
        Journal(path)
    assert path.read_bytes() == b"not a database" * 100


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
            row = DecisionRow(time, "buy" if time == T else "wait", None, "{}", "{}")
            points = [Point(time, 1, 1, 1)]
            journal.write(Ledger(), Entry(decisions=[row], points=points, forget_before=time - DAY))
        kept = [time for (time,) in journal._db.execute("SELECT time FROM decisions ORDER BY 1")]
        curve = [from_datetime(time) for time in journal.performance("live").times]
    assert kept == [T, *times[-25:]]
    assert 500 < len(curve) <= 1500
    assert (curve[0], curve[-1]) == (times[0], times[-1])


def test_spans_with_one_cause_that_nearly_touch_are_joined(path):
    spans = [(0, 1, "gap"), (2, 3, "straggler"), (4, 5, "gap"), (60, 61, "gap")]
    with closing(Journal(path)) as journal:
        journal.write(
            Ledger(), Entry(spans=[SpanRow(a * MINUTE, b * MINUTE, c) for a, b, c in spans])
        )
        found = [(s.start.minute, s.end.minute, s.cause) for s in journal.spans()]
    assert found == [(0, 5, "gap"), (2, 3, "straggler"), (0, 1, "gap")]
