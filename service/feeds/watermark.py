"""How far a stream that several coins share has come, and when it got there."""

import math
import time
from bisect import bisect_right
from collections import deque
from operator import itemgetter

from pennant.strategy.times import MILLISECOND, SECOND

_STEPS_KEPT = 6000
"""A minute's worth at the least, as a step is taken for each batch."""


class Watermark:
    """It passes a trade's time one reorder window after that trade came."""

    def __init__(self, window: int) -> None:
        self.time = self.newest = 0
        self._window = window
        # Both pair a moment on the monotonic clock with an exchange time.
        self._maturing: deque[list[int]] = deque()
        self._steps: deque[tuple[int, int]] = deque(maxlen=_STEPS_KEPT)

    def reach(self, exchange_time: int) -> bool:
        """Returns whether there is a new step to wait for."""
        if exchange_time <= self.newest:
            return False
        self.newest, due = exchange_time, time.monotonic_ns() + self._window
        if self._maturing and due - self._maturing[-1][0] < MILLISECOND:
            self._maturing[-1][1] = exchange_time
            return False
        self._maturing.append([due, exchange_time])
        return True

    def seconds_to_next_step(self) -> float:
        return (self._maturing[0][0] - time.monotonic_ns()) / SECOND if self._maturing else math.inf

    def mature(self, clock: int) -> None:
        before = self.time
        while self._maturing and self._maturing[0][0] <= clock:
            self.time = self._maturing.popleft()[1]
        if self.time > before:
            self._steps.append((clock, self.time))

    def as_of(self, clock: int) -> int:
        """Where it stood at that moment of the monotonic clock."""
        step = bisect_right(self._steps, clock, key=itemgetter(0))
        return self._steps[step - 1][1] if step else 0

    def since_passing(self, exchange_time: int) -> int:
        """How long ago the stream first went beyond this time; zero if that is still in order."""
        if exchange_time >= self.time:
            return 0
        passed, _ = self._steps[bisect_right(self._steps, exchange_time, key=itemgetter(1))]
        return time.monotonic_ns() - passed + self._window
