import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from pennant.service.api import connections
from pennant.service.api.server import Server
from pennant.service.config.server import ServerSettings
from pennant.strategy.errors import PennantError
from tests.service.api.served import SLOW_JOB, busy_job, serving


def test_an_idle_socket_makes_way_and_a_waiting_backtest_does_not(store_root, monkeypatch):
    monkeypatch.setattr(connections, "_MOST_CONNECTIONS", 20)
    monkeypatch.setattr(connections, "_LEAST_CONNECTIONS", 20)
    with serving(store_root) as served, ThreadPoolExecutor() as pool, ExitStack() as stack:
        waiting = pool.submit(served.client.post, "/backtest", json=SLOW_JOB)
        busy_job()
        address = "127.0.0.1", served.client.base_url.port
        idle = [stack.enter_context(socket.create_connection(address, 60)) for _ in range(60)]
        assert httpx.get(f"{served.server.url}/health", trust_env=False).status_code == 200
        assert b"503 Service Unavailable" in idle[0].recv(1000)
        served.server.stop()
        assert "stopping" in waiting.result().json()["detail"]


@pytest.mark.parametrize(
    ("soft", "hard", "streams"),
    [(256, resource.RLIM_INFINITY, 500), (1024, 1024, 500), (512, 512, 114), (256, 256, 50)],
)
def test_clients_are_fitted_into_the_files_that_may_be_open(monkeypatch, soft, hard, streams):
    limit = [soft, hard]
    monkeypatch.setattr(resource, "getrlimit", lambda _: limit)
    monkeypatch.setattr(resource, "setrlimit", lambda _, new: limit.__setitem__(0, new[0]))
    allowed = connections.share_open_files(ServerSettings())
    assert allowed.streams == streams
    assert 20 < allowed.connections <= (limit[0] - streams - 128) / 2


def test_a_limit_that_leaves_no_files_for_clients_is_refused(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (64, 64))
    monkeypatch.setattr(resource, "setrlimit", lambda *_: None)
    with pytest.raises(PennantError, match="ulimit -n"):
        Server(ServerSettings(port=0))
