"""What the replies say of a position that was partly sold."""

import pytest

from pennant.service.config.loading import ConfigSource
from pennant.service.publishing.events import Announcer
from pennant.service.publishing.position_view import position_view, sale_view
from pennant.strategy.trading.events import Signal
from tests.strategy.markets import at, candles
from tests.strategy.trading.scripts import played

STOP = {"exit.kind": "lines", "exit.options": {"stop_loss": 0.5}}


def trimmed_and_topped_up(sold_at=99):
    """1 is put in at 100, 1.8 is taken out at 200, and 0.8 more is put in at 160."""
    prices = candles(100, 100, 200, 200, 200, 160, 160, 160, *[120] * 4, 110, 110)
    answers = {1: {"A": 1}, 3: {"A": 0.1}, 6: {"A": 0.96 / 1.96}, sold_at: {}}
    return played({"A": prices}, answers, STOP, bars=14)


def test_its_price_return_path_and_stop_are_those_of_the_whole_trade():
    view = position_view(trimmed_and_topped_up().trades[0], at(14))
    assert view.entry_prices == {"A": pytest.approx(1.8 / 0.015)}
    assert view.gross_return == pytest.approx(0.006 * 110 / 1.8)
    assert view.path[-1][1] == view.path[-2][1] == round(view.gross_return, 5)
    assert view.stop_prices == {"A": pytest.approx(0.5 * 0.9 / 0.006)}
    assert view.loss_line == pytest.approx(0.006 * 75 / 1.8)


def test_its_sale_ends_at_the_whole_trades_return_at_the_sell_signal():
    sold = sale_view(trimmed_and_topped_up(sold_at=12).trades[0]).position
    assert sold.path[-1][1] == round(sold.gross_return, 5) == pytest.approx(0.006 * 120 / 1.8)


def test_a_resize_event_gives_the_stop_that_will_really_sell():
    announcer = Announcer("simulated", ConfigSource().load, {})
    for event in trimmed_and_topped_up().events:
        if isinstance(event, Signal):
            announcer.signal("own", event)
    stops = [(event.action, event.stop_prices["A"]) for _, event in announcer.events]
    assert stops == [("buy", 50), ("resize", pytest.approx(50)), ("resize", pytest.approx(75))]
