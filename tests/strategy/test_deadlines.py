"""Deadlines act in the order of their times, however long the step that passes them."""

import numpy as np

from pennant.strategy.driver import Chunk, Driver
from pennant.strategy.engine import Books, Engine
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plan import Plan
from pennant.strategy.rules.rule import Rule
from pennant.strategy.times import DAY, HOUR
from pennant.strategy.trading.account import Fill
from tests.strategy.markets import settings_with, tape_of
from tests.strategy.slow import day, hourly


class Rotating(Rule):
    lookback: int = 0

    def decide(self, view):
        return Plan({day(2): [{"A": 0.8}], day(3): [{"A": 0.4}, {"B": 0.5}]}.get(view.time, []))


def bought(step):
    """A falls silent as it is trimmed to pay for B. The trim lapses at 00:15; A is due at noon."""
    frames = {"A": hourly(np.full(24 * 3, 100.0)), "B": hourly(np.full(24 * 5, 100.0))}
    settings = settings_with(
        {"data": {"bar": "1d", "stale_after": "2d"}, "guard.enabled": False},
        {"exit": {"kind": "time_limit", "options": {"after": "36h"}}},
    )
    engine = Engine(Strategy.of(settings, "one", Rotating()), Books(day(2)))
    driver, tape = Driver([engine]), tape_of(frames, DAY)
    for start in range(day(2), day(4), step):
        closes = Forecasts.blank(tape.market.symbols, DAY, start, start + step)
        driver.run({"one": Chunk(tape.market, closes, tape)}, start + step)
    fills = [event for event in engine.books.published.events if isinstance(event, Fill)]
    return [fill.symbol for fill in fills if fill.side == "buy"]


def test_a_trim_that_lapses_frees_its_buy_though_a_time_limit_falls_in_the_same_step():
    assert bought(HOUR) == ["A", "B"]
    assert bought(DAY) == ["A", "B"]
