"""A second process for work that would otherwise hold the GIL against exits and requests."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from pennant.service.systems import return_freed_memory
from pennant.service.workers.process import Process, WorkerError
from pennant.strategy.errors import PennantError

T = TypeVar("T")
Tell = Callable[[Any], None]


class Worker:
    """Does one job at a time. A job that is cancelled ends the process; the next starts another."""

    def __init__(self, name: str, niceness: int = 5, frugal: bool = True) -> None:
        """A `frugal` one takes less memory, and a little more time."""
        self._name, self._niceness, self._frugal = name, niceness, frugal
        self._turn = asyncio.Lock()
        self._process: Process | None = None
        # A thread of its own: the loop's shared ones are few, and a job can take hours.
        self._thread = ThreadPoolExecutor(1, name)

    def start(self) -> Process:
        """`run` does this by itself."""
        if self._process and not self._process.alive:
            self.stop()
        self._process = self._process or Process(self._name, self._niceness)
        return self._process

    async def run(self, job: Callable[[Tell], T], on_progress: Tell = lambda news: None) -> T:
        """The job is pickled. Whatever it tells on the way goes to `on_progress` as it comes.

        Anything that goes wrong in the other process is raised as a `PennantError`.
        """
        async with self._turn:
            process = self.start()
            try:
                await self._wait_for(process.send, partial(_frugally, job) if self._frugal else job)
                while (reply := await self._wait_for(process.receive)).kind == "news":
                    on_progress(reply.value)
                if reply.kind == "error" and not isinstance(reply.value, PennantError):
                    cause = f"{type(reply.value).__name__}: {reply.value}"
                    raise WorkerError(cause) from reply.value
            except BaseException:
                self.stop()
                raise
        if reply.kind == "error":
            raise reply.value
        result: T = reply.value
        return result

    def stop(self) -> None:
        if self._process:
            process, self._process = self._process, None
            process.kill()
            self._thread.submit(process.close)

    async def _wait_for(self, blocking: Callable[..., Any], *arguments: object) -> Any:
        if not self._process:
            raise WorkerError(f"the {self._name} process was stopped")
        return await asyncio.get_running_loop().run_in_executor(self._thread, blocking, *arguments)


def _frugally(job: Callable[[Tell], T], tell: Tell) -> T:
    return_freed_memory()
    return job(tell)
