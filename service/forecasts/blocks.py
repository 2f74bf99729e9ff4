"""How time is cut up for caching and for sharing out.

A *block* is a few consecutive refits, and is cached whole. Blocks lie on a fixed grid, so ranges
that overlap share them. A *run* is the blocks that one worker fits in one go, and a *batch* is
the blocks that are held in memory together. Neither cuts through a `model.rebuild` period, whose
base model would then be fitted twice.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from pennant.strategy.forecasting.models import forecaster_of
from pennant.strategy.forecasting.walk_forward import fit_times
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, floor

_BLOCK_BARS = 1440
_BATCH_BARS = 45_000
_CHUNK_BARS = 4_500


class Block(NamedTuple):
    """The decisions in [start, end)."""

    start: int
    end: int


def block_length(settings: Settings) -> int:
    """The most refits, up to `_BLOCK_BARS` bars, that divide a rebuild period."""
    refit = settings.model.refit
    fits, most = _period(settings) // refit, max(1, _BLOCK_BARS * settings.data.bar // refit)
    return refit * max(n for n in range(1, min(most, fits) + 1) if fits % n == 0)


def covering(settings: Settings, start: int, end: int) -> list[Block]:
    """The blocks that hold the decisions in [start, end)."""
    if not (times := fit_times(settings, start, end)):
        return []
    length, delay = block_length(settings), settings.model.delay
    firsts = range(floor(times[0], length), times[-1] + 1, length)
    return [Block(first + delay, first + delay + length) for first in firsts]


def into_batches(settings: Settings, blocks: Sequence[Block]) -> list[list[Block]]:
    longest = min(_BATCH_BARS * settings.data.bar, max(60 * DAY, 2 * settings.model.window))
    return share_out(settings, blocks, math.ceil(len(blocks) * block_length(settings) / longest))


def into_chunks(settings: Settings, blocks: Sequence[Block]) -> list[Sequence[Block]]:
    """A batch goes to the engine in parts, so that it can start while the rest is fitted."""
    size = max(1, _CHUNK_BARS * settings.data.bar // block_length(settings))
    return [blocks[first : first + size] for first in range(0, len(blocks), size)]


def share_out(settings: Settings, blocks: Sequence[Block], shares: int) -> list[list[Block]]:
    """At most `shares` lists, in order, as even as whole rebuild periods allow."""
    lists: dict[int, list[Block]] = {}
    placed, length = 0, _period(settings)
    for _, group in groupby(blocks, lambda b: (b.start - settings.model.delay) // length):
        period = list(group)
        middle = placed + len(period) / 2
        lists.setdefault(int(middle * shares / len(blocks)), []).extend(period)
        placed += len(period)
    return list(lists.values())


def _period(settings: Settings) -> int:
    """How long refits go on sharing work."""
    return forecaster_of(settings).rebuild(settings)
