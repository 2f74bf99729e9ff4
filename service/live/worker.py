"""A second process for work that would otherwise hold the GIL against exits and requests."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from pennant.strategy.errors import PennantError

T = TypeVar("T")
Tell = Callable[[Any], None]

_DYING_SECONDS = 0.1
"""One that is stuck in a disk's driver cannot die yet, and exits must not wait for it."""


class Worker:
    """Does one job at a time. A job that is cancelled ends the process; the next starts another."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._turn = asyncio.Lock()
        self._running: tuple[BaseProcess, Connection] | None = None

    def _start(self) -> Connection:
        if self._running and not self._running[0].is_alive():
            self.stop()
        if self._running is None:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            process = context.Process(target=_work, args=(theirs,), name=self._name)
            process.start()
            theirs.close()
            self._running = process, ours
        return self._running[1]

    async def run(self, job: Callable[[Tell], T], hear: Tell = lambda news: None) -> T:
        """The job is pickled. Whatever it tells on the way is passed to `hear` as it comes."""
        async with self._turn:
            try:
                pipe = self._start()
            except OSError as error:
                raise PennantError(f"the {self._name} process could not start: {error}") from None
            try:
                await asyncio.to_thread(pipe.send, job)
                while (message := await asyncio.to_thread(pipe.recv))[0] == "news":
                    hear(message[1])
            except (EOFError, OSError):
                self.stop()
                raise PennantError(
                    f"the {self._name} process ended unexpectedly; it may have run out of memory"
                ) from None
            except BaseException:
                self.stop()
                raise
        if message[0] == "error":
            raise PennantError(message[1])
        result: T = message[1]
        return result

    async def retire(self) -> None:
        """Let the job in hand finish first."""
        async with self._turn:
            self.stop()

    def stop(self) -> None:
        if self._running:
            # The pipe is left to the collector: a thread may still be reading its end of file.
            (process, _), self._running = self._running, None
            process.kill()
            process.join(_DYING_SECONDS)


def _work(pipe: Connection) -> None:
    # Ctrl-C reaches the whole group, and the parent still needs this process to stop cleanly.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(5)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    try:
        while True:
            job = pipe.recv()
            try:
                reply = "result", job(lambda news: pipe.send(("news", news)))
            except PennantError as error:
                reply = "error", str(error)
            except Exception as error:
                reply = "error", f"{type(error).__name__}: {error}"
            pipe.send(reply)
    except (EOFError, OSError):
        os._exit(0)


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(0)
