"""One target's alerts, sent in order in messages of its length, and given up once they are old."""

import asyncio
import logging
import time
from collections import deque

from pennant.service.alerts.targets import Target
from pennant.service.feeds.outages import Backoff
from pennant.strategy.times import MINUTE
from pennant.strategy.wording import counted

log = logging.getLogger(__name__)

GAP_SECONDS = 3.0
"""Between messages. Telegram allows a group twenty a minute."""
KEEP_SECONDS = 3600.0
_MOST_WAITING = 30
_ANSWER_SECONDS = 60
_LONGEST_PAUSE = 2 * MINUTE


class Outbox:
    def __init__(self, target: Target, title: str, warnings: dict[str, str]) -> None:
        self._target, self._title, self._warnings = target, title, warnings
        self._waiting: deque[tuple[float, str]] = deque()
        self._news = asyncio.Event()
        self._lost, self._sending = 0, False

    @property
    def is_empty(self) -> bool:
        return not (self._waiting or self._sending)

    def add(self, alert: str) -> None:
        self._waiting.append((time.monotonic(), alert))
        self._forget()
        self._news.set()

    async def run(self) -> None:
        backoff, name = Backoff(_LONGEST_PAUSE), self._target.name
        try:
            while True:
                await self._news.wait()
                self._forget()
                if not self._waiting:
                    self._news.clear()
                    continue
                lost = self._lost
                apology = f"({counted(lost, 'earlier alert')} could not be sent.)\n\n" * bool(lost)
                batch = self._take(self._title + apology)
                text = apology + "\n\n".join(text for _, text in batch)
                self._sending = True
                failure = await self._target.send(self._title, text, _ANSWER_SECONDS)
                self._sending = False
                if not failure:
                    self._lost -= lost
                    self._warnings.pop(name, None)
                    backoff.reset()
                else:
                    self._warn(failure.cause)
                    if failure.is_final:
                        self._lost += len(batch)
                    else:
                        self._waiting.extendleft(reversed(batch))
                await backoff.wait(at_least=GAP_SECONDS)
        finally:
            self._warnings.pop(name, None)

    def _take(self, heading: str) -> list[tuple[float, str]]:
        """As many of the oldest alerts as fit in one message, or else the start of the oldest.

        Apprise could send the parts of a long one, but would repeat them all if one of them failed.
        """
        added, text = self._waiting.popleft()
        first = self._target.first_message(heading, text)
        batch = [(added, first)]
        if rest := text.removeprefix(first).strip():
            self._waiting.appendleft((added, rest))
        while self._waiting and not rest:
            text += f"\n\n{self._waiting[0][1]}"
            if self._target.first_message(heading, text) != text:
                break
            batch.append(self._waiting.popleft())
        return batch

    def _forget(self) -> None:
        waiting, oldest = self._waiting, time.monotonic() - KEEP_SECONDS
        while waiting and (len(waiting) > _MOST_WAITING or waiting[0][0] < oldest):
            waiting.popleft()
            self._lost += 1

    def _warn(self, cause: str) -> None:
        name = self._target.name
        warning = f"A message to {name} was not sent: {cause}. `pennant check` tries it"
        if self._warnings.get(name) != warning:
            log.warning("%s", warning)
        self._warnings[name] = warning
