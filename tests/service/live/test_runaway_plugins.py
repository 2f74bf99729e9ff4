"""A live plug-in that loops for ever, or raises what no program should."""

import signal
import threading
import time
from pathlib import Path

import pytest

from pennant.service.live import fits, loop
from pennant.strategy.times import MINUTE, SECOND, from_datetime
from tests.service.live.harness import EAGER, Command, as_options, wait_for
from tests.service.live.test_live import COIN, T, buy, exchange_with, live, walk

SOURCE = """
import asyncio, os, time
import numpy as np
import pennant

def fault(hook):
    if not os.path.exists(hook):
        return
    with open("calls", "a") as calls:
        calls.write(".")
    if name := open(hook).read():
        raise eval(name)()
    while True:
        try:
            os.utime("calls", ns=(0, time.time_ns()))
            if hook != "decide":  # One busy loop shows that they can be stopped.
                time.sleep(0.01)
        except Exception:
            pass

class Rule(pennant.Rule):
    uses_forecasts = True

    def lookback(self, settings):
        fault("lookback")
        return 1

    def indicators(self, bars, settings):
        fault("indicators")
        return {"close": bars.close}

    def decide(self, view):
        fault("decide")
        return None if view.weights else {"AAAUSDT": 0.5}

class Exit(pennant.Exit):
    def lines(self, view, weights):
        fault("lines")
        return pennant.Lines(stop_loss=-0.02)

    def revise(self, view, holding):
        fault("revise")
        return holding.lines

    def longest_hold(self, settings):
        fault("longest_hold")

class Gate(pennant.Gate):
    def check(self, view, weights, record):
        fault("check")
        return True

    def window(self, settings):
        fault("window")
        return 3600 * 10**9 * os.path.exists("keeps_a_record")

class Feature(pennant.Feature):
    lookback: int = 1

    def compute(self, bars):
        fault("compute")
        return bars.close.diff()

class Model:
    def fit(self, rows, labels):
        fault("fit")
        return self

    def predict(self, rows):
        fault("predict")
        return np.full(len(rows), 0.01)
"""
CONFIG = """
plugins: {mine: own.py:Rule, out: own.py:Exit, bar: own.py:Gate, diff: own.py:Feature,
          flat: own.py:Model}
strategies.own: {rule.entry: mine, exit.kind: out, gates: [bar], model.recipe: flat,
                 model.features: [diff], model.window: 1d, model.min_history: 1h}
"""
RAISED = ["KeyboardInterrupt", "SystemExit", "asyncio.CancelledError", "GeneratorExit"]
LOOPS = ""


@pytest.fixture(autouse=True)
def plug_ins(monkeypatch, real_clock):
    monkeypatch.setattr(loop, "_MOST_PATIENCE_SECONDS", 1)
    monkeypatch.setattr("pennant.service.patience._LONGEST_CALL_SECONDS", 1)
    Path("own.py").write_text(SOURCE)
    Path("config.yaml").write_text(CONFIG)


def break_at(hook, fault):
    Path("draft").write_text(fault)
    Path("draft").rename(hook)


def cause_of(fault):
    return fault.removeprefix("asyncio.") or "hung"


def is_still():
    before = Path("calls").stat().st_mtime_ns
    time.sleep(0.3)
    return Path("calls").stat().st_mtime_ns == before


@pytest.mark.parametrize(
    ("hook", "fault"),
    [
        *(("decide", fault) for fault in RAISED),
        *((hook, RAISED[0]) for hook in ("revise", "window", "compute")),
        *((hook, LOOPS) for hook in ("decide", "indicators", "revise", "check", "predict")),
    ],
)
def test_its_strategy_is_stale_and_still_sells_and_the_others_go_on(
    store, monkeypatch, hook, fault
):
    # The first reading of the file for edits would put the same questions.
    monkeypatch.setattr("pennant.service.live.edits._POLL_SECONDS", 3600)
    falls = T + 6 * MINUTE + 20 * SECOND
    with exchange_with(falls) as exchange, live(store, exchange, to_all=False) as service:
        service.wait(lambda signals: signals.positions, "own")
        buy(exchange, service)
        service.wait(lambda signals: signals.position.entry_time, "own")
        break_at(hook, fault)
        walk(exchange, service, T + 2 * MINUTE + 10 * SECOND)
        stale = service.wait(lambda signals: cause_of(fault) in signals.message, "own")
        assert stale.status == "stale"
        wait_for(is_still, 30)
        threads = sum(one.name.startswith("plug-in") for one in threading.enumerate())

        walk(exchange, service, falls)
        for name in ("own", "threshold"):
            service.wait(lambda signals: signals.action == "sell", name)
            assert from_datetime(service.events(name)[-1].time) == falls
        assert service.snapshots.signals("threshold").status == "ok"
        assert sum(one.name.startswith("plug-in") for one in threading.enumerate()) <= threads
        assert fault or Path("calls").read_text() == "."


@pytest.mark.parametrize("fault", [LOOPS, RAISED[0]])
@pytest.mark.parametrize("record", [False, True], ids=["first fit", "paper record"])
def test_a_model_that_fails_in_the_warm_up_is_named_and_keeps_no_process_busy(
    store, real_workers, monkeypatch, fault, record
):
    monkeypatch.setattr(fits, "_RETRY_SECONDS", 0.05)
    if fault == LOOPS and not record:
        monkeypatch.setattr(fits, "_HUNG_SECONDS", 8)
    if record:
        Path("keeps_a_record").touch()
        # The warming process reads its limit after it has loaded this file.
        shorter = "import pennant.service.backtests.streams as s; s.FIT_SECONDS = 1"
        Path("own.py").write_text(f"{SOURCE}\n{shorter}" if fault == LOOPS else SOURCE)
        monkeypatch.setattr("pennant.service.backtests.streams.FIT_SECONDS", 900.0)
        monkeypatch.setattr("pennant.service.live.decisions._RETRY_SECONDS", 0.01)
    break_at("fit", fault)
    with exchange_with() as exchange, live(store, exchange, to_all=False) as service:
        stale = service.wait(lambda signals: cause_of(fault) in signals.message, "own")
        assert stale.status == "stale"
        assert buy(exchange, service).action == "buy"
        if fault == LOOPS:
            time.sleep(3)
            assert is_still() and Path("calls").read_text() == "."


@pytest.mark.parametrize(
    ("hook", "fault"), [("lookback", RAISED[0]), ("longest_hold", LOOPS), ("window", RAISED[2])]
)
def test_an_edit_that_brings_in_such_a_plug_in_is_rejected(store, monkeypatch, hook, fault):
    monkeypatch.setattr("pennant.service.patience._LOADING_SECONDS", 1)
    Path("config.yaml").write_text("signals.valid_for: 2min")
    break_at(hook, fault)
    with exchange_with() as exchange, live(store, exchange, to_all=False) as service:
        service.wait(lambda signals: signals.status == "ok")
        Path("config.yaml").write_text(CONFIG)
        warning = wait_for(lambda: service.snapshots.warnings.get("config"), 30)
        assert "rejected" in warning and cause_of(fault) in warning
        wait_for(is_still, 30)
        assert buy(exchange, service).action == "buy"


def test_a_real_ctrl_c_stops_a_service_whose_plug_in_is_looping(real_workers):
    Path("config.yaml").write_text("plugins.mine: own.py:Rule\nstrategies.own: {rule.entry: mine}")
    break_at("decide", LOOPS)
    with exchange_with() as exchange:
        options = as_options([*EAGER, *exchange.assignments(), f"symbols={COIN}"])
        with Command(Path("log"), "serve", *options) as service:
            wait_for(Path("calls").exists)
            service.process.send_signal(signal.SIGINT)
            assert service.process.wait(60) == 0 and "Stopped" in service.log
