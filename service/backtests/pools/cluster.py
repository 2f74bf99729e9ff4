"""Workers on a Dask cluster. A job carries its own data, so they need no shared disk."""

import pickle
from collections import deque
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Any, Generic

from service.backtests.pools.protocol import Item, Job
from strategy.errors import PennantError

_WAIT_SECONDS = 30


class ClusterPool(Generic[Item]):
    def __init__(self, scheduler: str) -> None:
        try:
            import dask
            from distributed import Client
        except ImportError:
            raise PennantError(
                "compute.scheduler needs Dask; install Pennant with its extra, as in "
                "`pip install '.[dask]'`, or leave the setting empty"
            ) from None
        self._scheduler = scheduler
        self._futures: set[Any] = set()
        self._finished: SimpleQueue[Any] = SimpleQueue()
        self._items: deque[Item] = deque()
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
            self._open = stack.pop_all()

    def start(self, job: Job[Item]) -> None:
        future = self._client.submit(_run, pickle.dumps(job, pickle.HIGHEST_PROTOCOL), pure=False)
        self._futures.add(future)
        future.add_done_callback(self._finished.put)

    def receive(self) -> Item:
        while not self._items:
            future = self._finished.get()
            self._futures.discard(future)
            self._items += future.result()
        return self._items.popleft()

    def close(self) -> None:
        self._open.close()


def _run(job: bytes) -> list[object]:
    return list(pickle.loads(job)())
