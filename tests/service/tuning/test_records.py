import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from pennant.service.tuning.records import open_records
from pennant.strategy.times import HOUR

RELEASED = Path(__file__).parents[2] / "doors" / "released" / "tuning.sqlite"


def test_every_trial_that_the_first_release_kept_can_be_read():
    path = Path(shutil.copy(RELEASED, "."))
    with closing(sqlite3.connect(path)) as db:
        ((key, count),) = db.execute("SELECT study, count(*) FROM trials GROUP BY study")
    with open_records(path, SimpleNamespace(key=key)) as records:
        trials = records.trials()
    assert len(trials) == count == 3
    assert all(one.period == HOUR and one.activity == list(one.trades) for _, one in trials)
    assert path.read_bytes() == RELEASED.read_bytes()
