"""`neutral`'s smallest trade follows the number of coins, as its weights do."""

import numpy as np
import pytest

from tests.strategy.rules.test_neutral import in_order


def gross_after_ten_closes(coins, **options):
    held = np.zeros(coins)
    for _ in range(10):
        held = in_order(held).wanted(model=False, **options)
    return np.abs(held).sum()


def test_it_is_as_fully_invested_in_500_coins_as_in_50():
    assert gross_after_ten_closes(500) == pytest.approx(gross_after_ten_closes(50), abs=0.02)
    assert gross_after_ten_closes(500) > 0.6


@pytest.mark.parametrize("min_trade", [0.0025, 0.004])
@pytest.mark.parametrize("coins, share", [(40, 1), (50, 1), (100, 0.5), (500, 0.1)])
def test_any_min_trade_is_whole_with_up_to_50_coins_and_shrinks_with_more(coins, share, min_trade):
    view = in_order(np.zeros(coins))
    every = np.abs(view.wanted(model=False, min_trade=0))
    made = view.wanted(model=False, min_trade=min_trade) != 0
    assert 0 < made.sum() < coins
    assert made.tolist() == (every >= min_trade * share).tolist()
