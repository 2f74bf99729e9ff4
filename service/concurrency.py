"""Running several things at once."""

import asyncio
import logging
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

T = TypeVar("T")
log = logging.getLogger(__name__)


async def run_all(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Give their results. The first error stops the rest, and is raised as itself, not in a group.

    Before Python 3.13, a task group forgets a cancellation that comes as one of its tasks fails, so
    a caller that retries would never stop. The group therefore runs in a task of its own, which
    leaves the caller's count of cancellations true.
    """
    caller, coroutines = asyncio.current_task(), list(work)
    assert caller
    cancellations = caller.cancelling()
    try:
        return await asyncio.create_task(_run_group(coroutines))
    except ExceptionGroup as errors:
        if caller.cancelling() > cancellations:
            log.warning("While stopping: %s", errors.exceptions[0])
            raise asyncio.CancelledError from None
        raise errors.exceptions[0] from None
    finally:
        for each in coroutines:  # None has started if it was cancelled at once.
            each.close()


async def _run_group(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in work]
    return [task.result() for task in tasks]
