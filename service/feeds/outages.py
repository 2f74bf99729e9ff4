"""Faults that pass, and how to outlast them."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from pennant.service.feeds.pauses import PAUSES
from pennant.service.feeds.protocol import FeedError, Unreachable
from pennant.strategy.times import SECOND

T = TypeVar("T")
log = logging.getLogger(__name__)

OPENING_ATTEMPTS = 3
_FIRST_WAIT = 0.1
_LONGEST_PATIENCE = 90
_BANS = {418: "has banned this address", 403: "has blocked this address at its firewall"}
_UNSTATED_WAITS = {403: 300}


class Outage(Exception):
    """A later attempt may succeed, but none is to be made for `wait` seconds."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


def blocked(host: str) -> FeedError:
    return FeedError(
        f"{host} does not serve this country (HTTP 451); set feed.exchange to an exchange that "
        "does, such as kraken or coinbase (see docs/exchanges.md)"
    )


def rate_limited(host: str, status: int, headers: Mapping[str, str]) -> Outage:
    """For an answer that asks for a pause, which `heed_pause` then enforces."""
    asked = {name.lower(): value for name, value in headers.items()}.get("retry-after", "")
    wait = int(asked) if asked.isdecimal() else _UNSTATED_WAITS.get(status, 60)
    PAUSES.note(host, status, wait)
    return _paused(host, status, wait)


def heed_pause(host: str | None = None) -> None:
    """Raise an `Outage` while the host's pause lasts; with no host, while any ban does."""
    for pause in PAUSES.standing():
        if pause.host == host or (host is None and pause.status in _BANS):
            raise _paused(pause.host, pause.status, pause.left)


def _paused(host: str, status: int, wait: int) -> Outage:
    what = _BANS.get(status, "asks for a pause")
    return Outage(f"{host} {what} for {wait}s (HTTP {status})", wait)


class Backoff:
    """Waits that double up to a limit, spread so that many clients do not return at once."""

    def __init__(self, longest: int) -> None:
        self._longest = longest / SECOND
        self._next = 0.0

    def reset(self) -> None:
        self._next = 0.0

    async def wait(self, at_least: float = 0) -> None:
        wait, self._next = self._next, min(max(2 * self._next, _FIRST_WAIT), self._longest)
        await asyncio.sleep(max(at_least, wait * random.uniform(0.7, 1)))


async def retry(call: Callable[[], Awaitable[T]], longest: int, attempts: int | None) -> T:
    """Call until it succeeds. With a number of `attempts`, a long ban is not sat out either."""
    backoff, failures = Backoff(longest), 0
    while True:
        try:
            return await call()
        except Outage as outage:
            failures += 1
            if attempts and (failures >= attempts or outage.wait > _LONGEST_PATIENCE):
                raise Unreachable(str(outage)) from None
            log.log(logging.DEBUG if attempts else logging.WARNING, "%s; trying again", outage)
            await backoff.wait(outage.wait)


async def first_contact(call: Callable[[], Awaitable[T]], longest: int) -> T:
    try:
        return await retry(call, longest, OPENING_ATTEMPTS)
    except Unreachable as error:
        raise Unreachable(
            f"{error}. Check the network and the feed settings, and try again; "
            "`pennant demo` runs the whole service offline"
        ) from None
