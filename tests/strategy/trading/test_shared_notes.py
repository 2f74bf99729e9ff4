"""What one account has worked out serves the next only if it has the same question."""

import numpy as np
import pytest

from pennant.strategy.constraints import Limiter
from pennant.strategy.engine import Books, Engine
from pennant.strategy.market_view import MarketView
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plan import Bids, Plan
from pennant.strategy.trading.bids import RestingBids
from pennant.strategy.trading.book import Book
from tests.strategy.markets import T0, at, market_of, settings_with, told, walk


def deciding(changes):
    market, settings = market_of(walk(2)), settings_with(changes)
    view = MarketView(market, told(market, at(90), at(120)), settings)
    return Engine(Strategy.of(settings, "threshold"), Books(T0)), view


def bids_of(*weights):
    return Plan(bids=Bids(np.full(3, 1e-6), np.array(weights)))


def test_other_bids_or_other_prices_are_judged_afresh():
    engine, view = deciding({})
    first = engine.instruction(view, 0, bids_of(0.1, 0.2, 0.3))
    halted = first._replace(prices=first.prices * [np.nan, 1, 1])
    others = halted._replace(plan=bids_of(0.3, 0.2, 0.1))
    cash = [RestingBids.place(one, 1, 1, 1, 1).cash.tolist() for one in (first, halted, others)]
    assert cash == [[0.1, 0.2, 0.3], [0, 0.2, 0.3], [0, 0.2, 0.1]]


def test_each_account_has_the_impact_of_its_own_terms():
    engine, view = deciding({"costs.impact": 1})
    first = engine.instruction(view, 0, Plan())
    worse = first._replace(settings=settings_with({"costs.impact": 3}))
    assert first.impacts().all()
    assert worse.impacts() == pytest.approx(3 * first.impacts())


def test_a_cap_leaves_each_account_the_room_that_its_own_bids_do():
    engine, view = deciding({"portfolio.caps": {"A": 0.3}})
    bids = RestingBids.place(engine.instruction(view, 0, bids_of(0.1, 0, 0)), 1, 1, 1, 1)
    seen, buy = engine.view(view, 0, Book()), engine.instruction(view, 0, Plan([{"A": 0.5}]))
    books = Book(), Book(bids={"threshold": bids})
    weights = [Limiter(seen, book, buy, 1).fit().targets[0]["A"] for book in books]
    assert weights == pytest.approx([0.3, 0.2])


def test_each_close_has_its_own_spreads():
    _, view = deciding({})
    earlier = view.half_spreads(0)
    assert (view.half_spreads(20) != earlier).all()
    assert (view.half_spreads(0) == earlier).all()
