"""The listening socket, and the HTTP server on it."""

import asyncio
import errno
import ipaddress
import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from pennant.service.api.access import read_token
from pennant.service.api.app import create_app
from pennant.service.api.connections import Connections, share_open_files
from pennant.service.api.jobs import JobQueue
from pennant.service.config.schema import Config
from pennant.service.config.server import ServerSettings
from pennant.service.schemas import SignalSource
from pennant.service.store import Store
from pennant.strategy.errors import PennantError

log = logging.getLogger(__name__)


class Server:
    """Binds at once, so that a busy port or a missing token is known before any slow start-up."""

    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        family, address = _resolve(settings.host)
        ip = ipaddress.ip_address(address)
        self._token = token_for(settings)
        self._allowance = allowance = share_open_files(settings)
        if allowance.streams < settings.max_streams:
            log.warning(
                "This process may open only %d files, so %d stream clients are let in and not %d "
                "(server.max_streams); raise `ulimit -n` for more",
                *(allowance.files, allowance.streams, settings.max_streams),
            )
        self._socket = _listen(family, address, settings.port)
        self._stop_asked = False
        self._uvicorn: uvicorn.Server | None = None
        if ip.is_unspecified:
            ip = ipaddress.ip_address("127.0.0.1" if ip.version == 4 else "::1")
        host = f"[{ip}]" if ip.version == 6 else str(ip)
        self.url = f"http://{host}:{self._socket.getsockname()[1]}"

    async def serve(
        self, publisher: SignalSource, config: Callable[[], Config], store_root: Path
    ) -> None:
        """Returns after `stop`, once every job's processes have ended."""
        jobs, closing = JobQueue(self._settings), asyncio.Event()
        connections = Connections(self._allowance, publisher.health().market)
        store = Store(store_root)
        app = create_app(
            publisher, config, store, jobs, connections, self._settings, self._token, closing
        )
        options = uvicorn.Config(
            app,
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        self._uvicorn = _Embedded(options, jobs, connections, closing)
        self._uvicorn.should_exit = self._stop_asked
        try:
            await self._uvicorn.serve([self._socket])
        finally:
            await jobs.close()
            self._socket.close()

    def stop(self) -> None:
        """Safe from any thread or signal handler, and before `serve`."""
        self._stop_asked = True
        if self._uvicorn:
            self._uvicorn.should_exit = True


class _Embedded(uvicorn.Server):
    def __init__(
        self,
        options: uvicorn.Config,
        jobs: JobQueue,
        connections: Connections,
        closing: asyncio.Event,
    ) -> None:
        super().__init__(options)
        self._jobs, self._connections, self._closing = jobs, connections, closing

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        assert sockets
        self._accepting = asyncio.create_task(self._connections.accept(sockets[0], self))

    async def on_tick(self, counter: int) -> bool:
        if self._accepting.done():  # It has failed, so no client could connect again.
            self._accepting.result()
        return await super().on_tick(counter)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the command that runs the loop beside this server."""
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        # Uvicorn waits for open replies, so streams and waiting backtests must end first.
        self._closing.set()
        await self._jobs.close()
        await super().shutdown(sockets)


def token_for(settings: ServerSettings) -> str | None:
    is_local = ipaddress.ip_address(_resolve(settings.host)[1]).is_loopback
    return read_token(required_for=None if is_local else settings.host)


def _resolve(host: str) -> tuple[socket.AddressFamily, str]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise PennantError(
            f"server.host ({host[:60]!r}) is not an address; use 127.0.0.1, or 0.0.0.0 for "
            "every interface"
        ) from None
    family, *_, address = min(found, key=lambda one: one[0] != socket.AF_INET)
    return family, str(address[0])


def _listen(family: socket.AddressFamily, address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise PennantError(
                f"port {port} is in use on {address}; stop the program that holds it, or choose "
                "another with --port (0 picks a free one)"
            ) from None
        raise PennantError(
            f"cannot listen on {address} port {port}: {error.strerror}; "
            "check server.host and server.port"
        ) from None
    # Connections inherit this. Without it, a reply's body can wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
