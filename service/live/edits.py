"""Noticing that the config file has been edited."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

_POLL_SECONDS = 0.4


async def edits(path: Path) -> AsyncIterator[bytes]:
    """The file's content, at first and after each change, once it has stopped changing.

    An editor may empty or remove a file on the way to saving it. One gone or blank reads as empty.
    """
    last = reported = b""
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        try:
            content = path.read_bytes().rstrip() if path.is_file() else b""
        except OSError:
            content = b""
        if content == last != reported:
            yield (reported := content)
        last = content
