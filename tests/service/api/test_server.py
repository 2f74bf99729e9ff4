import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from pennant.service.api.server import Server
from pennant.service.config.schema import Config
from pennant.service.config.server import ServerSettings
from pennant.strategy.errors import PennantError
from tests.service.api.served import SLOW_JOB, FakePublisher, alive, busy_job
from tests.virtual_time import wait_for


def test_a_port_in_use_is_a_clear_error(served):
    port = served.client.base_url.port
    with pytest.raises(PennantError, match=f"port {port} is in use.*--port"):
        Server(ServerSettings(port=port))


def test_stop_before_serve_returns_and_frees_the_port(store_root):
    server = Server(ServerSettings(port=0))
    server.stop()
    asyncio.run(server.serve(FakePublisher(), Config, store_root))
    with pytest.raises(httpx.ConnectError):
        httpx.get(server.url, trust_env=False)


def test_serving_leaves_the_signal_handlers_alone(store_root):
    async def handler_while_serving():
        before, server = signal.getsignal(signal.SIGTERM), Server(ServerSettings(port=0))
        task = asyncio.create_task(server.serve(FakePublisher(), Config, store_root))
        async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
            await client.get(f"{server.url}/health")
        assert signal.getsignal(signal.SIGTERM) is before
        server.stop()
        await task

    asyncio.run(handler_while_serving())


def test_stop_ends_streams_and_waiting_backtests_cleanly(served, caplog):
    with ThreadPoolExecutor() as pool, served.client.stream("GET", "/signals/stream") as stream:
        waiting = pool.submit(served.client.post, "/backtest", json=SLOW_JOB)
        processes = busy_job()
        served.server.stop()
        stream.read()
        assert waiting.result().status_code == 503
    served.thread.join(60)
    wait_for(lambda: not alive(processes))
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
