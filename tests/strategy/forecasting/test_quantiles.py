from types import SimpleNamespace

import numpy as np
import pytest

from pennant.strategy.forecasting.blend import Blend
from pennant.strategy.forecasting.features import Features
from pennant.strategy.forecasting.pooled import PooledForecaster
from pennant.strategy.forecasting.swing import SwingModel
from tests.strategy.slow import day, hourly, run


def moody(random, days=240):
    """A simulated walk with fat tails, whose volatility swings fourfold over the months."""
    hours = np.arange(days * 24)
    sigma = 0.006 * 2 ** np.sin(hours / 24 / 16)
    frame = hourly(100 * np.exp(np.cumsum(sigma * random.standard_t(4, len(hours)))))
    frame["high"] *= 1 + sigma * random.exponential(0.5, len(hours))
    frame["low"] *= 1 - sigma * random.exponential(0.5, len(hours))
    return frame


def test_the_quantiles_cover_what_they_say_in_calm_and_wild_months():
    random, seen = np.random.default_rng(0), []
    frames = {coin: moody(random) for coin in ("AUSDT", "BUSDT", "CUSDT")}
    outcome = run(frames, ["dip"], day(59), day(240), on_forecasts=lambda _, one: seen.append(one))
    coverage = outcome["dip"].result.coverage
    assert [one.label for one in coverage] == ["max_up", "max_drop"]
    for one in coverage:
        for shares in (one.overall, one.calm_months, one.wild_months):
            assert shares[:2] == pytest.approx([0.5, 0.9], abs=0.025)
            assert shares[2] == pytest.approx(0.99, abs=0.005)

    forecasts, coin = seen[0], frames["AUSDT"]
    rows = (forecasts.times - day(0)) // (day(1 / 24) - day(0))
    fall = 1 - coin["low"].to_numpy()[rows] / coin["close"].to_numpy()[rows - 1]
    assert np.mean(fall <= forecasts.quantiles()[:, 0, 1, 1]) == pytest.approx(0.9, abs=0.03)


def test_no_run_is_so_wild_that_the_next_fall_is_forecast_as_nothing():
    plunging = SimpleNamespace(predict=lambda rows: np.full((len(rows), 2), -9.0))
    rows = np.zeros((50, 1), np.float32)
    booster = PooledForecaster().grow(rows, np.ones((50, 2)), 1, 1, np.ones(50))
    features = Features(("x",), rows[:1, None], np.array([[0.1]]))
    model = SwingModel(Blend(booster, plunging, 0.5), {})
    assert model.predict(features) == pytest.approx(0.02)
