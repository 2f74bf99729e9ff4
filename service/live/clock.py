"""The exchange's time, between the moments at which the feed tells it."""

import time

from pennant.service.live.delivery import StartOver


class Clock:
    def __init__(self, offset: int) -> None:
        """`offset` is how far ahead of this machine the exchange was last known to be."""
        self._wall_lead = time.time_ns() - time.monotonic_ns()
        self.set(time.time_ns() + offset)

    def set(self, now: int) -> None:
        self._lead = now - time.monotonic_ns()

    def now(self) -> int:
        return time.monotonic_ns() + self._lead

    def notice_sleep(self, limit: int) -> None:
        """The steady clock stops while a machine is suspended, so old trades would look new."""
        before, self._wall_lead = self._wall_lead, time.time_ns() - time.monotonic_ns()
        if self._wall_lead - before > limit:
            raise StartOver("This machine has slept, or its clock has jumped")
