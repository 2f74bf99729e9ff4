"""The engine, with what only a running service has to mind: the time, and the exchange's rules."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pennant.service.feeds.listing import Listing
from pennant.service.publishing.orders import BidsChange, orders_of
from pennant.service.state.live_state import PendingDecision
from pennant.service.state.strategy_group import catches_up
from pennant.strategy.checks import Check
from pennant.strategy.engine import Books, Decision, Engine
from pennant.strategy.market_view import MarketView
from pennant.strategy.parts import Strategy
from pennant.strategy.plan import Plan
from pennant.strategy.plugins import Caller
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.trading.events import Event
from pennant.strategy.trading.sizing import Instruction

News = dict[str, list[Event | BidsChange]]
"""What each published book has done, in order."""

ON_TIME = "on_time"


@dataclass(frozen=True)
class CatchUp:
    """A close that is past is decided on now, and its orders are placed now."""

    time: int
    prices: Mapping[str, float]


@dataclass(frozen=True)
class Terms:
    listings: Mapping[str, Listing] | None = None
    """None where there is no exchange to reject a bid."""
    unavailable: Collection[str] = ()
    """Coins that cannot be bought."""
    catching_up: Mapping[str, CatchUp] = field(default_factory=dict)
    """By strategy."""
    halted: Collection[str] = ()
    """Those that cannot be sold either."""


class ServingEngine(Engine):
    def __init__(
        self, strategy: Strategy, books: Books, caller: Caller, terms: Terms, news: News
    ) -> None:
        super().__init__(strategy, books, caller)
        self._terms, self._news = terms, news
        self._catching_up = terms.catching_up.get(strategy.name)
        self.pending_decision: PendingDecision | None = None
        """None until it has come to a close."""

    def decide(self, market: MarketView, row: int, vetoes: Sequence[Check] = ()) -> Decision | None:
        name, books, time = self.strategy.name, self.books, market.times[row]
        start, failed = books.start, {one.name for one in vetoes if not one.passed}
        if self._catching_up:
            books.start, time = 0, self._catching_up.time
        if catches_up(self.strategy) and time >= books.start:
            self.pending_decision = "decision" if ON_TIME in failed else "buys" if failed else ""
            if (
                self.pending_decision == "decision"
            ):  # Its orders would fill at prices that are gone.
                books.start = time + 1
        published = {name: books.published}
        if self.followers:
            published[PORTFOLIO] = self.followers[0].book
        before = {strategy_state: book.bids.get(name) for strategy_state, book in published.items()}
        decision = super().decide(market, row, vetoes)
        books.start = start
        for strategy_state, book in published.items():
            self._news[strategy_state] += book.take_events()
            old, new = before[strategy_state], book.bids.get(name)
            if new is not old and (bids := new or old) and bids.valid_until > time:
                orders = orders_of(name, bids, bids.terms.equity)
                self._news[strategy_state].append(BidsChange(time, name, orders, "rule", bool(new)))
        return decision

    def instruction(self, market: MarketView, row: int, plan: Plan) -> Instruction:
        instruction, terms = super().instruction(market, row, plan), self._terms
        symbols, prices, time = instruction.symbols, instruction.prices, instruction.time
        if now := self._catching_up:
            latest = np.array([now.prices.get(symbol, np.nan) for symbol in symbols])
            prices, time = np.where((prices > 0) & (latest > 0), latest, prices), now.time
        if terms.unavailable:
            prices = np.where([symbol in terms.unavailable for symbol in symbols], np.nan, prices)
        if terms.halted:
            targets = [one for one in plan.targets if not one.keys() <= set(terms.halted)]
            plan = replace(plan, targets=targets)
        if plan.bids and terms.listings is not None:
            wanted = zip(symbols, plan.bids.prices.tolist(), prices.tolist(), strict=True)
            allowed = [
                (listing := terms.listings.get(symbol)) and listing.bid(price, last)
                for symbol, price, last in wanted
            ]
            plan = replace(plan, bids=replace(plan.bids, prices=np.array(allowed, float)))
        return replace(instruction, time=time, plan=plan, prices=prices)
