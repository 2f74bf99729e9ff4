"""Places where many jobs run: this process, or several others on this machine."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, Generic, Protocol, TypeVar

from pennant.service.workers.process import Process, WorkerError

Item = TypeVar("Item")
Job = Callable[[], Iterable[Item]]
"""Work that can be pickled, and that yields its results one at a time."""


class Pool(Protocol[Item]):
    size: int
    """How many jobs run at once."""

    def start(self, job: Job[Item]) -> None:
        """Queue a job. Jobs begin in the order given."""

    def receive(self) -> Item:
        """Wait for the next result of any job, or raise what a job raised."""

    def close(self) -> None:
        """Abandon whatever is unfinished."""


class InlinePool(Generic[Item]):
    """One job at a time in this process, which saves starting another."""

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


class Crew:
    """Worker processes, each started when first needed. Several pools can share them."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._jobs: SimpleQueue[tuple[Job[Any], SimpleQueue[Any]] | None] = SimpleQueue()
        self._listeners: set[SimpleQueue[Any]] = set()
        self._workers: list[tuple[Process, Thread]] = []
        self._lost: Exception | None = None

    def start(self, job: Job[Item], results: SimpleQueue[Item | Exception]) -> None:
        self._listeners.add(results)
        if self._lost:
            results.put(self._lost)
        self._jobs.put((job, results))
        if len(self._workers) < self.size:
            process = Process("worker")
            thread = Thread(target=self._attend, args=(process,), daemon=True)
            thread.start()
            self._workers.append((process, thread))

    def close(self) -> None:
        for process, _ in self._workers:
            process.kill()
            self._jobs.put(None)
        for process, thread in self._workers:
            thread.join()
            process.close()

    def _attend(self, process: Process) -> None:
        """Hand one worker job after job, and pass on what it sends back."""
        try:
            while order := self._jobs.get():
                results = order[1]
                process.send(partial(_tell_each, order[0]))
                del order  # Its job can hold months of bars.
                while (reply := process.receive()).kind == "news":
                    results.put(reply.value)
                if reply.kind == "error":
                    results.put(reply.value)
        except WorkerError as error:
            advice = "If so, lower compute.workers; a new run keeps the finished work"
            self._fail(WorkerError(f"{error}. {advice}"))
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        """Any pool may be waiting for the worker that was lost."""
        self._lost = error
        for results in list(self._listeners):
            results.put(error)


class ProcessPool(Generic[Item]):
    def __init__(self, size: int, shared: Crew | None = None) -> None:
        """A shared crew is left running by `close`, for whoever made it to end."""
        self._crew, self._is_own = shared or Crew(size), shared is None
        self._results: SimpleQueue[Item | Exception] = SimpleQueue()
        self.size = self._crew.size

    def start(self, job: Job[Item]) -> None:
        self._crew.start(job, self._results)

    def receive(self) -> Item:
        result = self._results.get()
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        if self._is_own:
            self._crew.close()


def _tell_each(job: Job[Item], tell: Callable[[Item], None]) -> None:
    for item in job():
        tell(item)
