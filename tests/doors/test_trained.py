"""Rules that bring a model of their own, and what they may feed it."""

import asyncio
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pennant
from pennant.service.cli import main
from pennant.service.config.loading import ConfigSource
from pennant.service.live.recent import Recent
from pennant.service.live.runner import Runner
from pennant.service.replay.source import Replay
from pennant.service.state.strategy_group import settings_digest
from pennant.service.store import Store
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plugin import Caller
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


def test_a_run_that_starts_inside_the_training_data_is_marked_or_refused(trained, capsys, caplog):
    data = pennant.open_store()
    assert "In-sample" in pennant.backtest(data, "2025-01-05T23:00", SPAN[1]).verdict
    assert "In-sample" not in pennant.backtest(data, *SPAN).verdict
    assert main(["tune", "--start", "2025-01-02", "--end", "2025-01-09"]) == 1
    assert "trained on data up to 2025-01-06" in capsys.readouterr().err
    times = parse_time("2025-01-05"), parse_time(SPAN[1])
    Replay(Store(Path("pennant-data")), ConfigSource().load(), *times, None)
    assert "This replay is in-sample" in caplog.text


def test_a_search_may_not_choose_a_model_that_was_trained_on_its_data(store, capsys):
    source = TRAINED.replace('"2025-01-06"', '"2025-01-06" if self.share < 0.5 else "2024-01-01"')
    configure(source, plugins={"trained": "own.py:Trained"}, **{"rule.entry": "trained"}, **HOURLY)
    Path("model.txt").write_text("first")
    assert main(["tune", "--trials=2", "--start", "2025-01-02", "--end", "2025-01-09"]) == 1
    assert "trained on data up to 2025-01-06" in capsys.readouterr().err


def test_a_retrained_model_does_not_resume_the_old_ones_books(trained):
    before = settings_digest(Strategy.of(ConfigSource().load().settings_of("threshold")), [])
    Path("model.txt").write_text("second")
    assert (
        settings_digest(Strategy.of(ConfigSource().load().settings_of("threshold")), []) != before
    )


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


@pytest.mark.parametrize("reader", ["indicators", "decide", None])
def test_a_side_series_that_was_stamped_too_early_spoils_the_verdict_of_a_rule_that_reads_it(
    reader,
):
    class Tipped(pennant.Rule):
        def indicators(self, bars, settings):
            return {"tip": bars.side_series("tip") if reader == "indicators" else bars.close}

        def decide(self, view):
            tip = view.bars(1).side_series("tip").iloc[0] if reader == "decide" else view["tip"]
            return dict(zip(view.symbols, (tip > 1) / len(view.symbols), strict=True))

    symbol, frame = next(iter((frames := candles()).items()))
    moves = (frame["close"] / frame["open"]).to_numpy()
    tip = pennant.SideSeries("tip", symbol, nanoseconds(frame["time"]), moves)
    data, settings = pennant.from_frames(frames, [tip]), HOURLY | {"data.bar": "5min"}
    run = pennant.backtest(data, SPAN[0], "2025-01-06T08:00", rule=Tipped, settings=settings)
    assert ("tip knows the future" in run.verdict) == bool(reader)


def test_live_a_rule_with_no_model_is_given_side_series_as_they_are_imported(trained, store):
    strategy, now, coins = (
        Strategy.of(ConfigSource().load().settings_of("threshold")),
        parse_time(SPAN[0]),
        ("SIM.A",),
    )
    runner = Runner(strategy, coins, Recent.empty(strategy, coins, now), None, Caller())
    with Store(store).change("import") as change:
        rows = pd.DataFrame({"time": [pd.Timestamp(now, tz="UTC")], "value": [1.0]})
        change.add_side_rows("mood", None, rows, 0)
    recent, _ = asyncio.run(runner.forecast(runner.recent, now, Store(store), None, ()))
    assert [series.name for series in recent.market.side_series] == ["mood"]


@pytest.mark.parametrize("lag", [1, -1])
def test_an_indicator_may_be_a_table_at_each_bar_and_is_tested_like_any(lag):
    class Stacked(pennant.Rule):
        def indicators(self, bars, settings):
            return {"pairs": np.stack([bars.close, bars.close.shift(lag)], axis=-1)}

        def decide(self, view):
            assert (view["pairs"][:, 0] == view.prices).all()

    leaks = pennant.lookahead(candles(), *SPAN, cuts=2, rule=Stacked, settings=HOURLY)
    assert list(leaks["column"]) == ["pairs"] * (lag < 0)
