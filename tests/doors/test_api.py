"""`import pennant`, as a program or a notebook uses it."""

import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pennant
from pennant.strategy.results.timing import share_as_good, shifted_gains
from tests.doors.market import QUICK, RANGE, SPAN, candles, configure, printed, saved

FREE = {"data.bar": "5min", "costs": {"fee": 0, "slippage": 0, "impact": 0, "latency": "0s"}}


class Always(pennant.Rule):
    share: float = 0.5

    def decide(self, view):
        return {"SIM.A": self.share}


def weights(rows):
    return pd.DataFrame(rows.values(), pd.to_datetime(list(rows)), ["SIM.A", "SIM.B"])


def python(source):
    done = subprocess.run([sys.executable, *source], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_public_name_loads_but_only_when_it_is_used():
    assert all(getattr(pennant, name).__doc__ for name in pennant.__all__)
    assert python(["-c", "import sys, pennant; print('numpy' in sys.modules)"]) == "False\n"


def test_the_package_runs_as_the_command():
    assert python(["-m", "pennant", "--help"]).startswith("usage: pennant")


def test_the_store_its_frames_and_the_command_give_one_result(store, capsys):
    configure()
    data = pennant.open_store()
    run = pennant.backtest(data, *SPAN)
    assert run.result.summary.trades > 10
    assert run.result.model_dump(mode="json") == printed(capsys, "backtest", *RANGE)
    frames = {symbol: data.bars(symbol, bar="5min") for symbol in data.symbols}
    pd.testing.assert_frame_equal(pennant.backtest(frames, *SPAN).trades, run.trades)

    fills = run.fills
    cash = (fills.price * fills.units * np.where(fills.side == "sell", 1, -1) - fills.fee).sum()
    assert run.equity.equity.iloc[-1] == pytest.approx(1 + cash)
    assert run.summary.strategy.net_return == pytest.approx(cash)
    first = run.trades.iloc[0]
    given_up = fills.query("symbol == @first.symbol").price.iloc[0] / first.entry_price - 1
    assert 0.0002 < given_up < 0.0005  # The slippage, and a little market impact.


def test_tables_are_indexed_by_the_moment_at_which_a_row_is_known(store):
    data, noon = pennant.open_store(), pd.Timestamp("2025-01-06T12:00Z")
    hour = candles()["SIM.A"].set_index("time")["2025-01-06T11:00":"2025-01-06T11:55"]
    bar = data.bars("sim.a", bar="1h").loc[noon]
    assert (bar.time, bar.high, bar.close) == (hour.index[0], hour.high.max(), hour.close.iloc[-1])
    assert data.prices(bar="1h").loc[noon, "SIM.A"] == bar.close
    assert data.prices(bar="1h").index[-1] == data.coverage().end.max()

    class Close(pennant.Feature):
        def compute(self, bars):
            return bars.close

    features = data.features(*SPAN, settings=QUICK, features=[Close])
    assert features.loc[(noon, "SIM.A"), "close"] == pytest.approx(bar.close)
    forecasts = data.forecasts(*SPAN, settings=QUICK)
    assert forecasts.index.equals(features.index)
    assert (forecasts.max_up > 0).all()


def test_forecasts_of_frames_are_cached(monkeypatch):
    first = pennant.from_frames(candles()).forecasts(*SPAN, settings=QUICK)
    monkeypatch.setattr("pennant.strategy.forecasting.walk_forward.WalkForward.fit", None)
    assert pennant.from_frames(candles()).forecasts(*SPAN, settings=QUICK).equals(first)


@pytest.mark.parametrize(
    ("rule", "options", "share"),
    [
        (Always, {}, 0.5),
        (Always(share=0.2), {}, 0.2),
        (Always(), {"share": np.float32(0.25)}, 0.25),
    ],
)
def test_a_rule_may_be_a_class_or_an_instance(rule, options, share):
    terms = {"rule": rule, "settings": {"rule.options": options}, "config": saved(QUICK)}
    run = pennant.backtest(candles(), *SPAN, **terms)
    assert run.trades.weight.tolist() == [share]


def test_gates_exits_and_regressors_come_straight_from_a_program():
    from sklearn.linear_model import Ridge  # At the top, each worker would spend a second on it.

    class Mornings(pennant.Gate):
        def check(self, view, weights, record):
            return view.now.hour < 12

    class Brief(pennant.Exit):
        hold: pennant.Duration = "20min"

        def lines(self, view, weights):
            return pennant.Lines(time_limit=self.hold)

    parts = {"gates": [Mornings], "exit": Brief, "forecaster": Ridge(alpha=100)}
    run = pennant.backtest(candles(), *SPAN, config=saved(QUICK), **parts)
    assert run.trades.signal_time.dt.hour.max() == 11
    assert run.bare_trades.signal_time.dt.hour.max() == 23
    held = run.trades.sell_signal_time - run.trades.entry_time
    assert (held.dt.round("min") == pd.Timedelta("20min")).all()


def test_named_strategies_and_their_portfolio(store):
    shares = {"threshold": {"capital": 0.5}, "cross": {"capital": 0.5, "rule.entry": "crossover"}}
    configure(strategies=shares)
    runs = pennant.compare(pennant.open_store(), *SPAN, strategies=["cross", "portfolio"])
    assert set(runs["cross"].trades.strategy) == {"cross"}
    assert set(runs["portfolio"].trades.strategy) == {"cross", "threshold"}


def test_weights_are_traded_exactly_at_the_first_close_from_their_time():
    rows = {"2025-01-06T00:01": (0.6, 0.4), "2025-01-07T00:00": (0.59, 0.41)}
    run = pennant.backtest(candles(), end=SPAN[1], weights=weights(rows), settings=FREE)
    bars = {symbol: frame.set_index("time") for symbol, frame in candles().items()}
    times = ["2025-01-06T00:05Z", "2025-01-07T00:00Z"]
    assert set(run.fills.time.dt.floor("5min")[:4]) == set(map(pd.Timestamp, times))
    prices = np.array([[*bars[s].open[times], bars[s].close["2025-01-07T23:55Z"]] for s in bars]).T
    growth = (prices[1:] / prices[:-1] * list(rows.values())).sum(axis=1).prod()
    assert run.equity.equity.iloc[-1] == pytest.approx(growth, rel=1e-4)
    assert not run.result.guarded


def test_only_weights_that_know_the_future_beat_their_shifts():
    closes = pennant.from_frames(candles()).prices(bar="4h")
    seer, late = ((closes.diff().shift(by) > 0) / 2 for by in (-1, 0))
    luck = [pennant.backtest(candles(), weights=w, settings=FREE).luck for w in (seer, late)]
    assert luck[0] < 0.01 < 0.05 < luck[1]
    assert pennant.backtest(candles(), weights=closes * 0 + 0.5, settings=FREE).luck == 1


def test_a_few_long_holds_on_noise_pass_no_more_often_than_the_level():
    random, passed = np.random.default_rng(0), 0
    for _ in range(1000):
        held = np.repeat(random.random(6) < 0.5, 100).astype(float)
        passed += share_as_good(shifted_gains(held, random.normal(0.001, 0.01, 600))) <= 0.05
    assert 25 <= passed <= 65


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"weights": weights({"2025-01-06": (0.7, 0.4)})}, "add up to 1.1;"),
        ({"weights": weights({"2025-01-06": (-0.1, 0)})}, "no short sales"),
        ({"weights": weights({"2025-01-06": (1, 0)}).reset_index(drop=True)}, "needs its time"),
        ({"weights": weights({"2025-01-06": (1, 0)}), "rule": Always}, "give only one"),
        ({"settings": {"costs.fees": 0}}, "did you mean costs.fee"),
        ({"strategy": "treshold"}, "did you mean threshold"),
        ({"rule": Fraction}, "must be a subclass of pennant.Rule"),
        ({"rule": Always, "settings": {"rule.options.shar": 1}}, "not one of its options: share"),
        ({"start": "2026-01-01", "end": "2026-02-01"}, "it covers 2025-01-01"),
        ({"rule": Always, "settings": {"data.bar": "1min"}}, "{'data.bar': '5min'}"),
    ],
)
def test_a_mistake_is_named(terms, message):
    with pytest.raises(pennant.PennantError, match=message):
        pennant.backtest(candles(), **terms)


def test_a_folder_with_no_prices_is_refused_and_not_made():
    with pytest.raises(pennant.PennantError, match="there are no prices in"):
        pennant.open_store("missing")
    assert not Path("missing").exists()


SCRIPT = f"""
import pennant, service, strategy
from pennant.service.workers.pools import ProcessPool

start, jobs = ProcessPool.start, []
ProcessPool.start = lambda pool, job: (jobs.append(job), start(pool, job))

class Rises(pennant.Rule):
    uses_forecasts = True
    def decide(self, view):
        return {{"SIM.A": float(view["max_up"][0] > 0)}}

settings = {{"compute.workers": 2, "model.recipe": "volatility", "model.refit": "12h"}}
run = pennant.backtest(pennant.open_store(), *{SPAN}, rule=Rises, settings=settings)
print(strategy.MINE, service.MINE, len(jobs) > 1, len(run.trades) > 0)
"""


@pytest.mark.parametrize("words", [["script.py"], ["-c", SCRIPT]], ids=["script", "no file"])
def test_workers_serve_a_program_with_no_main_guard_beside_its_own_modules(store, words):
    Path("script.py").write_text(SCRIPT)
    for name in ("strategy", "service"):
        Path(f"{name}.py").write_text("MINE = 1")
    assert python(words) == "1 1 True True\n"
