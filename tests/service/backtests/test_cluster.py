import os
import signal
import socket
from contextlib import closing
from functools import partial

import pytest

from pennant.service.workers.pools import ClusterPool
from pennant.strategy.errors import PennantError
from tests.service.backtests.markets import assert_same, day, forecasts
from tests.service.workers import jobs
from tests.service.workers.clusters import local_cluster

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def test_a_cluster_gives_the_local_forecasts_though_a_worker_is_killed(client, store, fitted):
    workers, killed = client.run(os.getpid), []

    def kill_a_busy_worker(stage, done):
        if done and not killed:
            busy = [address for address, tasks in client.processing().items() if tasks]
            killed.append(workers[busy[0]])
            os.kill(killed[0], signal.SIGKILL)

    span, scheduler = (day(1), day(15)), client.scheduler.address
    got = forecasts(store, *span, progress=kill_a_busy_worker, scheduler=scheduler)
    assert killed
    assert not fitted
    assert_same(got, forecasts(store, *span, cache_megabytes=0))


def test_a_job_that_is_taken_over_gives_each_result_once(client, tmp_path):
    with closing(ClusterPool(client.scheduler.address)) as pool:
        pool.start(partial(jobs.die_once, tmp_path / "died"))
        assert [pool.receive() for _ in range(3)] == [1, 2, 3]


def test_a_jobs_error_reaches_the_caller(client):
    with closing(ClusterPool(client.scheduler.address)) as pool:
        pool.start(jobs.refuse)
        assert pool.receive() == 1
        with pytest.raises(PennantError, match="no good"):
            pool.receive()


def test_a_scheduler_that_does_not_answer_is_named_with_the_way_out():
    with (
        socket.socket() as unheard,
        dask.config.set({"distributed.comm.timeouts.connect": "200ms"}),
        pytest.raises(PennantError, match=r"compute.scheduler.*leave the setting empty"),
    ):
        unheard.bind(("127.0.0.1", 0))
        ClusterPool(f"tcp://127.0.0.1:{unheard.getsockname()[1]}")
