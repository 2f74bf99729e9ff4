"""Each event, posted to each webhook in order, until it is taken."""

import asyncio
import hashlib
import hmac
import logging
import os
import time
from collections.abc import Coroutine
from itertools import product
from typing import Any
from urllib.parse import urlsplit

import httpx

from pennant.service.concurrency import run_all
from pennant.service.config.secrets import WEBHOOK_SECRET, read_secret
from pennant.service.config.signals import SignalSettings
from pennant.service.feeds.outages import Backoff
from pennant.service.live.board import Board
from pennant.service.live.journal import Journal
from pennant.service.schemas import Event, MarketKind
from pennant.strategy.errors import PennantError
from pennant.strategy.settings import THRESHOLD
from pennant.strategy.times import SECOND

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 10
_LONGEST_PAUSE = 30 * SECOND


Target = tuple[str, str]
"""A URL, and the strategy whose events it gets."""


def targets(settings: SignalSettings, market: MarketKind) -> tuple[Target, ...]:
    urls = settings.webhooks if market in settings.webhook_markets else ()
    if urls and not read_secret(WEBHOOK_SECRET):
        raise PennantError(
            f"signals.webhooks needs a secret to sign with; put one in the variable "
            f"{WEBHOOK_SECRET} before starting, and give the same to the receiver"
        )
    return tuple(product(urls, dict.fromkeys(settings.webhook_strategies)))


def signature(secret: str, sent_at: str, body: bytes) -> str:
    signed = sent_at.encode() + b"." + body
    return "sha256=" + hmac.new(os.fsencode(secret), signed, hashlib.sha256).hexdigest()


def send_events(
    wanted: tuple[Target, ...], journal: Journal, board: Board
) -> Coroutine[Any, Any, object]:
    """Enrol the URLs at once, so that no event can slip by before the sending begins."""
    cursors = journal.delivered({_key(one): board.last_event_id(one[1]) for one in wanted})
    return run_all(
        _send_all(target, after, journal, board)
        for target, after in zip(wanted, cursors, strict=True)
    )


def _key(target: Target) -> str:
    """A URL may hold a secret, so the journal has only its digest."""
    url, name = target
    return hashlib.sha256(url.encode()).hexdigest() + f" {name}" * (name != THRESHOLD)


async def _send_all(target: Target, after: int, journal: Journal, board: Board) -> None:
    (url, name), key = target, _key(target)
    backoff, host = Backoff(_LONGEST_PAUSE), urlsplit(url).hostname
    client = await asyncio.to_thread(httpx.AsyncClient, timeout=None)  # Certificates load slowly.
    try:
        while True:
            await board.wait_for_event(after, name)
            try:
                (event,) = board.events(after, 1, name)
            except PennantError as error:  # Raised, it would end the service, and its exits.
                problem: str | None = str(error)
            else:
                problem = await _post(client, url, event, name)
            board.measures.webhooks.labels("failed" if problem else "taken").inc()
            if problem:
                which = f"event {after + 1}" + f" of {name}" * (name != THRESHOLD)
                warning = f"The webhook at {host} has not taken {which} ({problem})"
                if board.warnings.get(key) != warning:
                    log.warning("%s; trying until it does", warning)
                board.warnings[key] = warning
                await backoff.wait()
            else:
                board.warnings.pop(key, None)
                journal.note_delivery(key, after := event.id)
                backoff.reset()
    finally:
        board.warnings.pop(key, None)
        await client.aclose()


async def _post(client: httpx.AsyncClient, url: str, event: Event, name: str) -> str | None:
    """What went wrong, in words that hold no part of the URL."""
    body, sent_at = event.model_dump_json().encode(), str(int(time.time()))
    headers = {
        "Content-Type": "application/json",
        "Pennant-Event-Id": str(event.id),
        "Pennant-Strategy": name,
        "Pennant-Timestamp": sent_at,
        "Pennant-Signature": signature(read_secret(WEBHOOK_SECRET), sent_at, body),
    }
    try:
        async with (
            asyncio.timeout(_ANSWER_SECONDS),
            client.stream("POST", url, content=body, headers=headers) as reply,
        ):
            return None if reply.is_success else f"HTTP {reply.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, TimeoutError) as error:
        return type(error).__name__
