"""A replay that is stopped part of the way through a day goes on as if it had not been."""

import asyncio
import shutil
import threading
from types import SimpleNamespace

import pytest

from pennant.service.live.group_runner import GroupRunner
from pennant.service.store import Store
from pennant.strategy.times import HOUR
from tests.service.live.harness import Running, wait_for
from tests.service.live.test_same_as_backtest import NAMES
from tests.service.live.trio import END, START, TRIO, ticks

SPAN = START + HOUR, END, None


def recorded(store, fresh):
    with Running(store, TRIO, SPAN, fresh=fresh) as service:
        service.finish()
        return [(service.events(name), service.snapshots.performance(name)) for name in NAMES]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    return SimpleNamespace(store=Store(tmp_path_factory.mktemp("unbroken") / "data"), record=None)


@pytest.fixture
def unbroken(store, first_run, no_waits_or_worker_processes):
    """What a replay records if it is not stopped. The store is as that one left it."""
    if not first_run.record:
        first_run.store.add_ticks(ticks(), "import")
        first_run.record = recorded(first_run.store, fresh=True)
    shutil.copytree(first_run.store.root, store.root)
    return first_run.record


@pytest.mark.parametrize("behind", ["threshold", "dip"])
def test_a_replay_stopped_with_one_group_a_day_ahead_records_the_same(
    store, unbroken, monkeypatch, behind
):
    step, stuck = GroupRunner.step, threading.Event()

    async def sticking(runner, given):
        if behind in given.chunks and given.until > START + 12 * HOUR:
            stuck.set()
            await asyncio.Event().wait()
        await step(runner, given)

    with monkeypatch.context() as patch:
        patch.setattr(GroupRunner, "step", sticking)
        with Running(store, TRIO, SPAN, fresh=True):
            wait_for(stuck.is_set)
    assert recorded(store, fresh=False) == unbroken
