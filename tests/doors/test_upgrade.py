"""Files that version 0.1.0 wrote. Each .json holds what that version read from its .yaml."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pennant.service.config.loading import ConfigSource
from pennant.strategy.reading import values_of
from pennant.strategy.rules.threshold import Threshold
from pennant.strategy.settings_model import flattened
from tests.doors.market import printed

RELEASED = Path(__file__).with_name("released")


@pytest.mark.parametrize("name", ["init", "tuned"])
def test_a_config_keeps_every_value(name):
    meant = flattened(json.loads((RELEASED / f"{name}.json").read_text()))
    config = ConfigSource(RELEASED / f"{name}.yaml").load()
    read = flattened(config.model_dump(mode="json")) | values_of(config.settings_of("threshold"))
    # Left empty, the ranges are the rule's own.
    read["tune.ranges"] = read["tune.ranges"] or Threshold.tune_ranges
    assert {key: read[key] for key in meant} == meant


def test_the_uses_of_the_held_out_period_carry_on(store, capsys):
    def rows():
        with closing(sqlite3.connect(store / "tuning.sqlite")) as db:
            return {
                row for name in ("trials", "looks") for row in db.execute(f"SELECT * FROM {name}")
            }

    shutil.copy(RELEASED / "tuning.sqlite", store)
    before = rows()
    words = [
        "tune",
        "--strategy=threshold",
        f"--config={RELEASED / 'search.yaml'}",
        "--start=2025-01-03",
        "--end=2025-01-09",
    ]
    other = printed(capsys, *words, "--set=rule.stop_loss=0.02")
    assert "2 winners have now been tested" in str(other["notes"])

    won = ConfigSource(RELEASED / "tuned.yaml").load().settings_of("threshold").rule.up_multiple
    same = printed(
        capsys, *words, f"--set=tune.ranges={{rule.up_multiple: [{won}, 90, 99]}}", "--trials=8"
    )
    assert same["winner"]["values"] == {"rule.up_multiple": won}
    assert "2 winners have now been tested" in str(same["notes"])
    assert before < rows()
