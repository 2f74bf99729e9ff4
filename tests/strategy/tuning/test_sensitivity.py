import numpy as np
import pytest

from pennant.strategy.tuning.score import Outcome, effect, footing
from pennant.strategy.tuning.sharpe import Sharpe


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([[1, 2, 3, 4], [9, 9], []], "unknown"),
        ([[1, 1, 1], [9, 9], [1, 1, 1]], "unknown"),
        ([[1, 1, 1, 1], [1.1, 1.1, 1.1, 1.1], [1.2, 1.2, 1.2]], "small"),
        ([[0, 1, 2, 3], [0.5, 1.5, 2.5, 3.5]], "unclear"),
        ([[0, 0.1, 0.2, 0.3], [1, 1.1, 1.2, 1.3], [0.4, 0.5, 0.6]], "clear"),
    ],
)
def test_an_effect_is_clear_only_if_it_is_large_and_stands_out(parts, expected):
    assert effect(parts) == expected


def test_a_setting_that_does_nothing_is_seldom_said_to_matter():
    random = np.random.default_rng(0)
    found = [effect([random.normal(size=n).tolist() for n in (5, 10, 25)]) for _ in range(200)]
    assert found.count("clear") <= 16


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([2, 2], "no change"),
        ([1.6, 2.2], "plateau"),
        ([1.9, 1], "slope"),
        ([1], "slope"),
        ([1.4, 0], "lone peak"),
    ],
)
def test_a_lone_peak_falls_away_on_both_sides(scores, expected):
    winner, *beside = (Outcome((9,), 0.1, Sharpe(0.1, 99, 0, 3), score) for score in (2, *scores))
    assert footing(winner, beside) == expected
