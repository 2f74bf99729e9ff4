"""Running several things at once."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, TypeVar

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, object]]
log = logging.getLogger(__name__)

_RESTART_SECONDS = 10
_STEADY_SECONDS = 90
"""Longer than a round of any background task, so one that fails each round never looks well."""


async def run_all(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Give their results. The first error stops the rest, and is raised as itself."""
    coroutines = list(work)
    return await _guarded(_run_group(coroutines), coroutines)


async def run_until(event: asyncio.Event, work: Coroutine[Any, Any, object]) -> None:
    """Do the work, then wait; but stop it once the event is set, and clear the event."""

    async def run() -> None:
        async with asyncio.TaskGroup() as group:
            task = group.create_task(_unless_cancelled(work))
            await event.wait()
            task.cancel()

    await _guarded(run(), [work])
    event.clear()


async def supervise(name: str, work: Work, failures: dict[str, str]) -> None:
    """Run a background task to its end. After an error, log it and start the task again.

    This is for a task whose failure must not end the process, and with it the exits. The error
    stays in `failures` under its name until the task has finished or has run steadily again.
    """
    while True:
        steady = asyncio.get_running_loop().call_later(_STEADY_SECONDS, failures.pop, name, None)
        try:
            await run_all([work()])
        except Exception as error:
            if failures.get(name) != (cause := f"{type(error).__name__}: {error}"):
                log.exception("The task that %s has failed, and will be started again", name)
            failures[name] = cause
        else:
            failures.pop(name, None)
            return
        finally:
            steady.cancel()
        await asyncio.sleep(_RESTART_SECONDS)


async def _unless_cancelled(work: Coroutine[Any, Any, T]) -> T:
    """Await the work, and make an error of a cancellation that was not meant for this task.

    Awaiting a future that a library has cancelled would end the task, and its group would go on.
    """
    try:
        return await work
    except asyncio.CancelledError as stray:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("something that a task was waiting for was cancelled") from stray


async def _guarded(group: Coroutine[Any, Any, T], work: Iterable[Coroutine[Any, Any, Any]]) -> T:
    """Await a task group that does this work, and raise its first error.

    Before Python 3.13, a task group forgets a cancellation that comes as one of its tasks fails, so
    a caller that retries would never stop. The group therefore runs in a task of its own, which
    leaves the caller's count of cancellations true.
    """
    caller = asyncio.current_task()
    assert caller
    cancellations = caller.cancelling()
    try:
        return await asyncio.create_task(group)
    except ExceptionGroup as errors:
        if caller.cancelling() > cancellations:
            log.warning("While stopping: %s", errors.exceptions[0])
            raise asyncio.CancelledError from None
        raise errors.exceptions[0] from None
    finally:
        for each in work:  # None has started if it was cancelled at once.
            each.close()


async def _run_group(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(_unless_cancelled(each)) for each in work]
    return [task.result() for task in tasks]
