"""Jobs for the workers' tests, in a module that a worker can import."""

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


def tell_pid(tell):
    tell("begun")
    return os.getpid()


def sleep(tell):
    tell(os.getpid())
    time.sleep(600)


def environment(_):
    return dict(os.environ)


class Unpicklable(Exception):
    def __init__(self, one, two):
        super().__init__(f"{one} and {two}")


def fail(kind, _):
    raise {"refusal": PennantError("no good"), "odd": Unpicklable(1, 2), "bug": KeyError(7)}[kind]


def use_plugin(settings, _):
    return settings.code["mine"].load()()
