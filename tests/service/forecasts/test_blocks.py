from itertools import pairwise

import pytest

from pennant.service.config.keys import with_overrides
from pennant.service.forecasts.blocks import (
    Block,
    block_length,
    covering,
    into_batches,
    share_out,
)
from pennant.strategy.settings import PRESETS, Settings
from pennant.strategy.times import DAY, HOUR, MINUTE, parse_range

PAPER = with_overrides(Settings(), PRESETS["paper"])


def test_two_hours_of_the_papers_recipe_need_three_fits_and_fill_two_workers():
    start, end = parse_range("2025-05-20T10:00", "2025-05-20T12:00")
    blocks = covering(PAPER, start, end)
    firsts = [start + hours * HOUR + 2 * MINUTE for hours in (-1, 0, 1)]
    assert blocks == [Block(first, first + HOUR) for first in firsts]
    assert len(share_out(PAPER, blocks, 2)) == 2


@pytest.mark.parametrize(
    ("refit", "rebuild", "length"),
    [
        ("1h", "3d", DAY),
        ("1h", "36h", 18 * HOUR),
        ("1h", "7h", 7 * HOUR),
        ("1h", "29h", HOUR),
        ("5min", "1d", DAY),
    ],
)
def test_a_block_divides_the_rebuild_period_and_holds_a_day_of_minutes_at_most(
    refit, rebuild, length
):
    settings = with_overrides(Settings(), {"model": {"refit": refit, "rebuild": rebuild}})
    assert block_length(settings) == length


@pytest.mark.parametrize("workers", [1, 2, 3, 50])
def test_no_rebuild_period_is_split_between_runs_or_batches(workers):
    settings = with_overrides(Settings(), {"model.rebuild": "3d"})
    blocks = covering(settings, *parse_range("2024-07-01T05:00", "2025-01-01"))
    batches = into_batches(settings, blocks)
    runs = [run for batch in batches for run in share_out(settings, batch, workers)]
    assert [block for run in runs for block in run] == blocks
    assert all(a.end == b.start for a, b in pairwise(blocks))
    assert all(run[0].start % (3 * DAY) == settings.model.delay for run in runs[1:])
    assert max(map(len, batches)) <= 35


def test_a_range_between_two_closes_needs_no_block():
    assert not covering(PAPER, *parse_range("2025-05-20T10:01:10", "2025-05-20T10:01:50"))
