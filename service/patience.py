"""Giving up on a user's code that does not come back."""

import ctypes
from collections.abc import Callable
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from pennant.strategy.plugins import Caller, PluginError

T = TypeVar("T")


class PatientCaller(Caller):
    """Each plug-in has a thread of its own. One that has hung is not asked again until it returns.

    With `for_good` it is never asked again, which spares a backtest the same wait at every bar.
    """

    def __init__(self, seconds: float = 30, for_good: bool = False) -> None:
        self._seconds, self._for_good = seconds, for_good
        self._lines: dict[tuple[str, int], _Line] = {}
        self._progressed = False

    def run(self, who: str, work: Callable[[], T], instance: int = 0) -> T:
        line = self._lines[who, instance] = self._lines.get((who, instance)) or _Line()
        if line.waiting and (self._for_good or not line.collect(0)):
            raise self._hung(who)
        line.ask(work)
        while not (answer := line.collect(self._seconds)):
            if not self._progressed:
                if self._for_good:
                    line.interrupt()
                raise self._hung(who)
            self._progressed = False
        if isinstance(answer[0], BaseException):
            raise answer[0]
        result: T = answer[0]
        return result

    def progressed(self) -> None:
        """Long work calls this to earn another wait."""
        self._progressed = True

    def _hung(self, who: str) -> PluginError:
        return PluginError(f"{who} has hung: it did not answer within {self._seconds:g}s")

    def __del__(self) -> None:
        for line in self._lines.values():
            line.close()


class _Line:
    def __init__(self) -> None:
        self._questions: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self._answers: SimpleQueue[Any] = SimpleQueue()
        self.waiting = False
        self._thread = Thread(target=self._answer, daemon=True)
        self._thread.start()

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

    def interrupt(self) -> None:
        """An endless loop would hold the interpreter's lock, and slow every other strategy."""
        thread, error = ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)

    def close(self) -> None:
        self._questions.put(None)

    def _answer(self) -> None:
        while work := self._questions.get():
            try:
                self._answers.put(work())
            except BaseException as error:
                self._answers.put(error)
            del work
