from itertools import pairwise

import numpy as np
import pytest

from pennant.strategy.forecasting.features import pooled_features
from pennant.strategy.forecasting.forecaster import Forecaster
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.models import FORECASTERS
from pennant.strategy.forecasting.walk_forward import (
    WalkForward,
    feature_lookback,
    fit_times,
    forecast,
    forecast_settings,
    history_start,
    predict,
)
from pennant.strategy.plugins.plugin import PluginError
from pennant.strategy.times import DAY, MINUTE
from tests.strategy.markets import (
    T0,
    assert_same_forecasts,
    at,
    code_of,
    instants,
    market_of,
    settings_with,
    walk,
    without,
)

every_recipe = pytest.mark.parametrize("recipe", FORECASTERS)


def settings_for(recipe):
    return settings_with({"model.recipe": recipe, "spo.enabled": True})


@pytest.fixture(scope="module")
def weeks():
    """Forty days up to T0, and a few hours after it, with an outage on the last day."""
    frames = walk(40 * 24 + 4, coins="AB", start=T0 - 40 * DAY)
    frames["B"] = without(frames["B"], at(-200), at(-140))
    return market_of(frames)


@every_recipe
def test_a_forecast_is_the_same_wherever_the_run_or_the_loaded_market_began(weeks, recipe):
    settings, start, end = settings_for(recipe), at(77), at(150)
    whole = forecast(weeks, settings, at(-100), end).between(start, end)
    assert history_start(settings, start) > weeks.first
    least = weeks.between(history_start(settings, start), end)
    part = forecast(least, settings, start, end)
    assert_same_forecasts(whole, part)
    assert whole.fits == part.fits


@every_recipe
def test_forecasts_made_as_the_bars_arrive_equal_those_made_in_bulk(weeks, recipe):
    settings, start, end = settings_for(recipe), at(-3), at(6)
    models = [
        model
        for time in fit_times(settings, start, end)
        for model in WalkForward(weeks.between(weeks.first, time + 1), settings).fits([time])
    ]
    rows = [
        predict(weeks.between(t - feature_lookback(settings), t + 1), settings, models, t, t + 1)
        for t in range(start, end, MINUTE)
    ]
    assert_same_forecasts(Forecasts.join(rows), forecast(weeks, settings, start, end))


def test_refits_that_share_a_model_forecast_together_what_they_do_apart():
    frames, settings = walk(9), settings_with({"model.recipe": "swing"})
    frames["B"] = without(frames["B"], T0, at(250))
    market, start, end = market_of(frames), at(370), at(530)
    refits = list(WalkForward(market, settings).fits(fit_times(settings, start, end)))
    assert refits[0].model is refits[2].model
    assert refits[0].ready.tolist() != refits[2].ready.tolist()
    hours = pairwise([start, at(422), at(482), end])
    apart = [predict(market, settings, refits, *hour) for hour in hours]
    assert_same_forecasts(Forecasts.join(apart), predict(market, settings, refits, start, end))


def test_a_users_model_is_asked_about_one_refit_at_a_time():
    rows = []

    class Counter(Forecaster):
        importance: dict = {}  # noqa: RUF012

        def build(self, history, time):
            return self

        def predict(self, features):
            rows.append(len(features.sigma))
            return np.ones((*features.sigma.shape, 2))

    settings = settings_with({"model.recipe": "counter"}).with_code(code_of(counter=Counter))
    forecast(market_of(walk(6)), settings, at(182), at(302))
    assert rows == [60, 60]


def test_a_users_model_is_blamed_if_it_fails_while_its_quantiles_are_learned():
    class Faulty(Forecaster):
        fits_closely = False

        def build(self, history, time):
            return self

        def predict(self, features):
            return 1 / 0

    settings = settings_with({"model.recipe": "faulty"}).with_code(code_of(faulty=Faulty))
    with pytest.raises(PluginError, match="the forecaster faulty"):
        WalkForward(market_of(walk(4)), settings).fit(at(180))


@pytest.mark.parametrize("days", [0.5, 1.02, 7.5])
def test_silence_before_a_young_market_changes_no_feature(weeks, days):
    first, span = T0 - int(days * DAY), (settings_with(), at(-60), T0)
    young = weeks.between(first, T0)
    padded = young.between(first - 20 * DAY, T0)
    np.testing.assert_array_equal(*(pooled_features(one, *span).values for one in (young, padded)))


def test_a_fit_takes_effect_after_the_delay():
    found = forecast(market_of(walk(5)), settings_with(), at(240), at(244))
    assert found.fit_times.tolist() == [at(180), at(180), at(240), at(240)]


def test_an_old_model_forecasts_nothing_once_the_next_is_due():
    market, settings = market_of(walk(5)), settings_with()
    found = predict(
        market, settings, WalkForward(market, settings).fits([at(180)]), at(240), at(244)
    )
    assert np.isfinite(found.values).all(axis=(1, 2)).tolist() == [True, True, False, False]


@every_recipe
def test_a_new_coin_joins_when_it_has_history_and_a_silent_one_drops_out(recipe):
    frames = walk(7)
    frames["B"] = without(frames["B"], T0, at(130))
    frames["C"] = without(frames["C"], at(240), at(360))
    times = instants(frames["C"]["time"])
    last, back = times[times < at(240)][-1], times[times > at(240)][0]
    table = forecast(market_of(frames), settings_for(recipe), T0, at(420)).to_frame()
    minutes = {s: (instants(rows["time"]) - T0) // MINUTE for s, rows in table.groupby("symbol")}
    # Two hours of labels are first complete at the fits of minutes 180 and 300.
    assert minutes["A"].tolist() == list(range(182, 420))
    assert minutes["B"].tolist() == list(range(302, 420))
    stale = range((last - T0) // MINUTE + 31, (back - T0) // MINUTE + 1)
    assert not set(stale) & set(minutes["C"])
    assert {stale[0] - 1, 419} <= set(minutes["C"])
    assert (table[["max_up", "max_drop"]] >= 0).all(axis=None)


@every_recipe
def test_removing_a_bar_leaves_every_forecast_at_its_own_time(recipe):
    frames, settings = walk(4, coins="A"), settings_for(recipe)
    # A leap in the bar that closes at minute 221 marks that row.
    leap = instants(frames["A"]["time"]) >= at(220)
    frame = frames["A"].assign(price=frames["A"]["price"] * np.where(leap, 1.04, 1))
    for one in (frame, without(frame, at(200), at(201))):
        found = forecast(market_of({"A": one}), settings, at(190), at(230))
        assert found.times.tolist() == list(range(at(190), at(230), MINUTE))
        assert found.times[np.diff(found.sigma[:, 0]).argmax() + 1] == at(221)


@pytest.mark.parametrize(
    ("change", "matters"),
    [
        ({"rule.up_multiple": 2, "costs.fee": 0.01, "spo.steps": 5}, False),
        ({"model.depth": 2}, True),
        ({"data.stale_after": "1h"}, True),
        ({"spo.enabled": True}, True),
    ],
)
def test_only_settings_that_change_a_forecast_change_its_key(change, matters):
    keys = {forecast_settings(settings_with(one)) for one in ({}, change)}
    assert len(keys) == 1 + matters
