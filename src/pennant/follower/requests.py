"""Requests that run side by side, so that one that hangs holds up no other."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Generic, TypeVar

T = TypeVar("T")

PATIENCE = 2.0
"""Seconds that a round waits for its requests. Slower ones are picked up by a later round."""


class Requests(Generic[T]):
    """At most one request for each order, by the order's id."""

    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[T]] = {}
        self._new: list[asyncio.Task[T]] = []

    def __contains__(self, name: str) -> bool:
        return name in self._tasks

    def start(self, name: str, request: Coroutine[Any, Any, T]) -> None:
        self._tasks[name] = asyncio.create_task(request)
        self._new.append(self._tasks[name])

    async def collect(self) -> list[T]:
        """Wait a little for the newest requests, and give the results of all that have ended."""
        if self._new:
            await asyncio.wait(self._new, timeout=PATIENCE)
            self._new = []
        return [self._tasks.pop(name).result() for name, t in [*self._tasks.items()] if t.done()]

    def __len__(self) -> int:
        return len(self._tasks)
