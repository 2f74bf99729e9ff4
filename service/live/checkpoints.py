"""Open positions as they were, so that they can be followed again when the past changes."""

from collections.abc import Iterable
from dataclasses import replace

from pennant.strategy.position import Position

from pennant.service.live.ledger import copy_of
from pennant.strategy.times import MINUTE, SECOND

_APART = SECOND
_MOST = 256


class Checkpoints:
    """None reaches back across a sell: once that is ordered, it stands."""

    def __init__(self) -> None:
        self._kept: dict[tuple[int, int], list[Position]] = {}

    def note(self, positions: Iterable[Position]) -> None:
        """Those that are not given are forgotten."""
        before, self._kept = self._kept, {}
        for position in positions:
            kept = self._kept.setdefault(_key(position), before.get(_key(position), []))
            if position.overdue and not position.sell:
                continue
            entered = kept and kept[-1].entry_time != position.entry_time
            if not kept or entered or position.clock >= kept[-1].clock + _APART:
                kept.append(copy_of(replace(position, path=[])))
            if len(kept) > _MOST:
                del kept[1 : _MOST // 2 : 2]

    def back(self, position: Position, time: int) -> Position:
        """The position at `time` or earlier; failing that, as early as it is known."""
        kept = self._kept.get(_key(position))
        if not kept or position.clock <= time:
            return position
        while len(kept) > 1 and kept[-1].clock > time:
            kept.pop()
        past = copy_of(kept[-1])
        past.path = [point for point in position.path if point[0] <= past.clock]
        past.asleep_until = position.asleep_until
        return past

    def amend(self, position: Position) -> None:
        """Let this be the earliest that is known of it."""
        if not position.overdue:
            self._kept[_key(position)] = [copy_of(position)]

    def settled(self, position: Position) -> Position | None:
        """A checkpoint that is older than any trade still on its way, but has the same entry."""
        alike = [
            p for p in self._kept.get(_key(position), []) if p.entry_time == position.entry_time
        ]
        old = [past for past in alike if past.clock <= position.clock - MINUTE]
        return old[-1] if old else next(iter(alike), None)

    @property
    def earliest(self) -> int | None:
        return min((kept[0].clock for kept in self._kept.values() if kept), default=None)

    def forget_before(self, time: int) -> None:
        for kept in self._kept.values():
            kept[:] = [past for past in kept if past.clock >= time]


def _key(position: Position) -> tuple[int, int]:
    return position.signal_time, position.sell.time if position.sell else 0
