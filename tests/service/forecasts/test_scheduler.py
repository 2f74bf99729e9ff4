import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pennant
from pennant.service.config.compute import ComputeSettings
from pennant.service.config.keys import with_overrides
from pennant.service.forecasts import blocks, fingerprint
from pennant.service.forecasts.scheduler import fit_blocks
from pennant.service.history import load_market
from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.walk_forward import forecast, history_start
from pennant.strategy.times import DAY, HOUR, iso, to_datetime
from tests.service.backtests.markets import (
    BAR,
    QUICK,
    SYMBOLS,
    assert_same,
    candles,
    day,
    forecasts,
    run_backtest,
    store_of,
)
from tests.strategy.markets import backtest

ALONE = ComputeSettings(workers=1)


@pytest.fixture
def short_batches(monkeypatch):
    monkeypatch.setattr(blocks, "_BATCH_BARS", 2 * DAY // BAR)
    monkeypatch.setattr(blocks, "_CHUNK_BARS", DAY // BAR)


def in_one_go(store, start, end, settings=QUICK):
    return forecast(load_market(store, SYMBOLS, BAR, 0, day(99)), settings, start, end)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"model.rebuild": "3d", "spo": {"enabled": True, "steps": 5}},
        {"model.recipe": "paper", "model.refit": "1d", "model.rebuild": "1d"},
        {"model.recipe": "volatility", "model.delay": "0s"},
    ],
)
def test_cold_and_cached_forecasts_are_those_of_one_plain_pass(store, short_batches, changes):
    settings, start, end = with_overrides(QUICK, changes), day(9.3), day(14.6)
    expected = in_one_go(store, start, end, settings)
    assert_same(forecasts(store, start, end, settings), expected)
    assert_same(forecasts(store, start, end, settings), expected)


def test_a_range_may_overhang_both_ends_of_the_data(tmp_path, short_batches):
    five_days = {symbol: rows[: 5 * DAY // BAR] for symbol, rows in candles().items()}
    store = store_of(tmp_path / "data", five_days)
    assert_same(forecasts(store, day(-5), day(11)), in_one_go(store, day(-5), day(11)))


def test_a_fit_that_is_made_while_an_earlier_block_has_none_is_kept_for_its_own(store):
    market, run = (
        load_market(store, SYMBOLS, BAR, 0, day(2)),
        blocks.covering(QUICK, day(-1), day(1)),
    )
    fitted = [found.fits for _, found in fit_blocks(market, QUICK, run, fingerprint.STRATEGY_CODE)]
    assert not fitted[0]
    assert sum(fitted, ()) == forecast(market, QUICK, run[0].start, run[-1].end).fits != ()


def test_worker_processes_give_the_same_forecasts_with_progress_at_every_block(
    store, short_batches, fitted
):
    seen = []
    got = forecasts(store, day(4.5), day(12), workers=2, progress=lambda _, done: seen.append(done))
    assert not fitted
    assert_same(got, in_one_go(store, day(4.5), day(12)))
    assert seen == [number / 8 for number in range(9)]


def test_fits_that_follow_cached_batches_learn_from_their_whole_window(store, short_batches):
    forecasts(store, day(9), day(13))
    assert_same(forecasts(store, day(9), day(15)), in_one_go(store, day(9), day(15)))


def test_an_overlapping_range_fits_only_the_days_that_are_new(store, fitted):
    forecasts(store, day(10.5), day(11.5))
    fitted.clear()
    got = forecasts(store, day(9.5), day(12.5))
    assert fitted == [day(first + part / 4) for first in (9, 12) for part in range(4)]
    assert_same(got, in_one_go(store, day(9.5), day(12.5)))


@pytest.mark.parametrize(
    ("changes", "symbols", "misses"),
    [
        (
            {"rule.up_multiple": 0.9, "portfolio.risk_window": "9d"},
            SYMBOLS,
            False,
        ),
        ({}, SYMBOLS[:1], True),
        ({"model.trees": 4}, SYMBOLS, True),
        ({"model.lead": "SIM.A"}, SYMBOLS, True),
        ({"data.stale_after": "1h"}, SYMBOLS, True),
    ],
)
def test_other_coins_or_models_miss_the_cache_and_another_threshold_hits_it(
    store, fitted, changes, symbols, misses
):
    forecasts(store, day(12.1), day(12.2))
    fitted.clear()
    forecasts(store, day(12.1), day(12.2), with_overrides(QUICK, changes), symbols)
    assert bool(fitted) == misses


@pytest.mark.parametrize(
    ("close", "misses"),
    [
        (history_start(QUICK, day(12.1)) - 2 * DAY, False),
        (history_start(QUICK, day(12.1)), True),
        (day(13), True),
        (day(13) + BAR, False),
    ],
)
def test_one_other_bar_misses_the_cache_if_a_forecast_could_read_it(
    tmp_path, fitted, close, misses
):
    def with_bars(name, *closes):
        frames = candles()
        odd = [frames["SIM.B"][:1].assign(time=to_datetime(one - BAR)) for one in closes]
        frames["SIM.B"] = pd.concat([*odd, frames["SIM.B"]]).drop_duplicates("time")
        return store_of(tmp_path / name, {s: f.sort_values("time") for s, f in frames.items()})

    # A coin's first bar is its listing, which a model is shown, so both stores have the same one.
    listing = history_start(QUICK, day(12.1)) - 3 * DAY
    store, other = with_bars("first", listing), with_bars("other", listing, close)
    forecasts(store, day(12.1), day(12.2))
    shutil.copytree(store.root / "cache", other.root / "cache")
    fitted.clear()
    forecasts(other, day(12.1), day(12.2))
    assert bool(fitted) == misses


def test_a_side_series_counts_only_by_the_rows_that_a_block_can_read(store, fitted, monkeypatch):
    known = np.arange(day(-40), day(15), 8 * HOUR)
    values = np.random.default_rng(0).normal(size=len(known))

    def refits(symbol="SIM.A", changed=None):
        series = SideSeries("funding", symbol, known, values + (known == changed))
        monkeypatch.setattr(type(store), "side_series", lambda _: [series])
        fitted.clear()
        got, missed = forecasts(store, day(12.1), day(13)), bool(fitted)
        assert_same(got, in_one_go(store, day(12.1), day(13)))
        return missed

    forecasts(store, day(12.1), day(13))
    assert not refits("SIM.Z")
    assert refits()
    assert not refits(changed=day(14))
    assert refits(changed=day(-15))


def test_other_code_misses_the_cache(store, fitted, monkeypatch):
    forecasts(store, day(12.1), day(12.2))
    fitted.clear()
    monkeypatch.setattr(fingerprint, "STRATEGY_CODE", "another")
    monkeypatch.setattr("pennant.service.forecasts.scheduler.STRATEGY_CODE", "another")
    forecasts(store, day(12.1), day(12.2))
    assert fitted


def test_the_code_version_follows_all_that_a_forecast_is_made_by(tmp_path, monkeypatch):
    shutil.copytree(Path(pennant.__file__).with_name("strategy"), tmp_path / "strategy")
    monkeypatch.setattr(pennant, "__file__", str(tmp_path / "__init__.py"))
    versions = [fingerprint.code_version("strategy")]
    for name in ("forecasting/features.py", "forecasting/trees.py", "arrays.py"):
        with (tmp_path / "strategy" / name).open("a") as file:
            file.write("\n# Edited.\n")
        versions.append(fingerprint.code_version("strategy"))
    assert len(set(versions)) == 4


def test_a_worker_with_other_code_refuses_the_job(store):
    market = load_market(store, SYMBOLS, BAR, day(0), day(3))
    with pytest.raises(PennantError, match="another version"):
        next(fit_blocks(market, QUICK, blocks.covering(QUICK, day(2), day(3)), "another"))


def test_a_longer_range_leaves_earlier_trades_alone_cold_or_warm(store, short_batches):
    def closed_early(end, **compute):
        compute = ComputeSettings(workers=1, **compute)
        trades = run_backtest(store, SYMBOLS, QUICK, compute, day(8), end).trades
        return [trade for trade in trades if trade.exit_time < to_datetime(day(10.4))]

    expected = closed_early(day(10.4))
    assert len(expected) > 5
    assert closed_early(day(13), cache_megabytes=0) == expected
    assert closed_early(day(13)) == expected


def test_a_streamed_backtest_makes_the_trades_of_one_held_in_memory(store, short_batches):
    guard = {"enabled": True, "window": "2d", "min_trades": 2, "min_t": -1}
    settings = with_overrides(QUICK, {"guard": guard})
    streamed = run_backtest(store, SYMBOLS, settings, ALONE, day(8), day(13))
    whole = backtest(candles(), iso(day(8)), iso(day(13)), settings)
    assert 0 < len(whole.trades) < len(whole.bare_trades)
    assert (streamed.trades, streamed.bare_trades) == (whole.trades, whole.bare_trades)
    assert streamed.equity == whole.equity


def test_help_imports_none_of_the_numerical_stack():
    script = (
        "import atexit, sys; from pennant.service.cli import main;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main(['--help'])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    stack = {"numpy", "pandas", "pyarrow", "scipy", "xgboost", "cvxpy", "duckdb", "optuna", "dask"}
    assert "backtest" in done.stdout
    assert "pennant.service.cli" in done.stderr.split()
    assert not stack & set(done.stderr.split())
