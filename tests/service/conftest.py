import asyncio
import os
import pickle
import ssl
import time
from functools import cache, partial
from pathlib import Path

import pytest

from pennant.service.feeds.outages import PAUSES
from pennant.service.workers.worker import Worker
from tests.virtual_time import virtual_clock

_new_context = ssl.create_default_context
_kept_context = cache(_new_context)


@pytest.fixture(autouse=True)
def certificates_are_read_once(monkeypatch):
    """Each HTTP client would parse the whole bundle, though it speaks plain HTTP on loopback."""

    def context(*purpose, **files):
        return (_kept_context if files.get("cafile") else _new_context)(*purpose, **files)

    monkeypatch.setattr(ssl, "create_default_context", context)


@pytest.fixture(autouse=True)
def no_earlier_bans():
    """The process remembers a ban by host and port, and a later stand-in may get that port."""
    PAUSES.__init__()


@pytest.fixture(scope="module", autouse=True)
def without_sklearn():
    """As in a user's install. Where XGBoost finds it, each process that fits starts 1.5 s later."""
    folder = str(Path(__file__).with_name("without_sklearn"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", folder, prepend=os.pathsep)
        yield


@pytest.fixture
def real_clock():
    """For a test that is about threads or processes, which the virtual clock cannot see."""


@pytest.fixture
def on_the_virtual_clock(request):
    """It puts a test on the virtual clock, unless that asks for `real_clock`."""
    if "real_clock" in request.fixturenames:
        yield
        return
    with virtual_clock(time.time_ns()):
        yield


@pytest.fixture
def niced_jobs():
    """For a test that is about the priority of the API's backtests."""


@pytest.fixture(autouse=True)
def jobs_get_their_share(request, monkeypatch):
    """A niced one would wait for the tests beside it."""
    if "niced_jobs" not in request.fixturenames:
        monkeypatch.setattr("pennant.service.api.jobs._NICENESS", 0)


@pytest.fixture
def workers_on_threads(monkeypatch):
    """For a test that is not about their processes, whose start would be most of its cost."""

    async def run(_, job, on_progress=lambda news: None, on_start=lambda: None):
        on_start()
        loop, job = asyncio.get_running_loop(), pickle.loads(pickle.dumps(job))
        listening = True

        def tell(news):
            if listening:
                on_progress(news)

        try:
            return await asyncio.to_thread(job, partial(loop.call_soon_threadsafe, tell))
        finally:
            listening = False  # The thread goes on, where a process would have been killed.

    monkeypatch.setattr(Worker, "run", run)
