"""A plain install."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.challengers.agent.markets import candles, day, stored

EXTRA = ["gymnasium", "matplotlib", "safetensors", "stable_baselines3", "tensorboard", "torch"]
BACKTEST = [
    "backtest",
    "--strategy=threshold",
    "--start",
    day(5),
    "--end",
    day(6),
    "--set=data.bar=1h",
]
AGENT = ["--set=plugins.agent=pennant.challengers.agent.rule:Agent", "--set=rule.entry=agent"]


def run(script):
    script = f"import sys\nfrom pennant.service.cli import main\n{script}"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_the_library_and_a_backtest_load_none_of_the_extra():
    stored(Path("pennant-data"), candles(6))
    words = [
        *BACKTEST,
        "--set=model={recipe: volatility, horizon: 1h}",
        "--set=guard.enabled=false",
    ]
    done = run(
        "from pennant import *; import pennant.service.serve\n"
        f"assert main({words}) == 0\n"
        f"print([*sys.modules.keys() & {{*{EXTRA}, 'pennant.challengers'}}])"
    )
    assert done.stdout.endswith("[]\n"), done.stderr


@pytest.mark.parametrize("words", [["train"], [*BACKTEST, *AGENT]])
def test_without_the_extra_the_error_says_how_to_get_it(words):
    stored(Path("pennant-data"), candles(6))
    done = run(f"sys.modules.update(dict.fromkeys({EXTRA})); sys.exit(main({words}))")
    assert done.returncode == 1
    assert "'.[rl]'" in done.stderr and "Traceback" not in done.stderr
