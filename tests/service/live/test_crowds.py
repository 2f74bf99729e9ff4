"""More clients than the service has open files, as a real process under a real limit."""

import json
import os
import re
import resource
import socket
from contextlib import ExitStack
from functools import partial

import httpx
import psutil
import pytest

from pennant.strategy.times import MINUTE, SECOND
from tests.service.api.served import busy_job
from tests.service.live.harness import EAGER, Command, as_options, wait_for
from tests.service.live.receiver import SECRET, receiving
from tests.service.live.test_live import COIN, ENTRY, T, exchange_with

TOKEN = "a-token-for-this-test"
BEGUN_OR_REFUSED = rb'retry: 1000|"market":"live"}'
FALLS = T + 2 * MINUTE + 10 * SECOND


@pytest.fixture
def many_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < 4096:
        pytest.skip("the test's own clients need more open files than are allowed")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """One service for both tests. Only the crowd's moves the market."""
    folder = tmp_path_factory.mktemp("crowds")
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (1024, 1024))
    environment = os.environ | {"PENNANT_TOKEN": TOKEN, "PENNANT_WEBHOOK_SECRET": SECRET}
    with exchange_with(FALLS) as exchange, receiving() as receiver:
        settings = *EAGER, *exchange.assignments(), "model.window=1d", "signals.max_lag=150s"
        settings += (f"signals.webhooks=http://127.0.0.1:{receiver.server_port}",)
        words = "serve", "--data", folder / "data", "--symbols", COIN, *as_options(settings)
        options = {"cwd": folder, "env": environment, "preexec_fn": limit}
        with Command(folder / "log", *words, **options) as service:
            service.client.headers["Authorization"] = f"Bearer {TOKEN}"
            service.wait(lambda signals: signals["status"] == "ok")
            yield exchange, receiver, service


def request(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"


def read_until(client, ending):
    text = b""
    while not re.search(ending, text):
        chunk = client.recv(4096)
        assert chunk, text
        text += chunk
    return text


@pytest.mark.usefixtures("real_clock")
def test_no_child_process_inherits_the_token_or_the_webhook_secret(running):
    *_, service = running
    job = {"start": "2025-03-03T11:00", "end": "2025-03-03T11:50", "wait": False}
    reply = service.client.post(f"{service.url}/backtest", json=job)
    assert reply.status_code == 202
    process = psutil.Process(service.process.pid)
    children = {*busy_job(process), *process.children(recursive=True)}
    values = {value for child in children for value in child.environ().values()}
    service.client.delete(service.url + reply.headers["location"])
    assert len(children) >= 2
    assert os.environ["PATH"] in values
    assert not values & {TOKEN, SECRET}
    assert httpx.get(f"{service.url}/signals", trust_env=False).status_code == 401


@pytest.mark.usefixtures("real_clock", "many_files")
def test_no_crowd_of_clients_keeps_the_sell_from_streams_pollers_or_the_webhook(running):
    exchange, receiver, service = running
    with ExitStack() as clients:

        def connect(sending):
            client = clients.enter_context(socket.socket())
            client.settimeout(60)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.connect(("127.0.0.1", httpx.URL(service.url).port))
            client.sendall(sending.encode())
            return client

        exchange.clock.set(ENTRY + 7 * SECOND)
        service.wait(lambda signals: signals["position"] and signals["position"]["entry_time"])
        service.client.headers["Connection"] = "close"

        streams, refusals = [], []
        for _ in range(22):
            for client in [connect(request("/signals/stream")) for _ in range(50)]:
                if b" 200 " in (reply := read_until(client, BEGUN_OR_REFUSED)):
                    streams.append(client)
                else:
                    refusals.append(reply)
        assert (len(streams), len(refusals)) == (500, 600)
        assert all(b" 503 " in reply and b"server.max_streams" in reply for reply in refusals)

        slow_reader = request("/plotly/plotly.min.js") * 3
        half_a_body = request("/backtest").replace("GET", "POST")[:-2] + "Content-Length: 9\r\n\r\n"
        for sending in ["", "GET /sig", half_a_body, request("/health")] * 275:
            connect(sending)
        for _ in range(130):
            connect(slow_reader)
        assert service.get("/health").status_code == 200
        assert psutil.Process(service.process.pid).num_fds() < 1024 - 200

        dials = exchange.dials
        exchange.drop()
        exchange.wait_for(lambda: exchange.dials > dials and exchange.streams)
        exchange.clock.set(FALLS + SECOND)
        service.wait(lambda signals: signals["action"] == "sell")
        for client in streams:
            read_until(client, b'"action":"sell"')
        wait_for(lambda: len(receiver.taken) == 2)
        assert json.loads(receiver.taken[1][1])["reason"] == "stop_loss"
        assert [event["action"] for event in service.events()] == ["buy", "sell"]

        streams[0].close()
        wait_for(
            lambda: b" 200 " in read_until(connect(request("/signals/stream")), BEGUN_OR_REFUSED)
        )
        assert "Traceback" not in service.log
