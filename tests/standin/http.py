"""As much of an HTTP/1.1 server as the stand-ins need. It runs on the caller's event loop."""

import asyncio
import io
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import parse_headers


@dataclass
class Reply:
    """As much of `httpx.Response` as the clients read, for a stand-in that needs no socket."""

    status_code: int
    content: str | bytes
    headers: dict = field(default_factory=dict)

    def json(self):
        return json.loads(self.content)


@asynccontextmanager
async def http_server(answer):
    """Listen on loopback, and give the port.

    `await answer(target, headers, body)` gives the status, body and headers, or None to hang up.
    """
    talks = set()

    async def talk(reader, writer):
        talks.add(asyncio.current_task())
        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            try:
                while reply := await answer(*await _request(reader)):
                    writer.write(_reply(*reply))
                    await writer.drain()
            finally:
                writer.close()
                talks.discard(asyncio.current_task())

    server = await asyncio.start_server(talk, "127.0.0.1", 0, backlog=256)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in talks:
            task.cancel()
        await asyncio.gather(*talks)


async def _request(reader):
    head = io.BytesIO(await reader.readuntil(b"\r\n\r\n"))
    target, headers = head.readline().split()[1].decode(), parse_headers(head)
    return target, headers, await reader.readexactly(int(headers.get("Content-Length", 0)))


def _reply(status, body, headers):
    body = body.encode() if isinstance(body, str) else body
    headers = headers | {"Content-Length": len(body)}
    lines = [f"{name}: {value}" for name, value in headers.items()]
    first = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"
    return "\r\n".join([first, *lines, "", ""]).encode() + body
