"""Working ahead on other threads. Arrow and numpy let go of the interpreter while they work."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS = min(4, os.cpu_count() or 1)


def map_ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """In order, and only a few items ahead, so that memory stays level.

    The caller does the first item itself, so a small table starts no thread.
    """
    with ThreadPoolExecutor(_THREADS) as pool:
        waiting: deque[Callable[[], Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item).result if waiting else partial(work, item))
            if len(waiting) > _THREADS:
                yield waiting.popleft()()
        while waiting:
            yield waiting.popleft()()


def iterate_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Makes each item while the one before is in use. No item may be None."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(lambda: next(items, None))
        while (item := coming.result()) is not None:
            coming = pool.submit(lambda: next(items, None))
            yield item
