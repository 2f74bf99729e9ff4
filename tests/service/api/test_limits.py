import os
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest

from pennant.service.api import limits
from pennant.service.api.backtest_spec import BacktestSpec
from pennant.service.config.loading import ConfigSource
from pennant.service.config.schema import Config
from pennant.service.store import IMPORTED, Store
from pennant.strategy.errors import PennantError
from pennant.strategy.times import HOUR, parse_range
from tests import warm_start
from tests.service.api.served import RANGE, alive, busy_job, serving
from tests.service.workers.running import process_of
from tests.virtual_time import wait_for

# Each process that fits leaves its id in the working folder, and then misbehaves for good.
GREEDY = """
import itertools, os, pathlib, time

class Greedy:
    def __init__(self, how): self.how = how
    def predict(self, rows): ...
    def fit(self, rows, labels):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        if self.how == "spin":
            sum(itertools.repeat(0, 10**11))  # It never lets go of the GIL.
        held = b"x" * 350_000_000 if self.how == "eat" else None
        time.sleep(600)
"""


def greedy(how, settings):
    Path("greedy.py").write_text(GREEDY)
    return settings | {
        "plugins.greedy": f"{Path.cwd()}/greedy.py:Greedy",
        "model": {"recipe": "greedy", "options": {"how": how}, "rebuild": "6h"},
        "compute.workers": 2,
    }


def fitters():
    return [process_of(int(path.stem)) for path in Path().glob("*.pid")]


def test_a_job_is_stopped_when_it_and_its_workers_together_hold_too_much(store_root):
    # A worker holds about 0.4 GB, so no one process reaches the limit. Before that, all hold 0.3.
    with serving(store_root, greedy("eat", {"server.max_memory_gb": 0.55})) as served:
        reply = served.client.post("/backtest", json=RANGE)
        assert reply.status_code == 422
        assert "the limit is 0.55 GB (server.max_memory_gb)" in reply.json()["detail"]
        assert fitters()
        wait_for(lambda: not alive(filter(None, fitters())))
        cheap = RANGE | {"overrides": {"model.recipe": "volatility"}}
        assert served.client.post("/backtest", json=cheap).status_code == 200


def test_a_job_that_hangs_is_stopped_by_the_clock(store_root):
    settings = greedy("sleep", {"server.max_work": "4s"}) | {"compute.workers": 1}
    with serving(store_root, settings) as served:
        path = served.client.post("/backtest?wait=false", json=RANGE).headers["location"]
        wait_for(lambda: served.client.get(path).json()["status"] == "failed")
        assert (
            "limit of 4s on the clock (server.max_work)" in served.client.get(path).json()["error"]
        )


def test_workers_processor_time_counts_and_even_one_that_holds_the_gil_is_ended(
    store_root, monkeypatch
):
    monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=lambda: 0))
    with serving(store_root, greedy("spin", {"server.max_work": "2s"})) as served:
        reply = served.client.post("/backtest", json=RANGE)
    assert "2s of processor time, with its workers (server.max_work)" in reply.json()["detail"]
    assert fitters()
    wait_for(lambda: not alive(filter(None, fitters())), 20)


def serve_until_killed(store_root, settings):
    with serving(store_root, settings) as served:
        served.client.post("/backtest?wait=false", json=RANGE)
        served.thread.join()


def test_a_job_and_its_workers_die_with_a_service_that_is_killed(store_root):
    """They have fallen silent, so no broken pipe can tell them."""
    service = warm_start.call(serve_until_killed, store_root, greedy("sleep", {}))
    try:
        wait_for(lambda: len(fitters()) == 2)
        processes = busy_job(psutil.Process(service.pid), workers=2)
    finally:
        service.kill()
    wait_for(lambda: not alive(processes), 20)


@pytest.fixture
def seven_years(tmp_path):
    store, span = Store(tmp_path / "data"), parse_range("2018-01-01", "2025-06-01")
    hours = pd.date_range("2018-01-01", "2025-06-01", freq="h", tz="UTC")
    prices = dict.fromkeys(["open", "high", "low", "close", "volume"], 1.0)
    store.add_candles({"BTCUSDT": pd.DataFrame({"time": hours, **prices})}, HOUR, IMPORTED)
    return lambda config: BacktestSpec.checked(
        config, store, config.server, span, ["portfolio"], [], {}
    )


def test_seven_years_of_the_portfolio_are_allowed_under_the_defaults(seven_years):
    assert list(seven_years(Config()).choice.settings) == ["trend", "dip"]


def test_the_limits_in_a_released_config_are_still_read_and_kept(seven_years):
    Path("config.yaml").write_text("server: {max_range: 731d, max_work: 6h, max_memory_gb: 4.0}")
    with pytest.raises(PennantError, match=r"limit is 731d \(server.max_range\).*raise the limit"):
        seven_years(ConfigSource().load())


@pytest.mark.parametrize(("asked", "given"), [(0, 4), (20, 20)])
def test_on_many_cores_a_job_gets_a_worker_for_each_gigabyte_unless_told(
    seven_years, monkeypatch, asked, given
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    # Each of the two strategies has a pool of this size.
    assert seven_years(Config(compute={"workers": asked})).compute.processes == given
