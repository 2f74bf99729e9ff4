import json
import subprocess
import sys

from pennant.service.store import Store
from pennant.strategy.data.simulation import simulate
from pennant.strategy.times import parse_range

SCRIPT = (
    "import atexit, sys; from pennant.service.cli import main;"
    "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main(sys.argv[1:])"
)
SETTINGS = [
    "model.recipe=volatility",
    "compute.workers=1",
    "rule.up_multiple=0.1",
    "rule.drop_multiple=5",
    "guard.enabled=false",
]


def test_a_second_backtest_makes_the_same_trades_without_importing_cvxpy(tmp_path):
    ticks = simulate(*parse_range("2030-01-01", "2030-01-03"), coins=2)
    Store(tmp_path).add_ticks(ticks, "simulated")
    words = ["backtest", "--strategy=threshold", "--start=2030-01-02", "--end=2030-01-03", "--json"]
    words += [f"--data={tmp_path}", *(f"--set={one}" for one in SETTINGS)]
    first, second = (
        subprocess.run([sys.executable, "-c", SCRIPT, *words], capture_output=True, text=True)
        for _ in range(2)
    )
    assert "cvxpy" in first.stderr.split() and "cvxpy" not in second.stderr.split()
    assert json.loads(first.stdout)["trades"] == json.loads(second.stdout)["trades"] != []
