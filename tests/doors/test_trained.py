"""Rules that bring a model of their own, and what they may feed it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pennant
from pennant.service.cli import main
from pennant.service.config.loading import ConfigSource
from pennant.service.live.lineup import basis
from pennant.strategy.parts import Strategy
from pennant.strategy.times import HOUR, parse_time
from tests.doors.market import SPAN, candles, configure

HOURLY = {"data.bar": "1h", "guard.enabled": False}
TRAINED = """
class Trained(pennant.Rule):
    share: float = 0.5
    tune_ranges = {"rule.options.share": [0.1, 0.5]}
    def training(self):
        with open("model.txt") as file:
            return pennant.Training("2025-01-06", file.read())
    def decide(self, view):
        return {view.symbols[0]: self.share}
"""


@pytest.fixture
def trained(store):
    configure(TRAINED, plugins={"trained": "own.py:Trained"}, **{"rule.entry": "trained"}, **HOURLY)
    Path("model.txt").write_text("first")


def test_a_run_that_starts_inside_the_training_data_is_marked_or_refused(trained, capsys):
    data = pennant.open_store()
    assert "In-sample" in pennant.backtest(data, "2025-01-05T23:00", SPAN[1]).verdict
    assert "In-sample" not in pennant.backtest(data, *SPAN).verdict
    assert main(["tune", "--start", "2025-01-02", "--end", "2025-01-09"]) == 1
    assert "trained on data up to 2025-01-06" in capsys.readouterr().err


def test_a_retrained_model_does_not_resume_the_old_ones_books(trained):
    before = basis(Strategy.of(ConfigSource().load().strategy), [])
    Path("model.txt").write_text("second")
    assert basis(Strategy.of(ConfigSource().load().strategy), []) != before


def test_a_rule_reads_a_side_series_from_the_close_by_which_it_was_published():
    class Moody(pennant.Rule):
        def indicators(self, bars, settings):
            return {"mood": bars.side_series("mood")}

        def decide(self, view):
            return (view.series("mood") > 0) / 2

    known = parse_time(SPAN[0]) + np.array([0, 5 * HOUR + 1])
    mood = pennant.SideSeries("mood", None, known, np.array([-1.0, 1.0]))
    run = pennant.backtest(
        pennant.from_frames(candles(), [mood]), *SPAN, rule=Moody, settings=HOURLY
    )
    assert set(run.trades["signal_time"]) == {pd.Timestamp("2025-01-06T06:00Z")}


@pytest.mark.parametrize("lag", [1, -1])
def test_an_indicator_may_be_a_table_at_each_bar_and_is_tested_like_any(lag):
    class Stacked(pennant.Rule):
        def indicators(self, bars, settings):
            return {"pairs": np.stack([bars.close, bars.close.shift(lag)], axis=-1)}

        def decide(self, view):
            assert (view["pairs"][:, 0] == view.prices).all()

    leaks = pennant.lookahead(candles(), *SPAN, cuts=2, rule=Stacked, settings=HOURLY)
    assert list(leaks["column"]) == ["pairs"] * (lag < 0)
