"""The recurrent forecaster, on simulated markets."""

import io
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

import pennant
from pennant.challengers.neural import Recurrent
from pennant.strategy.data.bars import bars_from_ticks
from pennant.strategy.times import MINUTE
from tests.challengers.neural.markets import (
    END,
    HOURLY,
    SIGNIFICANT,
    TESTED_FROM,
    returns,
    spells,
    t_value,
)

MINUTES = {
    "data.bar": "5min",
    "model": {"refit": "1d", "rebuild": "10d", "window": "10d", "max_rows": 3000},
}
QUICK = {**HOURLY, "model.options": {"epochs": 2, "steps": 6}}
CHECKSUM = 32
WEEK = TESTED_FROM, "2030-04-24"


class Leaning(pennant.Rule):
    uses_forecasts = True

    def decide(self, view):
        return (view.series("max_up") > view.series("max_drop")) / len(view.symbols)


@cache
def order_flow(edge):
    ticks = pennant.simulate("2030-01-06", "2030-01-25", coins=3, edge=edge)
    return {symbol: bars_from_ticks(rows, 5 * MINUTE) for symbol, rows in ticks.items()}


def traded(edge, cell):
    settings = MINUTES | {"model.options": {"cell": cell, "steps": 8, "slower": 1}}
    terms = {"rule": Leaning, "forecaster": "recurrent", "settings": settings}
    return pennant.backtest(order_flow(edge), "2030-01-17", "2030-01-25", **terms)


def forecasts(frames, span=WEEK, settings=QUICK):
    return pennant.from_frames(frames).forecasts(*span, forecaster="recurrent", settings=settings)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_it_learns_order_flow_that_only_its_sequences_show(cell):
    run = traded(5, cell)
    assert t_value(returns(run, "1h")) > SIGNIFICANT
    importance = run.result.importance
    assert max(importance, key=importance.get) == "bar_flow"
    assert sum(importance.values()) == pytest.approx(1)


def test_it_gains_nothing_where_order_flow_is_noise():
    run = traded(0, "lstm")
    assert run.result.summary.trades > 100
    assert t_value(returns(run, "1h")) < SIGNIFICANT


def test_a_coins_own_head_learns_what_sets_it_apart_over_an_unchanged_body():
    market, errors, bodies = spells((0.008, 0.008, 0.008, -0.008)), [], []
    close = market["SIM.D"].set_index(market["SIM.D"].time + np.timedelta64(1, "h")).close
    for heads in (True, False):
        shutil.rmtree("pennant-data", ignore_errors=True)
        settings = HOURLY | {"model.options": {"heads": heads, "steps": 6, "slower": 2}}
        odd = forecasts(market, (TESTED_FROM, END), settings).xs("SIM.D", level="symbol")
        errors.append((odd.max_up - odd.max_drop - (close.shift(-4) / close - 1)).dropna() ** 2)
        bodies.append(weights_but_heads())
    assert t_value((errors[1] - errors[0]).resample("1D").mean()) > SIGNIFICANT
    assert bodies[0] == bodies[1] != set()


def weights_but_heads():
    saved = [np.load(io.BytesIO(path.read_bytes()[CHECKSUM:])) for path in models()]
    return {one[name].tobytes() for one in saved for name in one if name != "heads.weight"}


def models():
    return sorted(Path("pennant-data/models").iterdir())


def test_a_restart_gives_the_same_forecasts_without_training(monkeypatch):
    first = forecasts(spells((0, 0)))
    shutil.rmtree("pennant-data/cache")
    monkeypatch.setattr(torch.optim, "Adam", None)
    assert forecasts(spells((0, 0))).equals(first)
    assert len(first) == 2 * 7 * 24


def test_training_again_gives_the_same_forecasts_and_leaves_torchs_seed_alone():
    first = forecasts(spells((0, 0)))
    shutil.rmtree("pennant-data")
    state = torch.manual_seed(7).get_state()
    assert forecasts(spells((0, 0))).equals(first)
    assert torch.equal(torch.get_rng_state(), state)


def test_young_history_is_not_trained_on_at_every_refit():
    found = forecasts(spells((0, 0)), ("2030-01-05", "2030-02-14"))
    assert len(found) == 2 * 40 * 24
    assert len(models()) <= 2 * np.log2(45)


def test_the_rows_whose_labels_reach_into_the_validation_period_are_purged():
    times = np.repeat(np.arange(100), 2)
    earlier, later = Recurrent().split(times, reach=10)
    assert (times[earlier].max(), times[later].min()) == (69, 79)
    assert Recurrent().split(times, reach=70) is None


def test_the_scaler_sees_only_the_rows_that_are_learned_from():
    values = np.random.default_rng(0).normal(size=(100, 11)).astype(np.float32)
    earlier = np.arange(100) < 80
    values[~earlier] += 1000
    rows = {"values": values, "targets": np.ones((100, 2)), "weights": np.ones(100)}
    rows |= {"heads": np.zeros(100, int), "earlier": earlier, "later": ~earlier}
    assert np.abs(Recurrent(steps=2, epochs=1)._train(rows)["centre"]).max() < 1
