"""Work that the service leaves undone, to save time or memory."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np

from pennant.service.live.group_runner import GroupRunner
from pennant.service.live.recorder import write_ticks
from pennant.service.live.ticks import TICK
from pennant.service.store import IMPORTED
from pennant.strategy.times import DAY, HOUR, SECOND
from tests.service.live.harness import Running
from tests.service.live.midnight import PERPETUALS, A, B
from tests.service.live.perpetuals import APRIL, scripted
from tests.service.live.test_perpetuals import wicked
from tests.standin import funding_every


def test_the_recording_process_loads_neither_pandas_nor_the_settings_nor_the_engine(store):
    """The second write adds to a minute of the first, and has a gap."""
    ticks = np.array([(APRIL + n * SECOND, n + 1, 10.0, 1.0, 1, 1, 0) for n in range(200)], TICK)
    cut, gaps = APRIL + 90 * SECOND, {A: [(APRIL + 150 * SECOND + 1, APRIL + 151 * SECOND)]}
    writes = [
        partial(write_ticks, store, "binance", [A], ticks[:90], (APRIL, cut), {}),
        partial(write_ticks, store, "binance", [A], ticks[90:], (cut, APRIL + HOUR), gaps),
    ]
    code = (
        "import pickle, sys; [w(None) for w in pickle.load(sys.stdin.buffer)]; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(writes))
    assert store.ticks(A, APRIL, APRIL + HOUR)["id"].tolist() == ticks["id"].tolist()
    assert {"pandas", "pydantic", "pennant.strategy.engine"}.isdisjoint(loaded.decode().split())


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
