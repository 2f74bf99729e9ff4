"""Giving up on a user's code that does not come back."""

from collections.abc import Callable
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from pennant.strategy.plugins import Caller, PluginError

T = TypeVar("T")


class PatientCaller(Caller):
    """A thread cannot be killed, so a plug-in that has hung is not asked again until it returns.

    Each plug-in has a thread of its own.
    """

    def __init__(self, seconds: float = 30) -> None:
        self._seconds = seconds
        self._lines: dict[str, _Line] = {}

    def run(self, who: str, work: Callable[[], T]) -> T:
        line = self._lines.get(who)
        if line and line.waiting and not line.collect(0):
            raise PluginError(f"{who} has hung: it did not answer within {self._seconds:g}s")
        line = self._lines[who] = line or _Line()
        line.ask(work)
        if not (answer := line.collect(self._seconds)):
            raise PluginError(f"{who} has hung: it did not answer within {self._seconds:g}s")
        if isinstance(answer[0], BaseException):
            raise answer[0]
        result: T = answer[0]
        return result

    def __del__(self) -> None:
        for line in self._lines.values():
            line.close()


class _Line:
    def __init__(self) -> None:
        self._questions: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self._answers: SimpleQueue[Any] = SimpleQueue()
        self.waiting = False
        Thread(target=self._answer, daemon=True).start()

    def ask(self, work: Callable[[], Any]) -> None:
        self.waiting = True
        self._questions.put(work)

    def collect(self, seconds: float) -> list[Any]:
        """The answer, or nothing if it has not come."""
        try:
            answer = self._answers.get(timeout=seconds)
        except Empty:
            return []
        self.waiting = False
        return [answer]

    def close(self) -> None:
        self._questions.put(None)

    def _answer(self) -> None:
        while work := self._questions.get():
            try:
                self._answers.put(work())
            except BaseException as error:
                self._answers.put(error)
            del work
