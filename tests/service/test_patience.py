"""Stopping a user's code that does not come back."""

import logging
import signal
import threading
import time
from contextlib import suppress

import pytest

from pennant.service import patience
from pennant.service.patience import PatientCaller
from pennant.strategy.plugins.plugin import PluginError
from tests.service.live.harness import wait_for


class Runaway:
    """Each method loops for ever in its own way, and counts its turns."""

    def __init__(self):
        self.calls = self.turns = 0
        self.log = logging.Logger("runaway")
        self.log.addHandler(logging.Handler())
        self.log.handlers[0].emit = lambda record: None

    def spins(self):
        self.calls += 1
        while True:
            self.turns += 1

    def sleeps(self):
        self.calls += 1
        while True:
            self.turns += 1
            time.sleep(0.001)

    def logs(self):
        self.calls += 1
        while True:
            self.turns += 1
            self.log.warning("again")

    def catches_exception(self):
        while True:
            with suppress(Exception):
                self.spins()

    def catches_everything(self):
        while True:
            try:  # noqa: SIM105
                self.spins()
            except:  # noqa: E722
                pass

    def has_stopped(self):
        before = self.turns
        time.sleep(0.3)
        return self.turns == before > 0


@pytest.mark.parametrize(
    "way", ["spins", "sleeps", "logs", "catches_exception", "catches_everything"]
)
def test_an_endless_loop_is_stopped_and_not_started_again_at_once(way):
    caller, runaway = PatientCaller(0.05), Runaway()
    with pytest.raises(PluginError, match="Mine has hung"):
        caller.run("Mine", getattr(runaway, way))
    wait_for(runaway.has_stopped, 20)
    threads, calls = threading.active_count(), runaway.calls
    for _ in range(20):
        with pytest.raises(PluginError, match="has hung"):
            caller.run("Mine", getattr(runaway, way))
    assert threading.active_count() <= threads and runaway.calls == calls
    assert runaway.log.handlers[0].lock.acquire(blocking=False)
    assert caller.run("Another", lambda: 1) == 1


def answer_of(caller):
    with suppress(PluginError):
        return caller.run("Mine", lambda: "well")


def test_a_plug_in_that_was_stopped_is_asked_again_after_its_rest(monkeypatch):
    monkeypatch.setattr(patience, "_REST_SECONDS", 0.2)
    caller = PatientCaller(0.05)
    with pytest.raises(PluginError):
        caller.run("Mine", Runaway().spins)
    assert wait_for(lambda: answer_of(caller), 20) == "well"


def test_a_call_that_is_only_late_may_finish_and_costs_no_rest():
    caller, free, done = PatientCaller(1), threading.Event(), []
    with pytest.raises(PluginError):
        caller.run("Mine", lambda: done.append(free.wait()))
    assert answer_of(caller) is None
    free.set()
    assert wait_for(lambda: answer_of(caller), 20) == "well" and done == [True]


def test_a_real_ctrl_c_ends_the_wait_and_the_loop():
    def loops():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        runaway.spins()

    runaway = Runaway()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            PatientCaller(for_good=True).run("Mine", lambda: time.sleep(0.1) or loops())
    finally:
        signal.signal(signal.SIGINT, previous)
    wait_for(runaway.has_stopped, 20)
