import gc
import logging
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from pennant.service.systems import keep_freed_memory
from tests.scheduling import ByFile, turn_of

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The tests start a hundred processes, and each would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# As the command does.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
gc.set_threshold(100_000)
keep_freed_memory()

# Stores and journals sync each write, which costs nothing in memory. A container has too little.
MEMORY = "/dev/shm"
is_roomy = os.access(MEMORY, os.W_OK) and shutil.disk_usage(MEMORY).free > 4 * 2**30
if is_roomy and not os.statvfs(MEMORY).f_flag & os.ST_NOEXEC:
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", MEMORY)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_xdist_make_scheduler(config, log):
    return ByFile(config, log) if config.option.dist == "loadfile" else None


def pytest_collection_modifyitems(items):
    items.sort(key=turn_of)


def pytest_collection_finish():
    """The libraries' objects last to the end, and there are millions for each sweep to visit."""
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the real market data is not beside the checkout")
    return REAL_DATA


@pytest.fixture(scope="session", autouse=True)
def few_random_entries():
    """Following all of them is a third of a small backtest. Gives their true number."""
    from pennant.strategy.results import benchmarks  # NumPy must find the settings above.

    true_number, benchmarks._RANDOM_ENTRIES = benchmarks._RANDOM_ENTRIES, 20
    return true_number


@pytest.fixture(scope="session", autouse=True)
def the_tests_are_not_digested():
    """A plug-in that is defined among them has them all parsed whenever the settings are loaded."""
    from pennant.service.config import code_digest

    contents = code_digest._contents
    code_digest._contents = lambda top, *a, **k: () if top == "tests" else contents(top, *a, **k)


@pytest.fixture
def all_random_entries(few_random_entries, monkeypatch):
    """For a test that reads that benchmark, or compares a result with another process's."""
    monkeypatch.setattr("pennant.strategy.results.benchmarks._RANDOM_ENTRIES", few_random_entries)


@pytest.fixture
def cold_start():
    """For a test that is about how a worker process starts, or what it inherits."""


@pytest.fixture(autouse=True)
def workers_start_warm(request, monkeypatch):
    if "cold_start" not in request.fixturenames:
        from tests import warm_start

        monkeypatch.setattr("pennant.service.workers.process._spawn", warm_start.worker)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    """No test reads the checkout's config.yaml or writes a store beside it."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def logging_is_put_back(monkeypatch):
    """A command's handler would go on writing to the closed stream of the test that ran it."""
    monkeypatch.setattr(logging.root, "handlers", list(logging.root.handlers))
    yield
    logging.getLogger("pennant").setLevel(logging.NOTSET)
