import shutil

import pytest

from pennant.service.cli import main
from pennant.service.store import Store
from tests.service.live.midnight import Night


@pytest.fixture(autouse=True)
def the_last_ticks_are_written(monkeypatch):
    """On a busy machine the recording process may take longer to start than a stop allows."""
    monkeypatch.setattr("pennant.service.live.recorder._LAST_WRITE_SECONDS", 60)


@pytest.fixture(autouse=True)
def a_clock_that_jumps_is_read_again(monkeypatch):
    """The stand-in's does. On a busy machine a slow reading would send its trades round by REST."""
    monkeypatch.setattr("pennant.service.feeds.binance.stream._CLOCK_SECONDS", 10)


@pytest.fixture(autouse=True)
def a_small_reserve(monkeypatch):
    """Each new journal would write megabytes of random bytes."""
    monkeypatch.setattr("pennant.service.journal.disk._RESERVE_BYTES", 2**16)


@pytest.fixture(autouse=True)
def the_stream_looks_for_trades_less_often(monkeypatch):
    """Only the feed's tests and the benchmarks need it to do so 500 times a second."""
    monkeypatch.setattr("tests.standin.stream.POLL_SECONDS", 0.01)


@pytest.fixture
def real_workers(real_clock):
    """For a test that is about the fitting or the recording process."""


@pytest.fixture(autouse=True)
def no_waits_or_worker_processes(request, on_the_virtual_clock):
    if "real_workers" not in request.fixturenames:
        request.getfixturevalue("workers_on_threads")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "data")


@pytest.fixture(scope="session")
def real_ticks(real_data, tmp_path_factory):
    root = tmp_path_factory.mktemp("real")
    assert main(["import", str(real_data / "ticks"), "--data", str(root)]) == 0
    return Store(root)


@pytest.fixture(scope="session")
def earlier_store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("earlier") / "data")


@pytest.fixture
def history_is_stored(store, earlier_store, no_waits_or_worker_processes):
    """The store has the past of a usual `Night`, for a test that is not about fetching that."""
    if not earlier_store.root.exists():
        night = Night(earlier_store, start=-900, fall=None)

        async def script():
            night.serve()
            await night.invested()
            await night.until(-830)

        night.play(script)
        night.lose_journal()
    shutil.copytree(earlier_store.root, store.root)
