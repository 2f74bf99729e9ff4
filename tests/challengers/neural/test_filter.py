"""The neural filter and its crossover, on simulated markets."""

import re

import numpy as np
import pandas as pd
import pytest

import pennant
from pennant.challengers.neural.signal_filter import outcomes
from pennant.strategy.forecasting.training import TrainingSet
from tests.challengers.neural.markets import (
    END,
    HOURLY,
    SIGNIFICANT,
    TESTED_FROM,
    returns,
    spells,
    t_value,
)

# Averages so quick that they mostly cross by chance, which leaves the filter something to find.
AVERAGES = {"fast": 1, "slow": 3, "wait": 4}


def traded(drift, entries=False, exits=False, end=END, **more):
    settings = HOURLY | {"model.options": AVERAGES | {"slower": 2}} | more
    settings["rule.options"] = {"entries": entries, "exits": exits}
    # Under a strategy's name, the keys of a model that is switched off are not refused.
    settings = {re.sub("^model", "strategies.threshold.model", k): v for k, v in settings.items()}
    terms = {"rule": "filtered_crossover", "forecaster": "signal_filter", "settings": settings}
    return pennant.backtest(spells((drift,) * 3), TESTED_FROM, end, **terms)


def gain(filtered, plain):
    return t_value(returns(filtered, "1D") - returns(plain, "1D"))


def test_each_network_learns_a_planted_pattern():
    plain, entries = traded(0.008), traded(0.008, entries=True)
    assert gain(entries, plain) > SIGNIFICANT
    assert entries.result.summary.win_rate > plain.result.summary.win_rate
    assert gain(traded(0.008, exits=True), plain) > SIGNIFICANT


def test_it_gains_nothing_where_there_is_no_pattern():
    assert gain(traded(0, entries=True, exits=True), traded(0)) < SIGNIFICANT


def test_a_buy_must_be_expected_to_pay_its_costs():
    run = traded(0.008, entries=True, end="2030-04-22", costs={"fee": 0.02, "slippage": 0.02})
    assert run.trades.empty
    assert "entry_gain" in [one.check for one in run.result.blocked]


def test_it_trades_at_the_crossings_and_puts_no_exit_off_for_longer_than_it_may():
    frame = spells((0.008,) * 3)["SIM.A"]
    close = frame.set_index(frame.time + pd.Timedelta("1h")).close
    above = close > close.rolling(3).mean()
    bars_below = (~above).groupby(above.cumsum()).cumsum()
    for exits, waits in ((False, {1}), (True, {1, 1 + AVERAGES["wait"]})):
        trades = traded(0.008, exits=exits).trades.query("symbol == 'SIM.A' and reason != 'end'")
        assert (above & ~above.shift(fill_value=True))[trades.signal_time].all()
        assert set(bars_below[trades.sell_signal_time]) == waits


def test_a_signal_is_learned_from_only_once_its_longest_outcome_has_passed():
    side = np.array([-1, 1, 1, -1, 1, 1, 1, 1, 1, -1, 1, -1])
    values = np.stack([side, np.log(np.arange(1, 13))], axis=-1)[:, None]
    features = pennant.Features(("side", "log_price"), values, np.ones((12, 1)))
    known = TrainingSet(np.arange(12), features, np.ones((12, 1, 2)), np.ones((12, 1), bool), 1)
    bars, _, gains = outcomes(known, 1, longest=3)
    assert bars.tolist() == [1, 4]
    assert gains == pytest.approx([4 / 2 - 1, 8 / 5 - 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model.recipe": "swing"}, "model.recipe must name"),
        ({"model.options": {"fast": 9, "slow": 9}}, "fast must be below slow"),
    ],
)
def test_wrong_settings_are_refused_with_the_way_out(change, message):
    terms = {"rule": "filtered_crossover", "forecaster": "signal_filter"}
    with pytest.raises(pennant.PennantError, match=message):
        pennant.backtest(spells((0, 0)), TESTED_FROM, END, settings=HOURLY | change, **terms)
