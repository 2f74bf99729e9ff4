import numpy as np
import pytest

from pennant.strategy.forecasting.labels import NEVER, label_lookahead, labels
from pennant.strategy.forecasting.models import FeatureSet
from pennant.strategy.forecasting.training import FeatureCache
from pennant.strategy.forecasting.volatility import VolatilityForecaster
from pennant.strategy.times import DAY
from tests.strategy.markets import at, candles, market_of, settings_with, walk


def test_labels_are_the_sizes_of_the_rise_and_fall_after_the_bar():
    rows = [(100, 150, 50, 100), (101, 103, 101, 102), (102, 102, 101, 101), (99, 99, 98, 98), 1]
    settings = settings_with({"model.horizon": "2min"})
    values, known = labels(market_of({"A": candles(*rows)}), settings, at(1), at(3))
    np.testing.assert_allclose(values[:, 0], [[0.03, 0], [0, 4 / 102]])
    assert known[:, 0].tolist() == [at(3), at(4)]


def by_a_plain_loop(rows, horizon, stale):
    """The label and the minute at which it is known, for each row. Row i closes at minute i + 1."""
    traded = [i for i, row in enumerate(rows) if row]

    def in_outage(i):
        before, after = [t for t in traded if t <= i], [t for t in traded if t >= i]
        return not before or not after or after[0] - before[-1] - 1 >= stale

    for i in range(len(rows)):
        if any(in_outage(j) for j in range(i, i + horizon + 1)):
            yield np.nan, np.nan, NEVER
            continue
        price = next(row for row in reversed(rows[: i + 1]) if row)[3]
        ahead = [row for row in rows[i + 1 : i + horizon + 1] if row]
        up = max([0] + [row[1] / price - 1 for row in ahead])
        drop = max([0] + [1 - row[2] / price for row in ahead])
        yield up, drop, at(min(t for t in traded if t >= i + horizon) + 1)


@pytest.mark.parametrize(("horizon", "stale"), [(5, 3), (3, 6), (1, 1), (4, 4)])
def test_labels_equal_a_plain_loop_through_gaps_and_outages(horizon, stale):
    random, rows = np.random.default_rng(horizon), []
    while len(rows) < 300:
        rows += [None] * random.integers(1, 9)
        rows += [(p, p + 1, p - 1, p) for p in random.uniform(90, 110, random.integers(1, 9))]
    settings = settings_with({"model.horizon": f"{horizon}min", "data.stale_after": f"{stale}min"})
    market = market_of({"A": candles(*rows)})
    values, known = labels(market, settings, at(1), at(len(rows) + 1))
    up, drop, when = zip(*by_a_plain_loop(rows, horizon, stale), strict=True)
    assert 20 < when.count(NEVER) < len(rows) - 20
    np.testing.assert_allclose(values[:, 0].T, [up, drop])
    assert known[:, 0].tolist() == list(when)
    for row in range(len(rows)):
        near = market.between(at(-9), at(row + 1) + label_lookahead(settings) + 1)
        assert labels(near, settings, at(row + 1), at(row + 2))[1].item() == when[row]


def test_a_fit_at_noon_learns_from_no_bar_that_closes_after_half_past_eleven():
    market = market_of({"A": candles(*walk(5)["A"]["price"])})
    features = FeatureSet(VolatilityForecaster(), settings_with())
    examples = FeatureCache(market, settings_with(), features, DAY).known_at(at(720), DAY)
    assert examples.times[examples.usable[:, 0]].max() == at(690)
