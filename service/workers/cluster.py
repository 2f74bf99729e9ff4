"""Workers on a Dask cluster. A job carries its own data, so they need no shared disk."""

import pickle
from collections import Counter
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, suppress
from itertools import count
from typing import Any, Generic, cast

from pennant.service.workers.pools import Item, Job
from pennant.strategy.errors import PennantError

_WAIT_SECONDS = 30


class ClusterPool(Generic[Item]):
    """Results come back through a queue on the scheduler, each as soon as it is made."""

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
                self._client.wait_for_workers(1, timeout=_WAIT_SECONDS)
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
        future = self._client.submit(_run, packed, number, self._queue.name, pure=False)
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


def _run(job: bytes, number: int, queue_name: str) -> None:
    from distributed import Queue

    with closing(Queue(queue_name)) as queue:
        for index, item in enumerate(pickle.loads(job)()):
            queue.put([number, index, pickle.dumps(item)])
