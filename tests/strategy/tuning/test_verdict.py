from dataclasses import replace

import pytest

from pennant.strategy.tuning.score import Outcome
from pennant.strategy.tuning.sharpe import Sharpe
from pennant.strategy.tuning.verdict import format_confidence, judge


def outcome(errors_above_zero, trades=80):
    sharpe = Sharpe(errors_above_zero / 100, 10_001, 0, 3)
    return Outcome((trades,), errors_above_zero / 100, sharpe, 0)


@pytest.mark.parametrize(
    ("search", "held_out", "looks", "doubt"),
    [
        (outcome(-1), outcome(5), 1, "did not pay its costs"),
        (outcome(6), outcome(-1), 1, "did not carry over"),
        (outcome(6), outcome(0, trades=0), 1, "made no trade when held out"),
        (outcome(3), outcome(5), 1, "the confidence in it is 68%, under the 95% needed"),
        (outcome(6), outcome(5, trades=29), 1, "fewer than 30"),
        (outcome(6), outcome(1), 1, "held-out confidence is 84%"),
        (outcome(6), outcome(2), 5, "held-out confidence is 79%"),
    ],
)
def test_any_one_doubt_means_no_edge(search, held_out, looks, doubt):
    edge, text = judge(search, held_out, outcome(-2), trials=100, looks=looks)
    assert not edge
    assert text.startswith("No edge found.")
    assert "no better than luck" in text
    assert doubt in text


@pytest.mark.parametrize(("current", "improves"), [(1, True), (3, False)])
def test_an_edge_is_set_beside_the_current_settings(current, improves):
    edge, text = judge(outcome(6), outcome(2), outcome(current), trials=100, looks=1)
    assert edge
    assert f"current settings made {current}.0% in 80 trades" in text
    assert ("no improvement" not in text) == improves


def test_a_near_miss_is_not_rounded_up_to_the_mark():
    assert format_confidence(0.9499) == "94%"


def test_a_few_long_holds_can_confirm_an_edge():
    slow = replace(outcome(5, trades=3), days_held=(30,))
    assert judge(outcome(6), slow, outcome(1), trials=100, looks=1).edge
