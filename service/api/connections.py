"""Admitting clients, so that no number of them can use up the process's open files.

Streams are counted, and refused past their limit. Any other connection makes way for a newcomer
once it is the one that was served longest ago, so idle sockets and slow readers shut nobody out.
"""

import asyncio
import resource
import socket
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import h11
import uvicorn
from fastapi import HTTPException
from uvicorn.protocols.http.h11_impl import H11Protocol

from pennant.service.api.problems import Problem
from pennant.service.config.server import ServerSettings
from pennant.service.schemas import MarketKind
from pennant.strategy.errors import PennantError

_OWN_FILES = 256
"""For the journal, the store, the feed, webhooks and worker processes."""
_PER_CONNECTION = 2
"""Its socket, and the file or database that its reply is read from. A stream has only a socket."""
_LEAST_CONNECTIONS, _MOST_CONNECTIONS = 100, 1000
_GRACE_SECONDS = 0.1
"""For a new connection to send its request."""
_AT_A_TIME = 16
"""A connection that was cut frees its file only at the event loop's next turn."""


@dataclass(frozen=True)
class Allowance:
    files: int
    """The limit in force."""
    streams: int
    connections: int
    """Those that are not streams."""


def share_open_files(settings: ServerSettings) -> Allowance:
    """Raise the limit as far as is useful and allowed, and fit the clients into what is spare."""
    jobs = _PER_CONNECTION * (settings.max_queued + 1) + settings.kept_jobs
    files = _OWN_FILES + jobs + settings.max_streams + _PER_CONNECTION * _MOST_CONNECTIONS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < files:
        files = files if hard == resource.RLIM_INFINITY else min(files, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    spare = files - min(_OWN_FILES, files // 2) - jobs
    if spare < 32:
        raise PennantError(
            f"this process may open only {files} files, which leaves none for clients; raise "
            "`ulimit -n`, or lower server.max_queued and server.kept_jobs"
        )
    streams = min(
        settings.max_streams, spare - _PER_CONNECTION * min(_LEAST_CONNECTIONS, spare // 4)
    )
    return Allowance(files, streams, (spare - streams) // _PER_CONNECTION)


class Connections:
    def __init__(self, allowance: Allowance, market: MarketKind) -> None:
        self._allowance = allowance
        self._ordinary: OrderedDict[Connection, None] = OrderedDict()
        self._streams = 0
        detail = (
            f"more than {allowance.connections} connections are open, and this one was served "
            "longest ago; connect again"
        )
        body = Problem(detail=detail, market=market).model_dump_json()
        self._farewell = (
            "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\nPennant-Market: {market}\r\nRetry-After: 1\r\n"
            f"Connection: close\r\n\r\n{body}"
        ).encode()

    async def accept(self, listener: socket.socket, server: uvicorn.Server) -> None:
        """Asyncio's own server takes the whole backlog before anything can count it."""
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        while True:
            for _ in range(_AT_A_TIME):
                try:
                    client, _address = await loop.sock_accept(listener)
                except OSError:  # It hung up while it waited, or the whole system is out of files.
                    await asyncio.sleep(0.01)
                    continue
                try:
                    await self._make_room()
                except asyncio.CancelledError:
                    client.close()
                    raise
                self._ordinary[Connection(self, server, client)] = None
            await asyncio.sleep(0)

    @contextmanager
    def streaming(self, connection: "Connection") -> Iterator[None]:
        if self._streams >= self._allowance.streams:
            raise HTTPException(
                503,
                f"{self._allowance.streams} streams are open, which is the limit "
                "(server.max_streams, or what `ulimit -n` leaves); poll /signals, or try later",
                {"Retry-After": "10", "Connection": "close"},
            )
        self._streams += 1
        try:
            with self.keeping(connection):
                yield
        finally:
            self._streams -= 1

    @contextmanager
    def keeping(self, connection: "Connection") -> Iterator[None]:
        """It does not make way meanwhile. The caller must limit how many are kept."""
        self.forget(connection)
        try:
            yield
        finally:
            if not connection.lost:
                self._ordinary[connection] = None

    def served(self, connection: "Connection") -> None:
        if connection in self._ordinary:
            self._ordinary.move_to_end(connection)

    def forget(self, connection: "Connection") -> None:
        self._ordinary.pop(connection, None)

    async def _make_room(self) -> None:
        while len(self._ordinary) >= self._allowance.connections:
            oldest = next(iter(self._ordinary))
            if (wait := oldest.accepted + _GRACE_SECONDS - time.monotonic()) > 0:
                await asyncio.sleep(min(wait, 0.005))
            elif not oldest.opening.done():
                await asyncio.wait([oldest.opening])
            else:
                self.forget(oldest)
                oldest.cut(self._farewell)


class Connection(H11Protocol):
    """A route finds its own as `request.state.connection`."""

    def __init__(self, owner: Connections, server: uvicorn.Server, client: socket.socket) -> None:
        super().__init__(server.config, server.server_state, {"connection": self})
        self._owner, self.accepted, self.lost = owner, time.monotonic(), False
        self.opening = self.loop.create_task(self._open(client))

    def on_response_complete(self) -> None:
        self._owner.served(self)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost = True
        self._owner.forget(self)
        super().connection_lost(exc)

    def cut(self, farewell: bytes) -> None:
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            self.transport.write(farewell)
        self.transport.abort()  # Closing would wait for a slow reader.

    async def _open(self, client: socket.socket) -> None:
        try:
            await self.loop.connect_accepted_socket(lambda: self, client)
        except OSError:
            client.close()
            self._owner.forget(self)
