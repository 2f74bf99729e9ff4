import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd
import pytest

from pennant.service.cli import main
from pennant.service.config.loading import ConfigSource
from pennant.service.config.schema import Config
from pennant.service.config.template import render_config
from pennant.service.drafts import draft
from pennant.service.store import Store
from pennant.strategy.data.simulation import simulate
from pennant.strategy.times import parse_range
from tests.warm_start import run_script

CHECKOUT = Path(__file__).resolve().parents[2]
QUICK = ["--set", "model.recipe=volatility", "--set", "compute.workers=1"]
QUICK += ["--set", "default_strategy=threshold"]
BUSY = ["--set", "rule.up_multiple=0.1", "--set", "rule.drop_multiple=5"]
RANGE = ["--start", "2030-01-02", "--end", "2030-01-03"]
HOURS = ["--start", "2030-01-02", "--end", "2030-01-02T06:00", "--set", "guard.enabled=false"]
"""For a test that reads no result. The guard would first trade a day on paper."""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("store")
    Store(root).add_ticks(simulate(*parse_range("2030-01-01", "2030-01-03"), coins=2), "simulated")
    return ["--data", str(root), *QUICK]


def test_the_shipped_config_is_what_init_writes():
    defaults = Config()
    assert (CHECKOUT / "config.yaml").read_text() == render_config(defaults), "run `make config`"
    read = ConfigSource(CHECKOUT / "config.yaml").load()
    assert render_config(read) == render_config(defaults)
    for name in defaults.strategies:
        assert read.settings_of(name) == defaults.settings_of(name)


def test_init_takes_in_the_options_and_never_overwrites(capsys):
    assert main(["init", "--preset", "paper", "--symbols", "eth/usdt"]) == 0
    config = ConfigSource().load()
    assert (config.settings_of("threshold").model.depth, config.symbols) == (10, ("ETHUSDT",))
    assert main(["init"]) == 1
    assert "already exists" in capsys.readouterr().err
    assert ConfigSource().load() == config


def test_a_backtest_prints_json_and_saves_its_forecasts(data, capsys):
    words = ["backtest", *RANGE, *data, *BUSY, "--set", "guard.enabled=false"]
    assert main([*words, "--json", "--forecasts", "f.parquet"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["market"] == "simulated"
    assert result["summary"]["trades"] == len(result["trades"]) > 20

    forecasts = pd.read_parquet("f.parquet")
    assert list(forecasts) == ["time", "symbol", "max_up", "max_drop"]
    assert len(forecasts) == 2 * 1440
    assert forecasts["time"].min() == pd.Timestamp("2030-01-02", tz="UTC")

    assert main([*words, "--forecasts", "f.csv"]) == 0
    assert f"{result['summary']['net_return']:+.2%}" in capsys.readouterr().out
    assert pd.read_csv("f.csv")["symbol"].tolist() == forecasts["symbol"].tolist()


def test_files_are_saved_though_the_reader_of_the_output_has_gone(data):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w", buffering=1) as pipe, redirect_stdout(pipe):
        main(["backtest", *RANGE, *data, "--json", "--report", "r.html", "--forecasts", "f.csv"])
    assert sorted(path.name for path in Path().iterdir()) == ["f.csv", "r.html"]


KILLED_AT = """
import os, pathlib, signal, sys
from pennant.service.cli import main

move = pathlib.Path.replace
def die_or_move(draft, path):
    if path.suffix == sys.argv[1]:
        os.kill(os.getpid(), signal.SIGKILL)
    return move(draft, path)

pathlib.Path.replace = die_or_move
main(sys.argv[2:])
"""


@pytest.mark.parametrize("saving", [".forecasts", ".csv", ".html"])
def test_what_a_killed_backtest_leaves_goes_with_the_next_one(data, saving):
    shutil.copytree(data[1], "store", ignore=shutil.ignore_patterns("cache"))
    Path("r.html").write_text("mine")
    words = ["backtest", *HOURS, *data, "--data", "store", "--json"]
    outputs = ["--forecasts", "f.csv", "--report", "r.html"]
    assert run_script(KILLED_AT, saving, *words, *outputs)[0] == -signal.SIGKILL
    assert Path("r.html").read_text() == "mine"
    assert len(list(Path().glob("*.partial"))) == (saving != ".forecasts")
    assert list(Path().rglob("*.partial"))

    with draft(Path()) as in_use:
        assert main([*words, "--forecasts", "other.csv"]) == 0
        assert list(Path().rglob("*.partial")) == [in_use]


def test_native_windows_gets_one_line():
    script = (
        "import sys; from pennant.service.cli import main\n"
        "sys.platform, sys.modules['fcntl'] = 'win32', None; sys.exit(main(['demo']))"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    (line,) = run.stderr.splitlines()
    assert run.returncode == 1
    assert "WSL" in line and "Docker" in line


def test_a_mac_without_libomp_is_told_how_to_get_it(data, monkeypatch, capsys):
    assert main(["backtest", *HOURS, *data]) == 0
    Path("xgboost.py").write_text("raise ValueError('Library not loaded: @rpath/libomp.dylib')")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "xgboost", raising=False)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert main(["backtest", *HOURS, *data]) == 0
    assert main(["backtest", *HOURS, *data, "--set", "model.recipe=pooled"]) == 1
    assert "brew install libomp" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            ["--set", "rule.up_multiple=40"],
            "The forecast rise had to be above 80%, and its nearest miss was",
        ),
        ([*BUSY, "--set", "guard.min_trades=900"], "number of paper trades had to be at least 900"),
    ],
)
def test_a_backtest_with_no_trades_says_what_blocked_it(data, capsys, words, expected):
    assert main(["backtest", *RANGE, *data, *words]) == 0
    assert expected in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--set", "rule.stop_proft=0.1"], "did you mean rule.stop_profit?"),
        (["--set", "fee=0.1"], "did you mean costs.fee?"),
        (["--set", "costs.fee=-1"], "costs.fee must be greater than or equal to 0"),
        (["--set", "costs.fee=0.1%"], "write a fraction"),
        (["--set", "rule.apex=60"], "like 2s, 30min, 1h or 7d"),
        (["--set", "costs.fee"], "--set needs key=value"),
        (["--set", "portfolio.max_weight=0.3"], "cannot add up to 1"),
        (["--set", "data.bar=1h"], "model.horizon (30min) must be a whole number of bars"),
        (["--start", "2030-01-04"], "reversed"),
        (["--start", "yesterday"], "is not a time"),
        (["--symbols", "SIM.Z"], "It holds SIM.A, SIM.B"),
        (["--start", "2031-01-01", "--end", "2031-01-02"], "the store covers 2030-01-01"),
        (["--start", "2030-01-01", "--end", "2030-01-01T06:00"], "too little warm-up"),
        (["--data", "nowhere"], "is empty"),
        (["--data", "f.parquet"], "f.parquet is a file"),
        (["--config", "absent.yaml"], "cannot read absent.yaml"),
        (["--report", "absent/report.html"], "a folder that exists"),
        (["--report", "config.yaml"], "end its name with .html"),
    ],
)
def test_bad_input_names_its_cause_and_spoils_no_file(data, capsys, words, expected):
    Path("f.parquet").write_text("mine")
    assert main(["backtest", *RANGE, *data, "--forecasts", "f.parquet", *words]) == 1
    assert expected in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("f.parquet", "mine")]


def test_the_installed_command_writes_the_config_with_its_comments():
    subprocess.run([sys.executable, "-m", "pennant", "init"], check=True, capture_output=True)
    assert Path("config.yaml").read_text() == render_config(Config())
