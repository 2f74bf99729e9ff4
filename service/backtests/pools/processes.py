"""Worker processes on this machine.

The standard pools return a job's results only at its end, cannot stop one that is running, outlive
a killed parent, and run the caller's script again. These workers hang on a pipe instead.
"""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Generic

from pennant.service.backtests.pools.protocol import Item, Job
from pennant.strategy.errors import PennantError

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class ProcessPool(Generic[Item]):
    def __init__(self, size: int) -> None:
        self.size = size
        self._jobs: SimpleQueue[Job[Item] | None] = SimpleQueue()
        self._results: SimpleQueue[Item | Exception] = SimpleQueue()
        self._workers: list[tuple[subprocess.Popen[bytes], Thread]] = []

    def start(self, job: Job[Item]) -> None:
        self._jobs.put(job)
        if len(self._workers) < self.size:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "pennant.service.backtests.pools.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # Ctrl-C is for the parent alone.
            )
            thread = Thread(target=self._attend, args=(process,), daemon=True)
            thread.start()
            self._workers.append((process, thread))

    def receive(self) -> Item:
        result = self._results.get()
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        for process, _ in self._workers:
            process.kill()
            self._jobs.put(None)
        for _, thread in self._workers:
            thread.join()

    def _attend(self, process: subprocess.Popen[bytes]) -> None:
        """Hand one worker job after job, and pass on what it sends back."""
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError), process:
            try:
                while job := self._jobs.get():
                    pickle.dump(job, process.stdin, pickle.HIGHEST_PROTOCOL)
                    process.stdin.flush()
                    del job  # It can hold months of bars.
                    while (result := pickle.load(process.stdout)) is not None:
                        self._results.put(result)
            except (EOFError, OSError, pickle.UnpicklingError):
                self._results.put(
                    PennantError(
                        f"a worker process ended unexpectedly (status {process.wait()}). If memory "
                        "ran out, lower compute.workers; a new run keeps the finished work"
                    )
                )
            except Exception as error:
                self._results.put(error)
        process.wait()
