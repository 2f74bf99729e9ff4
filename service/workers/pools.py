"""Places where many jobs run: this process, several others on this machine, or a Dask cluster."""

import pickle
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import count
from queue import SimpleQueue
from threading import Thread
from typing import Any, Generic, Protocol, TypeVar, cast

from pennant.service.workers.process import Process, WorkerError
from pennant.strategy.errors import PennantError

Item = TypeVar("Item")
Job = Callable[[], Iterable[Item]]
"""Work that can be pickled, and that yields its results one at a time."""

_CLUSTER_WAIT_SECONDS = 30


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


class ClusterPool(Generic[Item]):
    """Workers on a Dask cluster. A job carries its own data, so they need no shared disk.

    Results come back through a queue on the scheduler, each as soon as it is made.
    """

    def __init__(self, scheduler: str) -> None:
        try:
            import dask
            from distributed import Client, Queue
        except ImportError:
            raise PennantError(
                "compute.scheduler needs Dask; install Pennant with its extra, as in "
                "`pip install '.[dask]'`, or leave the setting empty"
            ) from None
        self._numbers = count()
        self._futures: dict[int, Any] = {}
        self._received: Counter[int] = Counter()
        with ExitStack() as stack:
            # The scheduler keeps each job's data, so that another worker can take over a lost one.
            stack.enter_context(
                dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
            )
            try:
                self._client = stack.enter_context(Client(scheduler, set_as_default=False))
                self._client.wait_for_workers(1, timeout=_CLUSTER_WAIT_SECONDS)
            except (OSError, ValueError) as error:
                raise PennantError(
                    f"no Dask worker answers through compute.scheduler ({error}); start the "
                    "scheduler and its workers, or leave the setting empty to fit on this machine"
                ) from None
            self.size: int = sum(self._client.nthreads().values())
            self._queue = stack.enter_context(closing(Queue(client=self._client)))
            self._open = stack.pop_all()

    def start(self, job: Job[Item]) -> None:
        number, packed = next(self._numbers), pickle.dumps(job, pickle.HIGHEST_PROTOCOL)
        future = self._client.submit(_run_on_cluster, packed, number, self._queue.name, pure=False)
        self._futures[number] = future
        future.add_done_callback(lambda _: self._ended(number))

    def receive(self) -> Item:
        from distributed import KilledWorker

        try:
            while True:
                number, index, packed = self._queue.get()
                if packed is None:
                    self._futures.pop(number).result()
                # A job that is taken over starts again, and repeats what had already come.
                elif index == self._received[number]:
                    self._received[number] += 1
                    return cast(Item, pickle.loads(packed))
        except (OSError, CancelledError, KilledWorker) as error:
            raise PennantError(
                f"the Dask cluster could not finish ({error}). Each worker needs this version of "
                "Pennant and enough memory; a new run keeps the finished work"
            ) from None

    def close(self) -> None:
        self._futures.clear()
        self._open.close()

    def _ended(self, number: int) -> None:
        """Wake `receive`, so that it can raise whatever the job did."""
        if number in self._futures:
            with suppress(OSError, RuntimeError):  # With the scheduler gone, it wakes by itself.
                self._queue.put([number, 0, None])


def _run_on_cluster(job: bytes, number: int, queue_name: str) -> None:
    from distributed import Queue

    with closing(Queue(queue_name)) as queue:
        for index, item in enumerate(pickle.loads(job)()):
            queue.put([number, index, pickle.dumps(item)])
