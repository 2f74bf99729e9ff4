"""Keeping within Binance's request weight."""

import asyncio
import time
from collections import deque

_WINDOW_SECONDS = 60


class WeightBudget:
    """Counts over a sliding minute, which keeps within the limit wherever Binance cuts its own."""

    def __init__(self) -> None:
        self.limit = 6000
        self._spent: deque[tuple[float, int]] = deque()
        self._total = 0
        self._resume_at = 0.0

    def wait_before(self, weight: int, share: float) -> float:
        """Seconds until there may be room for a request that can use `share` of the limit."""
        now = time.monotonic()
        while self._spent and self._spent[0][0] <= now - _WINDOW_SECONDS:
            self._total -= self._spent.popleft()[1]
        wait = self._resume_at - now
        if self._spent and self._total + weight > share * self.limit:
            wait = max(wait, self._spent[0][0] + _WINDOW_SECONDS - now)
        return wait

    async def spend(self, weight: int, share: float) -> None:
        while (wait := self.wait_before(weight, share)) > 0:
            await asyncio.sleep(wait)
        self._add(weight)

    def observe(self, used: int) -> None:
        """Binance counts by address, so its figure includes other programs on this one."""
        if used > self._total:
            self._add(used - self._total)

    def pause(self, seconds: float) -> None:
        self._resume_at = max(self._resume_at, time.monotonic() + seconds)

    def _add(self, weight: int) -> None:
        self._spent.append((time.monotonic(), weight))
        self._total += weight
