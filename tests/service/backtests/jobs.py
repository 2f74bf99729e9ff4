"""Jobs for the pools' tests, in a module that a worker can import."""

import os
import signal
import time

from pennant.strategy.errors import PennantError


def count_to(last):
    print("A stray line")
    yield from range(1, last + 1)


def refuse():
    yield 1
    raise PennantError("no good")


def die():
    yield os.kill(os.getpid(), signal.SIGKILL)


def hang():
    yield os.getpid()
    time.sleep(600)


def die_once(marker):
    yield from (1, 2)
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    yield 3
