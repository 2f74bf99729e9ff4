"""A Dask scheduler and its worker processes, on loopback."""

from contextlib import contextmanager

import pytest

from tests import warm_start

_CHEAP = {
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.worker.profile.enabled": False,
}


@contextmanager
def local_cluster(workers):
    """Its workers start warm, and one that is killed is replaced."""
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    warm_start.fork_server()
    with (
        dask.config.set(_CHEAP),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=50,
        ) as cluster,
    ):
        yield cluster
