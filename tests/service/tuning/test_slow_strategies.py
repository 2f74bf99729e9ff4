"""`pennant tune` on trend, dip and their portfolio, in a simulated market with rebounds."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pennant.service.backtests.run import Workbench
from pennant.service.cli import main
from pennant.service.cli import tune as command
from pennant.service.config.loading import ConfigSource
from pennant.service.store import Store
from pennant.service.store.claims import standing_claims
from pennant.service.tuning.space import Space
from pennant.service.tuning.study import plan_study
from pennant.service.tuning.trial import outcome_of
from pennant.strategy.times import DAY, HOUR, parse_range
from pennant.strategy.tuning.score import Outcome

SPAN = "2024-05-01", "2024-08-01"
CONFIG = """
compute: {workers: 1}
strategies:
  trend: {universe: {top: 2}, rule: {options: {model: false}}}
  dip: {universe: {top: 2}, rule: {options: {model: false}}}
tune: {trials: 3, intervals: 2, held_out: 0.35}
"""


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """Each coin has a wick of 12 to 14% on most days. SIM.A is the most traded, until it dies."""
    random, frames = np.random.default_rng(1), {}
    times = pd.date_range("2024-01-01", SPAN[1], freq="1h", tz="UTC", inclusive="left")
    for name, volume in {"A": 1e9, "B": 1e8, "C": 1e7, "D": 1e6}.items():
        close = np.exp(np.cumsum(random.normal(0.0002, 0.004, len(times))))
        opens = np.append(1, close[:-1])
        wicks = (random.random(len(times)) < 1 / 24) * random.uniform(0.12, 0.14, len(times))
        low, high = np.minimum(opens, close) * np.exp(-wicks), np.maximum(opens, close)
        traded = np.where(wicks, 100 * volume, volume)  # Or a wick is taken for a bad print.
        columns = {"open": opens, "high": high, "low": low, "close": close, "volume": traded}
        frame = pd.DataFrame({"time": times, **columns})
        frames[f"SIM.{name}"] = frame[times < "2024-05-20"] if name == "A" else frame
    root = tmp_path_factory.mktemp("slow") / "data"
    Store(root).add_candles(frames, HOUR, "simulated")
    return root


@pytest.fixture(autouse=True)
def folder(filled, in_an_empty_folder):
    shutil.copytree(filled, "pennant-data")
    Path("config.yaml").write_text(CONFIG)


def tune(capsys, name, *words, as_json=True):
    span = f"--start={SPAN[0]}", f"--end={SPAN[1]}"
    assert main(["tune", f"--strategy={name}", *span, *words, *["--json"] * as_json]) == 0
    output = capsys.readouterr().out
    return json.loads(output) if as_json else output


@pytest.mark.parametrize(
    ("name", "ranges"),
    [("trend", []), ("portfolio", ["--set=tune.ranges={sizing.exposure: [0.2, 0.5]}"])],
)
def test_the_written_config_gives_the_result_and_leaves_the_universe_open(capsys, name, ranges):
    found = tune(capsys, name, "--output=won.yaml", "--trials=1", *ranges)
    assert (found["judged_by"], found["strategy"]) == ("1d", name)
    assert found["risks"]
    assert any(note.startswith("Held out: ") for note in found["notes"])
    assert ConfigSource(Path("won.yaml")).load().symbols == ()
    start, end = found["held_out"]
    words = ["--config=won.yaml", f"--strategy={name}", f"--start={start}", f"--end={end}"]
    assert main(["backtest", *words, "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)["summary"]
    assert summary == found["winner"]["held_out"] != found["current"]["held_out"]


@pytest.mark.parametrize("name", ["trend", "portfolio"])
def test_a_trial_scores_the_daily_equity_of_a_backtest_with_its_own_universe(name):
    config, store = ConfigSource().load(), Store(Path("pennant-data"))
    study = plan_study(store, config, Space.of(config, name), *parse_range(*SPAN))
    usual = outcome_of(study, config.compute, study.scored({}))
    wider = study.scored({"universe.top": 3})
    run = wider.run(Workbench.of(store, config.compute), (), *study.split.searched)[name]
    got = outcome_of(study, config.compute, wider)
    assert usual != got == Outcome.of(run.track, study.split.intervals, DAY)
    assert got.sharpe.periods == sum(end - start for start, end in study.split.intervals) // DAY


def test_an_edge_is_written_unasked_and_over_no_other_file(capsys):
    Path("tuned.yaml").write_text("mine")
    found = tune(capsys, "dip", "--set=tune.ranges={rule.options.min_depth: [0.06, 0.11]}")
    assert (found["edge"], found["config"]) == (True, "tuned-2.yaml")
    assert Path("tuned.yaml").read_text() == "mine"


def test_the_trials_and_a_lone_peak_are_shown(capsys):
    ranges = "{rule.options.min_depth: [0.001, 0.1, 0.2], rule.options.max_depth: [0.3, 0.4, 0.5]}"
    words = f"--set=tune.ranges={ranges}", "--set=rule.options.sigma_multiple=0.1", "--trials=9"
    found = tune(capsys, "dip", *words)
    table, (depth, limit) = found["table"], found["sensitivity"]
    assert len(table) == found["trials"] > found["eligible"]
    assert table == sorted(table, key=lambda trial: (not trial["eligible"], -trial["score"]))
    assert table[0]["values"] == found["winner"]["values"]
    assert (depth["footing"], limit["footing"]) == ("lone peak", "no change")
    assert [one["value"] for one in depth["neighbours"]] == [0.001, 0.2]
    shallow, right, deep = depth["parts"]
    assert shallow["median_score"] < 0 < right["median_score"] == table[0]["score"]
    assert (deep["eligible"], deep["median_score"]) == (0, None)

    shown = tune(capsys, "dip", *words, as_json=False)
    rows = re.findall(r"^ *(-?\d+\.\d\d) +[-+]\S+% +[\d,]+\*? +(\S+) +\S+ *$", shown, re.MULTILINE)
    assert rows == [
        (f"{one['score']:.2f}", f"{one['values']['rule.options.min_depth'] * 100:g}%")
        for one in table
    ]
    assert shown.index("crash insurance") < shown.index("Net return")
    assert "10% is a lone peak" in " ".join(shown.split())


def test_a_rule_that_trades_too_rarely_is_told_the_way_to_a_verdict(capsys):
    found = tune(capsys, "trend", "--set=tune.min_trades=500", "--output=won.yaml")
    assert (found["winner"], found["config"]) == (None, None)
    advice = re.search(r"--set (tune.min_trades=\d+)", found["verdict"])[1]
    assert tune(capsys, "trend", f"--set={advice}")["winner"]


def test_the_store_is_claimed_for_the_fetch_and_the_search(capsys, monkeypatch):
    holders = []

    def watched(work):
        def run(*arguments):
            with standing_claims(Path("pennant-data")) as claims:
                holders.extend(claim.holder for claim in claims)
            return work(*arguments)

        return run

    for name in ("fetch_missing", "run_tuning"):
        monkeypatch.setattr(command, name, watched(getattr(command, name)))
    tune(capsys, "trend", "--trials=1")
    assert holders == ["a tuning run"] * 2
