"""An event loop whose clock jumps ahead whenever there is nothing to do but wait.

The sockets are real. Time stands still while any code runs, on the loop or in a thread that it
waits for, so the outcome does not depend on how fast or busy the machine is.
"""

import asyncio
import math
import selectors
import time
from contextlib import ExitStack
from unittest.mock import patch

import aiohttp
from yarl import URL


class _Selector(selectors.DefaultSelector):
    def __init__(self):
        super().__init__()
        self.elapsed = self.jobs = 0

    def select(self, timeout=None):
        if self.jobs and timeout != 0:
            return super().select(None)
        if not (ready := super().select(0)) and timeout != 0:
            assert timeout is not None, "everything waits for something that cannot happen"
            self.elapsed += math.ceil(timeout * 1e9)
        return ready


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.clock = _Selector()
        super().__init__(self.clock)

    def run_in_executor(self, *call):
        def done(_):
            self.clock.jobs -= 1

        self.clock.jobs += 1
        job = super().run_in_executor(*call)
        job.add_done_callback(done)
        return job


def run(work, start):
    """Run a coroutine as if the system's clock stood at `start`. ccxt can reach only loopback."""
    loop, request, strays = _Loop(), aiohttp.ClientSession._request, []

    async def only_loopback(session, method, url, **options):
        if URL(url).host != "127.0.0.1":
            strays.append(url)
            raise aiohttp.ClientConnectionError(f"{url} is not on loopback")
        return await request(session, method, url, **options)

    clocks = {
        "time.time_ns": lambda: start + loop.clock.elapsed,
        "time.time": lambda: time.time_ns() / 1e9,
        "time.monotonic_ns": lambda: 10**12 + loop.clock.elapsed,
        "time.monotonic": lambda: time.monotonic_ns() / 1e9,
        "ccxt.async_support.base.throttler.time": lambda: time.time(),
    }
    with ExitStack() as stack:
        for name, clock in clocks.items():
            stack.enter_context(patch(name, clock))
        stack.enter_context(patch.object(aiohttp.ClientSession, "_request", only_loopback))
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            try:
                result = runner.run(work)
            finally:  # Closing waits for threads in a way that the selector cannot see.
                loop.clock.jobs += 1
    assert not strays
    return result
