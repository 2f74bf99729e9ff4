"""Pauses and bans that a host has asked for. They hold for the address, whichever feed asks next.

Asking again too soon lengthens a ban, so the live service keeps them across restarts as well.
"""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError


@dataclass(frozen=True)
class Pause:
    host: str
    status: int
    until: float
    """Seconds since 1970, by this machine's clock."""

    @property
    def left(self) -> int:
        return max(0, math.ceil(self.until - time.time()))


_BY_HOST = TypeAdapter(dict[str, Pause])


class Pauses:
    def __init__(self) -> None:
        self._by_host: dict[str, Pause] = {}
        self._path: Path | None = None

    def keep_in(self, path: Path) -> None:
        """Go by this file from now on."""
        self._path, self._by_host = path, {}
        with suppress(OSError, ValidationError):
            self._by_host = _BY_HOST.validate_json(path.read_bytes())

    def note(self, host: str, status: int, seconds: int) -> None:
        pause = Pause(host, status, time.time() + seconds)
        self._by_host = {one.host: one for one in self.standing()}
        if pause.until > self._by_host.get(host, Pause(host, status, 0)).until:
            self._by_host[host] = pause
            if self._path:
                with suppress(OSError):  # It still holds for as long as this process runs.
                    self._path.write_bytes(_BY_HOST.dump_json(self._by_host))

    def standing(self) -> list[Pause]:
        return [pause for pause in self._by_host.values() if pause.left]


PAUSES = Pauses()
