import pytest

from pennant.strategy.errors import PennantError
from pennant.strategy.times import format_duration, iso, parse_duration, parse_range, parse_time


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("500ms", 0.5), ("2s", 2), ("5m", 300), ("30 mins", 1800), ("1.5h", 5400), ("7 days", 604800)],
)
def test_a_duration_is_read_and_written_back(text, seconds):
    assert parse_duration(text) == seconds * 10**9
    assert parse_duration(format_duration(parse_duration(text))) == seconds * 10**9


@pytest.mark.parametrize("text", ["", "30", "-1h", "1 fortnight", "5 items", "h"])
def test_what_is_not_a_duration_is_refused(text):
    with pytest.raises(PennantError, match="not a duration"):
        parse_duration(text)


@pytest.mark.parametrize("text", ["2025-01-01", "2025-01-01T00:00Z", "2025-01-01T05:30+05:30"])
def test_a_time_with_no_zone_is_utc(text):
    assert parse_time(text) == 1735689600 * 10**9
    assert iso(parse_time(text)) == "2025-01-01T00:00:00Z"


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [
        ("2025-01-02", "2025-01-01", "reversed"),
        ("2025-01-01", "2025-01-01", "empty"),
        ("yesterday", "2025-01-01", "not a time"),
        ("2025-01-01", "5711-01-01", "outside the years"),
    ],
)
def test_a_bad_range_is_refused_with_its_cause(start, end, cause):
    with pytest.raises(PennantError, match=cause):
        parse_range(start, end)
