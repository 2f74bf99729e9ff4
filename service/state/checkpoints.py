"""A watched position as it was, so that it can be followed again when the past changes."""

from dataclasses import dataclass, field, replace

from pennant.strategy.times import MINUTE, SECOND
from pennant.strategy.trading.position import Position

_APART = SECOND
_MOST = 256


@dataclass
class Watched:
    position: Position
    past: list[Position] = field(default_factory=list)
    reread: Position | None = None
    """From the last process. Trades that were still on their way to it count from here."""
    provisional: bool = False
    """The books' own position still awaits its cash, so it may fill later than this copy."""

    @classmethod
    def of(cls, position: Position) -> "Watched":
        watched = cls(position.copy())
        for order in (leg.order for leg in watched.position.legs):
            if order and order.awaited:
                order.cash, order.awaited = order.cash + order.awaited, 0.0
                watched.provisional = True
        return watched

    def note(self) -> None:
        position, past = self.position, self.past
        if position.watch.overdue:
            return
        entered = past and past[-1].entry_time != position.entry_time
        if not past or entered or position.watch.clock >= past[-1].watch.clock + _APART:
            past.append(_without_path(position))
        if len(past) > _MOST:
            del past[1 : _MOST // 2 : 2]

    def go_back(self, time: int) -> None:
        """To `time` or earlier; failing that, to as early as it is known."""
        now = self.position.watch
        if not self.past or now.clock <= time:
            return
        while len(self.past) > 1 and self.past[-1].watch.clock > time:
            self.past.pop()
        self.position = self.past[-1].copy()
        then = self.position.watch
        then.path = [point for point in now.path if point[0] <= then.clock]
        then.exits_deferred_until = now.exits_deferred_until

    def amend(self, position: Position) -> None:
        """Let this be the earliest that is known of it."""
        if not position.watch.overdue:
            self.past = [_without_path(position)]

    @property
    def settled(self) -> Position | None:
        """A checkpoint that is older than any trade still on its way, but has the same entry."""
        position = self.position
        alike = [past for past in self.past if past.entry_time == position.entry_time]
        old = [past for past in alike if past.watch.clock <= position.watch.clock - MINUTE]
        return self.reread or (old[-1] if old else next(iter(alike), None))

    @property
    def earliest(self) -> int:
        """It may need the ticks from here on."""
        known = [self.position, *self.past[:1], *filter(None, [self.reread])]
        return min(one.watch.clock for one in known)

    def forget_before(self, time: int) -> None:
        self.past = [past for past in self.past if past.watch.clock >= time]


def _without_path(position: Position) -> Position:
    return replace(position, watch=replace(position.watch, path=[])).copy()
