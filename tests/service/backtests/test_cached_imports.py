"""A backtest whose forecasts are cached loads no library that only fits or frames need."""

import subprocess
import sys

import numpy as np
import pandas as pd

from pennant.service.cli import main
from pennant.service.store import IMPORTED, Store
from pennant.strategy.times import HOUR, iso
from tests.strategy.markets import stamps
from tests.strategy.slow import day, wicked


def test_the_portfolio_on_perpetuals_imports_neither_pandas_nor_the_models(tmp_path):
    random = np.random.default_rng(0)
    payments = pd.DataFrame({"time": stamps(np.arange(day(0), day(65), 8 * HOUR))})
    with Store(tmp_path / "pennant-data").change(IMPORTED) as change:
        for symbol in ("AUSDT", "BUSDT", "CUSDT"):
            change.add_candles(symbol, wicked(65, random), HOUR)
            change.add_funding(symbol, payments.assign(value=random.normal(0, 1e-4, len(payments))))
    words = ["backtest", "--start", iso(day(50)), "--end", iso(day(64))]
    young = [f"strategies.{name}.universe.min_age=30d" for name in ("trend", "dip", "neutral")]
    for setting in ("feed.market=perpetual", "compute.workers=1", *young):
        words += ["--set", setting]
    assert main(words) == 0

    script = "import sys; from pennant.service.cli import main; main(); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert "pennant.service.cli.summary" in done.stdout.split()
    assert not {"pandas", "xgboost", "cvxpy", "scipy"} & set(done.stdout.split())
