"""Running several things at once: as tasks, or on threads, where Arrow and numpy free the GIL."""

import asyncio
import os
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
Item = TypeVar("Item")

_THREADS = min(4, os.cpu_count() or 1)


async def run_all(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Their results. The first error stops the rest, and is raised as itself, not in a group."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


def map_ahead(work: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
    """Map on threads, in order, and only a few items ahead so that memory stays level."""
    with ThreadPoolExecutor(_THREADS) as pool:
        waiting: deque[Future[T]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > _THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def iterate_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Makes each item while the one before is in use. No item may be None."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(lambda: next(items, None))
        while (item := coming.result()) is not None:
            coming = pool.submit(lambda: next(items, None))
            yield item
