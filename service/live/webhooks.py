"""Each event, posted to each webhook in order, until it is taken."""

import asyncio
import hashlib
import hmac
import logging
import os
import time
from collections.abc import Coroutine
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
from pennant.strategy.times import SECOND

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 10
_LONGEST_PAUSE = 30 * SECOND


def targets(settings: SignalSettings, market: MarketKind) -> tuple[str, ...]:
    urls = settings.webhooks if market in settings.webhook_markets else ()
    if urls and not read_secret(WEBHOOK_SECRET):
        raise PennantError(
            f"signals.webhooks needs a secret to sign with; put one in the variable "
            f"{WEBHOOK_SECRET} before starting, and give the same to the receiver"
        )
    return urls


def signature(secret: str, sent_at: str, body: bytes) -> str:
    signed = sent_at.encode() + b"." + body
    return "sha256=" + hmac.new(os.fsencode(secret), signed, hashlib.sha256).hexdigest()


def send_events(
    urls: tuple[str, ...], journal: Journal, board: Board
) -> Coroutine[Any, Any, object]:
    """Enrol the URLs at once, so that no event can slip by before the sending begins."""
    keys = [hashlib.sha256(url.encode()).hexdigest() for url in urls]  # A URL may hold a secret.
    cursors = journal.delivered(keys, board.signals().last_event_id)
    return run_all(
        _send_all(url, key, after, journal, board)
        for url, key, after in zip(urls, keys, cursors, strict=True)
    )


async def _send_all(url: str, key: str, after: int, journal: Journal, board: Board) -> None:
    backoff, host = Backoff(_LONGEST_PAUSE), urlsplit(url).hostname
    client = await asyncio.to_thread(httpx.AsyncClient, timeout=None)  # Certificates load slowly.
    try:
        while True:
            await board.wait_for_event(after)
            try:
                (event,) = board.events(after, 1)
            except PennantError as error:  # Raised, it would end the service, and its exits.
                problem: str | None = str(error)
            else:
                problem = await _post(client, url, event)
            board.measures.webhooks.labels("failed" if problem else "taken").inc()
            if problem:
                warning = f"The webhook at {host} has not taken event {after + 1} ({problem})"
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


async def _post(client: httpx.AsyncClient, url: str, event: Event) -> str | None:
    """What went wrong, in words that hold no part of the URL."""
    body, sent_at = event.model_dump_json().encode(), str(int(time.time()))
    headers = {
        "Content-Type": "application/json",
        "Pennant-Event-Id": str(event.id),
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
