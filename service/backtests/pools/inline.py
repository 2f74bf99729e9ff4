"""One job at a time in this process, which saves starting another."""

from collections import deque
from collections.abc import Iterator
from typing import Generic

from pennant.service.backtests.pools.protocol import Item, Job


class InlinePool(Generic[Item]):
    size = 1

    def __init__(self) -> None:
        self._jobs: deque[Job[Item]] = deque()
        self._items = self._work()

    def start(self, job: Job[Item]) -> None:
        self._jobs.append(job)

    def receive(self) -> Item:
        return next(self._items)

    def close(self) -> None:
        self._jobs.clear()

    def _work(self) -> Iterator[Item]:
        while True:
            yield from self._jobs.popleft()()
