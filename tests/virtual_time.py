"""The virtual clock: an event loop that jumps ahead whenever there is nothing to do but wait.

The sockets are real. Time stands all but still while code runs, and work that is meant for a thread
is done on the spot, so the outcome does not depend on how fast or busy the machine is. The loop
cannot see other threads or processes: a test that is about those keeps the real clock.

`alongside` and `wait_for` work on either clock, and so do the stand-ins that are built on them.
"""

import asyncio
import math
import os
import selectors
import sys
import threading
import time
from contextlib import contextmanager, suppress

import pytest

PATIENCE = int(os.environ.get("PENNANT_TEST_SECONDS", 180))
_TURN = 1000
"""The nanoseconds that each turn of the loop takes, so that timers set in order fire in order."""
_BOOTED = 10**12
"""The monotonic clock when a loop begins."""
_loops = []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, start):
        self.start, self.elapsed, loop = start, 0, self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                # The loop's own socket only wakes it, unless it brings signals.
                listens = len(self._fd_to_key) > 1 or loop._signal_handlers or timeout is None
                if not (ready := super().select(0) if listens else []) and timeout != 0:
                    assert timeout is not None, "everything waits for something that cannot happen"
                    loop.elapsed += math.ceil(timeout * 1e9)
                loop.elapsed += _TURN
                return ready

        super().__init__(Selector())

    def time(self):
        return (_BOOTED + self.elapsed) / 1e9

    def run_in_executor(self, executor, function, *arguments):
        result, done = function(*arguments), self.create_future()
        self.call_soon(lambda: done.cancelled() or done.set_result(result))
        return done


def _time_ns(real=time.time_ns):
    return _loops[-1].start + _loops[-1].elapsed if _loops else real()


def _monotonic_ns(real=time.monotonic_ns):
    return _BOOTED + _loops[-1].elapsed if _loops else real()


_CLOCKS = {
    "time_ns": _time_ns,
    "time": lambda: _time_ns() / 1e9,
    "monotonic_ns": _monotonic_ns,
    "monotonic": lambda: _monotonic_ns() / 1e9,
}
"""A library that is first imported on the virtual clock keeps these, so they read the real too."""


@contextmanager
def virtual_clock(start):
    """Set the system's clock to `start`, and give the loop that moves it. `asyncio.run` uses it."""
    loop = VirtualLoop(start)
    with pytest.MonkeyPatch.context() as patch:
        for name, clock in _CLOCKS.items():
            patch.setattr(time, name, clock)
        patch.setattr(asyncio, "run", loop.run_until_complete)
        if throttler := sys.modules.get("ccxt.async_support.base.throttler"):
            patch.setattr(throttler, "time", time.time)
        _loops.append(loop)
        try:
            with asyncio.Runner(loop_factory=lambda: loop):
                yield loop
        finally:
            _loops.pop()


def is_virtual():
    return bool(_loops)


def run(work, start):
    """Run a coroutine on the virtual clock, from `start`. ccxt can reach only loopback."""
    import aiohttp  # These come with an extra.
    from yarl import URL

    request, strays = aiohttp.ClientSession._request, []

    async def only_loopback(session, method, url, **options):
        if URL(url).host != "127.0.0.1":
            strays.append(url)
            raise aiohttp.ClientConnectionError(f"{url} is not on loopback")
        return await request(session, method, url, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(aiohttp.ClientSession, "_request", only_loopback)
        with virtual_clock(start):
            result = asyncio.run(work)
    assert not strays
    return result


def sleep(seconds):
    """Let time pass. On the virtual clock, this is when whatever is `alongside` the test runs."""
    if _loops:
        _loops[-1].run_until_complete(asyncio.sleep(seconds))
    else:
        time.sleep(seconds)


def wait_for(condition, seconds=PATIENCE):
    """It asks ever less often, since asking takes the processor from what it waits for."""
    began = time.monotonic()
    while not (found := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, "the condition never came true"
        sleep(min(0.005 + waited / 20, 0.04))
    return found


@contextmanager
def alongside(work):
    """Run a coroutine while the block does, and then cancel it. Gives its task.

    On the real clock it has a thread of its own.
    """
    tasks, thread = [], None

    async def begin():
        tasks.append(asyncio.current_task())
        with suppress(asyncio.CancelledError):
            await work

    if _loops:
        _loops[-1].create_task(begin())
        sleep(0)
    else:
        (thread := threading.Thread(target=asyncio.run, args=(begin(),), daemon=True)).start()
    (task,) = wait_for(lambda: tasks)
    try:
        yield task
    finally:
        with suppress(RuntimeError):  # It has ended by itself.
            task.get_loop().call_soon_threadsafe(task.cancel)
        if thread:
            thread.join()
        else:
            wait_for(task.done)
    task.result()
