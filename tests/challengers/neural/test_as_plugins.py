"""Both come in by the users' doors, and are held to what a user's plug-in is."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import pennant
from pennant.challengers.neural import Recurrent, SignalFilter
from pennant.service.cli import main
from pennant.service.config.loading import ConfigSource
from pennant.service.history import load_market
from pennant.service.live.fitting import Course, fit_from_store
from pennant.service.store import Store
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.walk_forward import Refit, feature_lookback, fit_times, predict
from pennant.strategy.settings_model import flattened
from pennant.strategy.times import DAY, HOUR, parse_range
from tests.challengers.live import assert_live_equals_backtest
from tests.challengers.neural.markets import HOURLY, TESTED_FROM, spells
from tests.doors.market import CHECKOUT
from tests.service.live.harness import ALONE, Running, backtest

SPAN = TESTED_FROM, "2030-04-25"
SETTINGS = {
    "recurrent": {
        "model.recipe": "recurrent",
        "model.options.epochs": 2,
        "model.options.steps": 6,
        "rule.up_multiple": 0.3,
        "rule.drop_multiple": 1,
    },
    "signal_filter": {
        "model.recipe": "signal_filter",
        "model.options.epochs": 2,
        "model.options.fast": 2,
        "model.options.slow": 6,
        "rule.entry": "filtered_crossover",
    },
}
MARKET = 0.008, 0.008


def leaks(name):
    settings = HOURLY | SETTINGS[name]
    return pennant.lookahead(spells(MARKET), *SPAN, cuts=4, settings=settings).plugin.tolist()


@pytest.mark.parametrize("name", SETTINGS)
def test_the_look_ahead_test_finds_nothing(name):
    assert leaks(name) == []


@pytest.mark.parametrize(
    ("name", "kind"), [("recurrent", Recurrent), ("signal_filter", SignalFilter)]
)
@pytest.mark.parametrize("fault", ["features", "training"])
def test_the_look_ahead_test_would_find_a_leak(monkeypatch, name, kind, fault):
    features, learn = kind.features, kind.learn

    def a_bar_ahead(self, market, settings, start, end):
        return features(self, market, settings, start + HOUR, end + HOUR)

    def on_later_rows(self, history, known):
        return learn(self, history, history.known_at(int(known.times[-1]) + 5 * DAY))

    monkeypatch.setattr(
        kind, *(("features", a_bar_ahead) if fault == "features" else ("learn", on_later_rows))
    )
    assert leaks(name) == [f"the forecaster {name}"]


@pytest.mark.parametrize("name", SETTINGS)
def test_a_coin_that_joins_the_universe_later_changes_nothing_earlier(name):
    frames = dict(spells((*MARKET, 0.008)))
    newcomer = min(frames)
    late = frames[newcomer]["time"] >= "2030-04-20"
    frames[newcomer] = frames[newcomer].assign(
        volume=lambda f: f.volume * np.where(late, 1e6, 1e-6)
    )
    settings = HOURLY | SETTINGS[name] | {"universe": {"top": 2, "window": "5d", "min_age": "10d"}}
    short, long = (
        pennant.backtest(frames, TESTED_FROM, end, settings=settings)
        for end in (SPAN[1], "2030-05-03")
    )
    assert newcomer in set(long.result.symbols) - set(short.result.symbols)
    early = [run.fills[run.fills["time"] < "2030-04-24"] for run in (short, long)]
    assert len(early[0])
    assert early[0].equals(early[1])


@pytest.fixture
def store():
    (store := Store(Path("pennant-data").resolve())).add_candles(spells(MARKET), HOUR, "simulated")
    return store


def assignments(name):
    flat = flattened(HOURLY)
    return (*ALONE, *(f"{key}={value}" for key, value in (flat | SETTINGS[name]).items()))


@pytest.mark.parametrize("name", SETTINGS)
def test_live_fits_load_a_backtests_weights_and_give_its_forecasts(store, monkeypatch, name):
    span = TESTED_FROM, "2030-04-19"
    typed = dict(word.split("=") for word in assignments(name))
    expected = pennant.open_store().forecasts(*span, settings=typed)
    monkeypatch.setattr(torch.optim, "Adam", None)
    settings, told = ConfigSource(assignments=assignments(name)).load().settings_of("threshold"), []
    (start, end), symbols = parse_range(*span), tuple(spells(MARKET))
    course = Course(settings, symbols, None)
    fit_from_store(store, course, fit_times(settings, start, end), told.append)
    # They come from another process, and forecast one close at a time.
    refits = [pickle.loads(pickle.dumps(one)) for one in told if isinstance(one, Refit)]
    market = load_market(store, symbols, HOUR, start - feature_lookback(settings), end)
    rows = [predict(market, settings, refits, t, t + 1) for t in range(start, end, HOUR)]
    found = Forecasts.join(rows).to_frame(quantiles=True)
    assert len(found) == 2 * 48
    assert np.array_equal(found[expected.columns], expected)


def test_a_replay_gives_the_filtered_crossovers_trades(store):
    words, span = assignments("signal_filter"), parse_range(*SPAN)
    with Running(store, words, (*span, None)) as service:
        bought = [event.time for event in service.finish() if event.action == "buy"]
    assert len(bought) > 5
    assert bought == sorted(trade.signal_time for trade in backtest(store, words, *span).trades)


@pytest.mark.parametrize("name", SETTINGS)
def test_the_live_service_gives_a_backtests_fills(name):
    words, span = (*assignments(name), "model.window=30d"), parse_range(TESTED_FROM, "2030-04-19")
    assert_live_equals_backtest(Store(Path("live")), spells(MARKET), "threshold", words, *span)


def test_without_the_extra_the_error_says_how_to_install_it(store):
    script = (
        "import sys; sys.modules['torch'] = None; from pennant.service.cli import main;"
        "main(['lookahead', '--set=model.recipe=recurrent'])"
    )
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install -c constraints.txt -e '.[neural]'" in said.stderr


def test_the_example_gives_the_win_rate_and_the_net_with_and_without_the_filter(store, capsys):
    words = ["--config", str(CHECKOUT / "examples/neural.yaml"), "--strategy=crossing,filtered"]
    words += [
        "--set=model.options={fast: 2, slow: 6}",
        "--set=compute.workers=1",
        "--set=costs.fee=0",
    ]
    assert main(["backtest", *words, "--start=2030-05-20", "--end=2030-06-01"]) == 0
    both = capsys.readouterr().out.partition("Side by side")[2]
    assert re.search(r"Net return \(cash: 0%\)( +[-+][\d.]+%){2}", both)
    assert re.search(r"Win rate( +[\d.]+%){2}", both)
