import pytest

from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, MINUTE
from pennant.strategy.tuning.intervals import split_range


def test_intervals_walk_forward_with_a_purged_gap_after_each():
    split = split_range(0, 8 * DAY, intervals=3, held_out=0.25, purge=95 * MINUTE)
    hours = [(start / HOUR, end / HOUR) for start, end in (*split.intervals, split.held_out)]
    assert hours == [(0, 46), (48, 94), (96, 142), (144, 192)]
    assert split.searched == (0, 144 * HOUR)


def test_what_does_not_divide_evenly_is_held_out():
    split = split_range(0, 101 * HOUR + MINUTE, intervals=3, held_out=0.25, purge=HOUR)
    assert split.held_out == (75 * HOUR, 101 * HOUR + MINUTE)


def test_a_range_that_is_too_short_is_told_a_length_that_works():
    with pytest.raises(PennantError, match="need 3d"):
        split_range(0, 2 * DAY, intervals=4, held_out=0.25, purge=4 * HOUR)
    assert split_range(0, 3 * DAY, intervals=4, held_out=0.25, purge=4 * HOUR)


@pytest.mark.parametrize(
    ("days", "bar", "period"),
    [(61, HOUR, DAY), (50, HOUR, HOUR), (50, 4 * HOUR, 4 * HOUR), (400, DAY, DAY)],
)
def test_every_part_is_judged_by_whole_days_unless_one_would_have_under_ten(days, bar, period):
    split = split_range(0, days * DAY, 4, 0.25, 3 * HOUR, bar)
    assert split.period == period
    assert not any(edge % period for part in (*split.intervals, split.held_out) for edge in part)


def test_daily_bars_are_refused_a_range_too_short_for_days():
    with pytest.raises(PennantError, match="need 66d"):
        split_range(0, 50 * DAY, 4, 0.25, 2 * DAY, DAY)
    assert split_range(0, 66 * DAY, 4, 0.25, 2 * DAY, DAY).period == DAY
