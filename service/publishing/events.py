"""What the books did, as numbered events and as lines for the log."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import timedelta

from pennant.service.config.schema import Config
from pennant.service.publishing.messages import bids_line, describe, is_short
from pennant.service.publishing.orders import line_prices, orders_of
from pennant.service.schemas import Event, MarketKind
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.times import SECOND, iso, to_datetime
from pennant.strategy.trading.events import BidsPlaced, BidsWithdrawn, Signal
from pennant.strategy.trading.position import Position
from pennant.strategy.wording import exit_name

AT_MARKET = ("buy", "sell", "resize")
_FOR_SHORTS = {"sell": "short", "buy": "cover"}


class Announcer:
    """Numbers the events. Each strategy has its own sequence, and so has the portfolio."""

    def __init__(
        self,
        market: MarketKind,
        config: Callable[[], Config],
        known: Mapping[str, Sequence[Event]],
        memory: int = 0,
    ) -> None:
        """An order is remembered for `memory` after it has expired, however many follow it."""
        self._market, self._config, self._memory = (
            market,
            config,
            timedelta(seconds=memory / SECOND),
        )
        self.last: dict[str, Event] = {}
        self._orders: dict[str, tuple[Event, ...]] = {}
        self.events: list[tuple[str, Event]] = []
        """The events that have yet to be journalled."""
        self.lines: list[str] = []
        for name, events in known.items():
            for event in events:
                self.add(name, event)
        self.events = []

    def draft(self) -> "Announcer":
        """Return a copy, to be thrown away if its new events cannot be journalled."""
        draft = copy(self)
        draft.last, draft._orders = dict(self.last), dict(self._orders)
        draft.events, draft.lines = self.events[:], self.lines[:]
        return draft

    def last_id(self, name: str) -> int:
        return self.last[name].id if name in self.last else 0

    def orders(self, name: str, now: int, grace: int = 0) -> list[Event]:
        """List the orders at market that are valid, or were within `grace`, oldest first.

        An order that a bad stamp dated ahead is not valid.
        """
        ended, ahead = to_datetime(now - grace), to_datetime(now + self._config().signals.valid_for)
        return [e for e in self._orders.get(name, ()) if e.valid_until > ended and e.time <= ahead]

    def add(self, name: str, event: Event) -> None:
        self.last[name] = event
        # A client whose bid did not fill would take the resize of that position for a buy.
        if event.action in AT_MARKET and not (event.from_bid and event.action == "resize"):
            ended = event.time - self._memory
            kept = (one for one in self._orders.get(name, ()) if one.valid_until >= ended)
            self._orders[name] = (*kept, event)
        self.events.append((name, event))

    def signal(self, name: str, signal: Signal, position: Position | None = None) -> None:
        """Announce an order at market. For a close, `position` gives its result."""
        closes, entries = signal.effect == "close", signal.entries or signal.prices
        closed = position if closes and position and position.filled else None
        result = _result(closed) if closed else None
        targets, stops = line_prices(signal.lines, {} if closes else entries, signal.weights)
        event = Event(
            id=self.last_id(name) + 1,
            time=to_datetime(signal.time),
            action="fill" if signal.reason == "bid" else signal.action,
            effect=signal.effect,
            weights=signal.weights,
            prices=signal.prices,
            reason=signal.reason,
            position_id=signal.position_id,
            market=self._market,
            valid_until=to_datetime(signal.time + self._config().signals.valid_for),
            late=signal.late,
            strategy=signal.strategy,
            stop_prices=stops,
            target_prices=targets,
            from_bid=signal.from_bid,
            reduces=signal.reduces,
            sides=signal.sides,
            previous_weights=signal.previous_weights,
            entry_prices=closed.entry_prices if closed else {},
            net_return=result,
        )
        self.add(name, event)
        short = is_short(signal.weights)
        if closes:
            detail = f"  {exit_name(signal.reason, short)}{' (late)' * signal.late}"
            detail += f", about {result:+.2%} after costs" if closed else ""
        else:
            levels = {"take-profit": signal.lines.take_profit, "stop-loss": signal.lines.stop_loss}
            shown = ", ".join(f"{n} {x:+.2%}" for n, x in levels.items() if x is not None)
            detail = f"  {shown}" * bool(shown)
        word = _FOR_SHORTS.get(event.action, event.action) if short else event.action
        self.say(name, word.upper(), signal.time, describe(signal.weights) + detail)

    def bids(self, name: str, change: BidsPlaced | BidsWithdrawn) -> None:
        orders = orders_of(change.strategy, replace(change.bids, cash=change.cash))
        lapses = change.time + self._config().signals.valid_for
        event = Event(
            id=self.last_id(name) + 1,
            time=to_datetime(change.time),
            action="bids" if isinstance(change, BidsPlaced) else "withdraw",
            weights={order.symbol: order.weight for order in orders},
            prices={order.symbol: order.price for order in orders},
            reason=change.reason,
            position_id=0,
            market=self._market,
            valid_until=orders[0].valid_until if orders else to_datetime(lapses),
            late=False,
            strategy=change.strategy,
            stop_prices={order.symbol: order.stop_price for order in orders if order.stop_price},
            target_prices={one.symbol: one.target_price for one in orders if one.target_price},
            orders=orders,
        )
        self.add(name, event)
        self.say(name, event.action.upper(), change.time, bids_line(event))

    def say(self, name: str, word: str, time: int, text: str) -> None:
        """Add a line to the log, except for the portfolio, which only repeats its strategies."""
        if name != PORTFOLIO:
            self.lines.append(f"{word:5} {iso(time)[:19]}Z  {text}  [{name}]")


def _result(position: Position) -> float:
    """A trade's return as it stood at its closing signal, whether or not that has filled since."""
    at_signal = position.sell.net_return if position.sell else None
    return position.net_return if at_signal is None else at_signal + position.funding_return
