"""The exchange's time. The feed sets this clock, and the whole live service reads it."""

import time


class StartOver(Exception):
    """The live loop has lost its place, and must begin again from the journal."""


class Clock:
    """It runs on this machine's steady clock between one reading of the exchange's and the next."""

    def __init__(self, offset: int = 0) -> None:
        """`offset` is how far ahead of this machine the exchange was last known to be."""
        self._wall_lead = time.time_ns() - time.monotonic_ns()
        self.set(time.time_ns() + offset)

    def set(self, reading: int) -> None:
        """Take a reading of the exchange's clock. Never give it a trade's stamp."""
        self._lead, self._caught_up = reading - time.monotonic_ns(), 0

    def reach(self, stamp: int) -> int:
        """Move on to a trade's stamp, if that is ahead. Returns the time now."""
        now = self.now()
        self._caught_up += max(0, stamp - now)
        return max(now, stamp)

    def now(self) -> int:
        return self.by_reading() + self._caught_up

    def by_reading(self) -> int:
        """The time by the last reading alone, which is what a trade's stamp is checked against."""
        return time.monotonic_ns() + self._lead

    @property
    def offset(self) -> int:
        return self.now() - time.time_ns()

    def notice_sleep(self, limit: int) -> None:
        """Raise `StartOver` if the machine was suspended, which stops the steady clock."""
        before, self._wall_lead = self._wall_lead, time.time_ns() - time.monotonic_ns()
        if self._wall_lead - before > limit:
            raise StartOver("This machine has slept, or its clock has jumped")
