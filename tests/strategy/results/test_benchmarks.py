import numpy as np
import pytest

from tests.strategy.markets import at, candles, result_of, settings_with, tape_of, told


def test_buy_and_hold_buys_at_prices_that_could_be_had_and_pays_costs():
    frames = {
        "A": candles(100, (100, 100, 50, 50), 120, 120),
        "LISTED": candles(None, None, (1, 20, 1, 20), 22),
        "ABSENT": candles(None),
    }
    tape, settings = tape_of(frames), settings_with({"costs.fee": 0.01, "costs.slippage": 0.02})
    result = result_of(tape, told(tape.market, at(1), at(4), up=0), settings)
    kept, held = 0.99 * 0.98 / (1.01 * 1.02), result.benchmarks.buy_and_hold
    assert held.net_return == pytest.approx((1.2 + 1.1) * kept / 2 - 1)
    assert held.max_drawdown == pytest.approx(1 - (0.5 * kept + 1) / 2)
    assert result.missing_data == pytest.approx({"ABSENT": 1, "LISTED": 1 / 3})


@pytest.mark.usefixtures("all_random_entries")
def test_random_entries_use_the_rules_exits_and_costs():
    tape = tape_of({"A": candles(*100 * 1.03 ** np.arange(50))})
    result = result_of(tape, told(tape.market, at(1), at(41)), settings_with({"costs.fee": 0.01}))
    random, growth = result.benchmarks.random_entries, 1.03 * 0.99 / 1.01
    assert random.samples > 350
    assert (random.mean_gross_trade, random.win_rate) == pytest.approx((0.03, 1))
    assert (random.mean_trade, random.net_return) == pytest.approx((growth - 1, growth**20 - 1))
