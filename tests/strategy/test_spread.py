import numpy as np
import pytest

from pennant.strategy.market_view import half_spread
from tests.strategy.markets import (
    BUSY,
    Run,
    as_candles,
    at,
    guesses,
    market_of,
    settings_with,
    tape_of,
    ticks,
    walk,
)


def bounce(every, sides):
    """Two hours of trades at a bid of 99.7 and an ask of 100.3."""
    side = np.random.default_rng(0).choice([-1, 1], 7200 // every)
    frame = ticks(*[(row * every, 100 + 0.3 * lean) for row, lean in enumerate(side)])
    return {"A": frame.assign(side=side) if sides else frame}


@pytest.mark.parametrize("sides", [True, False])
@pytest.mark.parametrize("every", [5, 70])
def test_a_price_that_only_bounces_between_bid_and_ask_earns_nothing(every, sides):
    tape = tape_of(bounce(every, sides))
    assert half_spread(tape.market) == pytest.approx([0.003])
    positions = Run(tape, guesses(tape.market, at(30), at(120)), settings_with(BUSY)).trades
    assert max(position.gross_return for position in positions) == pytest.approx(0.6 / 99.7)
    assert max(position.net_return for position in positions) == pytest.approx(0, abs=1e-12)


def test_the_spread_is_found_under_a_moving_price():
    assert half_spread(market_of(walk(48))).mean() == pytest.approx(0.0001, rel=0.25)


def test_candles_show_no_spread():
    assert half_spread(market_of(as_candles(bounce(5, True)))) == [0]
