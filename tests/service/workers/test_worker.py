import asyncio
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import ModuleType

import psutil
import pytest

from pennant.service.config.loading import ConfigSource
from pennant.service.workers.process import WorkerError
from pennant.service.workers.worker import Worker
from pennant.strategy.errors import PennantError
from tests.service.workers import jobs


@pytest.fixture
def worker():
    yield (one := Worker("fitting"))
    one.stop()


def test_one_niced_process_does_job_after_job_and_outlasts_a_refusal(worker):
    news = []
    pid = asyncio.run(worker.run(jobs.tell_pid, news.append))
    with pytest.raises(PennantError, match=r"^no good") as refusal:
        asyncio.run(worker.run(partial(jobs.fail, "refusal")))
    assert not isinstance(refusal.value, WorkerError)
    assert (asyncio.run(worker.run(jobs.tell_pid)), news) == (pid, ["begun"])
    assert psutil.Process(pid).nice() == min(19, os.nice(0) + 5)


@pytest.mark.parametrize(("kind", "words"), [("bug", "KeyError: 7"), ("odd", "1 and 2")])
def test_any_other_error_is_an_accident_with_its_cause(worker, kind, words):
    with pytest.raises(WorkerError, match=words):
        asyncio.run(worker.run(partial(jobs.fail, kind)))


def test_a_large_job_that_the_child_cannot_load_says_why(worker, monkeypatch):
    monkeypatch.setitem(sys.modules, "only_here", module := ModuleType("only_here"))
    exec("def job(data, tell): ...", vars(module))
    with pytest.raises(WorkerError, match="No module named 'only_here'"):
        asyncio.run(worker.run(partial(module.job, bytes(5_000_000))))


def test_a_cancelled_job_ends_its_process_and_the_next_gets_another(worker):
    async def cancel_then_run():
        heard = asyncio.Queue()
        task = asyncio.create_task(worker.run(jobs.sleep, heard.put_nowait))
        first = await heard.get()
        task.cancel()
        return first, await worker.run(jobs.tell_pid)

    first, second = asyncio.run(cancel_then_run())
    assert first != second and not psutil.pid_exists(first)


def test_a_process_that_is_killed_is_an_error_with_its_name(worker):
    with pytest.raises(WorkerError, match=r"fitting process ended unexpectedly \(status -9\)"):
        asyncio.run(worker.run(jobs.sleep, lambda pid: os.kill(pid, signal.SIGKILL)))


def test_a_worker_that_cannot_start_is_a_failure_to_try_again(worker, monkeypatch):
    def no_memory(*_, **__):
        raise OSError(12, "Cannot allocate memory")

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", no_memory)
        with pytest.raises(PennantError, match=r"fitting process.*Cannot allocate"):
            asyncio.run(worker.run(print))
    assert asyncio.run(worker.run(jobs.tell_pid))


def test_a_child_inherits_no_secret_even_from_a_program_that_keeps_them(worker, monkeypatch):
    for name in ("PENNANT_TOKEN", "PENNANT_WEBHOOK_SECRET"):
        monkeypatch.setenv(name, "hush")
    monkeypatch.setenv("HARMLESS", "seen")
    values = asyncio.run(worker.run(jobs.environment)).values()
    assert "seen" in values and "hush" not in values


def test_a_plug_in_loads_on_a_worker_as_it_was_when_the_config_was_read(worker):
    Path("strategy.py").write_text("def answer(): return 42")
    Path("config.yaml").write_text("plugins: {mine: 'strategy.py:answer'}")
    settings = ConfigSource().load().settings_of("threshold")
    Path("strategy.py").unlink()
    assert asyncio.run(worker.run(partial(jobs.use_plugin, settings))) == 42
