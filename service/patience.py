"""Giving up on a user's code that does not come back, and stopping it."""

import ctypes
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Event, Thread, current_thread
from typing import Any, TypeVar

from pennant.strategy.plugins.plugin import Caller, Hung, failure_of

T = TypeVar("T")

_LOADING_SECONDS = 60
_LONGEST_CALL_SECONDS = 30
_REST_SECONDS = 600
"""A plug-in that had to be stopped is not asked for this long, as each try costs a core."""
_INTERRUPTS, _INTERRUPT_SECONDS = 10, 0.2


def load_patiently(who: str, work: Callable[[], T]) -> T:
    """Do work that loads users' code, and give up if it hangs."""
    return PatientCaller(_LOADING_SECONDS, for_good=True).run(who, work)


class PatientCaller(Caller):
    """Runs each plug-in on a thread of its own, and waits `seconds` for its answer.

    A late call may run on for four times as long, up to 30 seconds, since a first one often loads
    something. Then it is stopped, and the plug-in rests. With `for_good` it is stopped at once and
    never asked again, which spares a backtest the same wait at every bar.
    """

    def __init__(self, seconds: float = _LONGEST_CALL_SECONDS, for_good: bool = False) -> None:
        self._seconds, self._for_good = seconds, for_good
        self._lines: dict[tuple[str, int], _Line] = {}
        self._progressed = False

    def run(self, who: str, work: Callable[[], T], instance: int = 0) -> T:
        line = self._lines.get((who, instance))
        if line and line.waiting and (self._for_good or not line.is_over):
            raise self._hung(who)
        if not line or line.waiting:
            line = self._lines[who, instance] = _Line()
        line.ask(work)
        try:
            while not (answer := line.collect(self._seconds)):
                if not self._progressed:
                    raise self._hung(who)
                self._progressed = False
        except BaseException:  # After Ctrl-C too, since a notebook lives on.
            grace = min(4 * self._seconds, _LONGEST_CALL_SECONDS) - self._seconds
            line.give_up(0 if self._for_good else grace)
            raise
        if isinstance(answer[0], Exception):
            raise answer[0]
        if isinstance(answer[0], BaseException):  # A real Ctrl-C reaches only the main thread.
            raise failure_of(who, answer[0]) from answer[0]
        result: T = answer[0]
        return result

    def progressed(self) -> None:
        """Long work calls this to earn another wait."""
        self._progressed = True

    def _hung(self, who: str) -> Hung:
        return Hung(f"{who} has hung: it did not answer within {self._seconds:g}s")

    def __del__(self) -> None:
        for line in self._lines.values():
            line.close()


class _Interrupt(KeyboardInterrupt):
    """Raised inside a plug-in's thread. `except Exception` does not catch it."""


class _LastInterrupt(_Interrupt):
    """Puts to sleep for ever a plug-in that catches it and goes on, as with a bare `except`.

    It is discarded at the end of that handler, when the calls beneath have released their locks.
    """

    def __del__(self) -> None:
        if isinstance(line := current_thread(), _Line) and line.working and line.stopped_at:
            Event().wait()


class _Line(Thread):
    def __init__(self) -> None:
        super().__init__(name="plug-in", daemon=True)
        self._questions: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self._answers: SimpleQueue[Any] = SimpleQueue()
        self.waiting = self.working = False
        self.stopped_at: float | None = None
        self.start()

    @property
    def is_over(self) -> bool:
        """Whether a call that was given up has ended, and any rest after it too."""
        resting = self.stopped_at and time.monotonic() < self.stopped_at + _REST_SECONDS
        return not (self.is_alive() or resting)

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

    def give_up(self, grace: float) -> None:
        """End the thread after its call, and interrupt that if it takes `grace` seconds more."""
        self.close()
        Thread(target=self._end_call, args=(grace,), name="plug-in stopper", daemon=True).start()

    def close(self) -> None:
        self._questions.put(None)

    def run(self) -> None:
        with suppress(_Interrupt):  # One may come just after the call has ended.
            while work := self._questions.get():
                try:
                    self.working = True
                    answer = work()
                except BaseException as error:
                    answer = error
                self.working = False
                self._answers.put(answer)
                del work, answer

    def _end_call(self, grace: float) -> None:
        """An endless loop would keep a core and the GIL, and slow every other strategy.

        A call that sleeps, or is inside compiled code, gets the last interrupt when it comes out.
        """
        self.join(grace)
        for error in (_Interrupt, *[_LastInterrupt] * _INTERRUPTS):
            if not self.is_alive():
                return
            self.stopped_at = time.monotonic()
            if not self._is_taking_a_lock():
                thread = ctypes.c_ulong(self.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(error))
            self.join(_INTERRUPT_SECONDS)

    def _is_taking_a_lock(self) -> bool:
        """An interrupt there would leave the log locked, and so stop the whole service."""
        frame = sys._current_frames().get(self.ident or 0)
        if not frame or frame.f_globals.get("__name__") != "logging":
            return False
        return any(word in frame.f_code.co_name for word in ("acquire", "release"))
