"""The far end of a `ProcessPool`: jobs in on standard input, results out on standard output."""

import gc
import os
import pickle
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread

from pennant.service.backtests.pools.protocol import Job


def main() -> None:
    gc.set_threshold(100_000)  # At its usual pace, the collector keeps rescanning the imports.
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A library's stray print must not land among the results.
    jobs: SimpleQueue[Job[object]] = SimpleQueue()
    Thread(target=_listen, args=(jobs,), daemon=True).start()
    try:
        while True:
            for result in _results(jobs.get()):
                pickle.dump(result, results, pickle.HIGHEST_PROTOCOL)
                results.flush()
    except BrokenPipeError:
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _listen(jobs: SimpleQueue[Job[object]]) -> None:
    """However the parent ends, its pipe closes, and this process ends with it, even mid-fit."""
    try:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
    except Exception:
        traceback.print_exc()
    os._exit(1)


def _results(job: Job[object]) -> Iterator[object]:
    """What the job yields or raises, then None."""
    try:
        yield from job()
    except Exception as error:
        error.add_note(f"In a worker:\n{traceback.format_exc()}")
        yield error
    yield None


if __name__ == "__main__":
    main()
