"""The far end of a `Process`. Its arguments are its name, its niceness and its socket."""

import gc
import os
import pickle
import signal
import socket
import sys
import traceback
from contextlib import suppress
from threading import Lock, Thread
from typing import Any, NoReturn

from pennant.service.systems import keep_freed_memory


def work(niceness: int, descriptor: int) -> NoReturn:
    """Do each job that comes through the socket, until the parent goes."""
    os.nice(niceness)  # Before the first job, whose imports take a second or two.
    gc.set_threshold(100_000)  # At its usual pace, the collector keeps rescanning the imports.
    keep_freed_memory()
    Thread(target=_end_with_parent, daemon=True).start()
    line = socket.socket(fileno=descriptor)
    line.set_inheritable(False)
    jobs, sending = line.makefile("rb"), Lock()

    def send(kind: str, value: Any) -> None:
        message = pickle.dumps((kind, value), pickle.HIGHEST_PROTOCOL)
        with sending:
            line.sendall(message)

    with suppress(OSError):  # The parent has gone.
        while jobs.peek(1):
            try:
                job = pickle.load(jobs)
            except Exception as error:
                send("error", _portable(error))
                break  # The rest of that job is still in the socket.
            try:
                send("result", job(lambda news: send("news", news)))
            except Exception as error:
                send("error", _portable(error))
            except BaseException as error:  # Ctrl-C never comes here, so a user's code raised it.
                from pennant.strategy.plugins.plugin import failure_of

                # The first frame is this one, which would be taken for the user's.
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                send("error", failure_of("a plug-in", error))
            del job
    os._exit(0)


def _end_with_parent() -> None:
    """Die when standard input closes, which it does however the parent dies."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def _portable(error: Exception) -> Exception:
    """Give an error that can be pickled, with its traceback. Not every library's can be."""
    note = f"In a worker:\n{traceback.format_exc()}"
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        from pennant.strategy.errors import PennantError

        error = (
            PennantError(str(error))
            if isinstance(error, PennantError)
            else RuntimeError(f"{type(error).__name__}: {error}")
        )
    error.add_note(note)
    return error


if __name__ == "__main__":
    work(*map(int, sys.argv[2:]))
