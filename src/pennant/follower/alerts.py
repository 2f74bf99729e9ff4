"""What the follower tells a person: in its log at once, and through `alerts.urls` if it matters."""

import asyncio
import logging
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pennant.service.alerts.messages import alert
from pennant.service.alerts.outbox import Outbox
from pennant.service.alerts.targets import Target
from pennant.service.concurrency import supervise

log = logging.getLogger(__name__)

_LASTING_SECONDS = 60
"""A note that is not urgent is sent once it has stood this long, and is over once gone as long."""
_DAY_SECONDS = 86_400
_FLUSH_SECONDS = 15
_FIGURES = re.compile(r"\b\d[\d.,:]*\b")


@dataclass
class _Standing:
    text: str
    first_seen: float
    last_seen: float
    is_warning: bool = False


class Alerts:
    def __init__(self, targets: Sequence[Target], title: str) -> None:
        self._outboxes = [Outbox(target, title, {}) for target in targets]
        self._standing: dict[str, _Standing] = {}
        self._sent_at: dict[str, float] = {}

    async def __aenter__(self) -> "Alerts":
        senders = (supervise("sends alerts", outbox.run, {}) for outbox in self._outboxes)
        self._senders = [asyncio.create_task(sender) for sender in senders]
        return self

    async def __aexit__(self, *error: object) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                while not all(outbox.is_empty for outbox in self._outboxes):
                    await asyncio.sleep(0.05)
        for sender in self._senders:
            sender.cancel()

    def send(self, *lines: str) -> None:
        for outbox in self._outboxes if lines else ():
            outbox.add(alert(lines))

    def tell(self, text: str) -> None:
        """Log it, and send it."""
        log.warning("%s", text)
        self.send(text)

    def review(self, notes: Sequence[str], warnings: Sequence[str] = ()) -> None:
        """Log a round's new notes, and send those that are urgent or have lasted, once a day.

        A note that differs only in its figures is the same note. When a warning ends, that is sent.
        """
        now, lines = time.monotonic(), []
        self._sent_at = {key: at for key, at in self._sent_at.items() if now - at < _DAY_SECONDS}
        for text in notes:
            if (key := _FIGURES.sub("", text)) not in self._standing:
                log.warning("%s", text)
            one = self._standing.setdefault(key, _Standing(text, now, now))
            one.text, one.last_seen = text, now
            one.is_warning |= text in warnings
            is_due = one.is_warning or now - one.first_seen >= _LASTING_SECONDS
            if is_due and key not in self._sent_at:
                self._sent_at[key] = now
                lines.append(text)
        for key, one in list(self._standing.items()):
            if now - one.last_seen >= _LASTING_SECONDS:
                del self._standing[key]
                if one.is_warning and one.last_seen > one.first_seen:  # Or it was only news.
                    self._sent_at.pop(key, None)
                    lines.append(f"This is over: {one.text.partition('. ')[0]}")
        self.send(*lines)
