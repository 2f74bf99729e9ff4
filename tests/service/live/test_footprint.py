"""Work that the service leaves undone, to save time or memory."""

import subprocess
import sys

import numpy as np

from pennant.service.live.group_runner import GroupRunner
from pennant.service.live.recorder import write_ticks
from pennant.service.store import IMPORTED
from pennant.strategy.times import DAY, HOUR
from tests.service.live.harness import Running
from tests.service.live.midnight import PERPETUALS, A, B
from tests.service.live.perpetuals import APRIL, scripted
from tests.service.live.test_perpetuals import wicked
from tests.standin import funding_every


def test_the_recording_process_loads_neither_the_settings_nor_the_engine():
    code = f"import sys, {write_ticks.__module__}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pydantic", "pennant.strategy.engine"}.isdisjoint(loaded)


def test_a_replay_of_hours_records_in_fewer_steps_what_it_would_day_by_day(store, monkeypatch):
    random, start, end = np.random.default_rng(1), APRIL + 2 * DAY, APRIL + 5 * DAY
    with store.change(IMPORTED) as change:
        for symbol in (A, B):
            change.add_candles(symbol, wicked(7, random, APRIL - DAY), HOUR)
            change.add_funding(symbol, funding_every(APRIL - DAY, end, 8 * HOUR))
    wants = {49 * 60: {A: -0.3, B: -0.2}, 100 * 60: {A: 0.3, B: -0.1}}
    own = scripted(wants, "data.bar=1h", "universe.top=null")
    settings, step = (*PERPETUALS, "strategies.threshold.enabled=false", *own), GroupRunner.step

    def replayed():
        steps = []
        monkeypatch.setattr(GroupRunner, "step", lambda *given: steps.append(1) or step(*given))
        with Running(store, settings, (start, end, None), fresh=True, lead="own") as service:
            return (service.finish(), service.snapshots.performance("portfolio")), len(steps)

    weekly, few = replayed()
    monkeypatch.setattr("pennant.service.replay.loop._STRIDE", DAY)
    daily, more = replayed()
    assert weekly == daily
    assert len(weekly[0]) >= 4
    assert few < more
