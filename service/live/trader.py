"""The engine with a memory: what it does becomes events and journal entries."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from pennant.strategy.outlook import Outlook
from pennant.strategy.position import Position, Reason, SellSignal

from pennant.service.config.schema import Config
from pennant.service.live.entry import DecisionRow, Entry
from pennant.service.live.journal import Journal
from pennant.service.live.ledger import copy_of, position_id
from pennant.service.schemas import ClosedTrade, Event, MarketKind, Span, SpanCause
from pennant.strategy.arrays import Floats
from pennant.strategy.checks import Check, all_pass
from pennant.strategy.engine import Books, Decision, Engine, Trade
from pennant.strategy.errors import PennantError
from pennant.strategy.tape import Tape
from pennant.strategy.times import from_datetime, iso, to_datetime

log = logging.getLogger(__name__)

_BUY_WAIT_SECONDS = 10


class Trader:
    """Nothing that it has done may be shown to anyone before `commit` has returned."""

    def __init__(self, journal: Journal, market: MarketKind, config: Callable[[], Config]) -> None:
        self._journal, self._market, self._config = journal, market, config
        self.ledger, self.last_event = journal.load()
        self.engine = Engine(config().strategy, self.ledger.books)
        self._open = self.ledger.open_trades
        self._entry = Entry()
        self._lines: list[str] = []
        self._unsaved = False
        if sell := journal.unwritten_sell():
            self._recall(sell)

    @property
    def open_trades(self) -> list[Trade]:
        return self._open

    def spans(self) -> list[Span]:
        return self._journal.spans()

    def stands_until(self, now: int) -> int:
        """When the last event lapses. One that a bad stamp has dated ahead does not stand."""
        last = self.last_event
        if last is None or from_datetime(last.time) > now + self._config().signals.valid_for:
            return 0
        return from_datetime(last.valid_until)

    def rebase(self, basis: str, since: int) -> None:
        """Start a new paper record, to be warmed up to `since`. What is held stays as it is."""
        ledger, books = self.ledger, self.ledger.books
        books.start = max(books.start, ledger.decided + 1, since + 1)
        books.trades = [replace(t, paper=False) for t in books.trades if t.real or t.bare]
        ledger.basis, ledger.warm, ledger.decided = basis, False, since
        self._open, self._unsaved = ledger.open_trades, True

    def adopt(self, paper: Books) -> None:
        books = self.ledger.books
        books.trades += paper.trades
        books.record = paper.record
        self._open, self.ledger.warm, self._unsaved = self.ledger.open_trades, True, True

    def follow(self, tape: Tape, until: int) -> None:
        stages = [_stage(trade.position) for trade in self._open]
        self.engine.follow(tape, until)
        self.ledger.followed = max(self.ledger.followed, until)
        if stages != [_stage(trade.position) for trade in self._open]:
            self._take_stock()

    def would_sell(self, tape: Tape, until: int) -> bool:
        if (held := self.ledger.held) is None:
            return False
        trial = copy_of(held)
        trial.follow(tape, until)
        return trial.sell is not None

    def resume(self, now: int) -> None:
        """A real exit that is found before `now` will be issued at `now`, marked late."""
        self.engine.resume(now)
        self._open = self.ledger.open_trades

    def sell_as(self, sold: Position) -> None:
        """Take a copy of the held position that has met its exit off the tape of ordered trades.

        The paper and bare books stay on that tape.
        """
        self.resume(0)
        next(t for t in self._open if t.real and not t.position.sell).position = sold
        self._take_stock()

    def forget_after(self, time: int) -> None:
        """The ledger has been set back to this time. Do the same to the journal's other tables."""
        kept = {id(trade) for trade in self.ledger.books.trades}
        self._open = [trade for trade in self._open if id(trade) in kept]
        self._entry.forget_after = time
        self._take_stock()

    def sell_if_due(self, now: int) -> None:
        """With no prices to go by, an exit that is already known to be due must still go out."""
        if position := self.ledger.held:
            self.resume(now)
            position.expire(now)
            if position.sell:
                self._take_stock()

    def decide(
        self,
        outlook: Outlook,
        follow: Callable[[], None],
        until: int,
        vetoes: Callable[[int], list[Check]],
    ) -> None:
        """Decide at each new row, and `follow` whatever is bought up to `until`."""
        times, settings = outlook.times, self.engine.settings
        prices = outlook.market.prices(times[0], times[-1] + 1, settings.data.stale_after)
        for row, time in enumerate(times):
            if time <= self.ledger.decided:
                continue
            objections = vetoes(time)
            decision = self.engine.decide(outlook, row, objections)
            self.ledger.decided, self._unsaved = time, True
            self._entry.decisions.append(_row(decision, outlook, row, prices[row]))
            if decision.flat:
                self.ledger.reasons = decision.checks
            if trade := decision.trade:
                self._opened(trade, decision.checks, objections)
                follow()
        self._entry.forget_before = times[-1] - self._config().signals.keep_decisions
        self._value(outlook.symbols, prices, until)

    def finish(self, end: int) -> None:
        """End as a backtest does: whatever is open is sold at the last prices."""
        for trade in self._open:
            trade.position.abandon(end)
        self._take_stock()
        self._value((), np.empty((0, 0)), end)
        self.ledger.finished = True

    def mark(self, start: int, end: int, cause: SpanCause) -> None:
        """Note a span that a backtest may not repeat. It is saved with the next change."""
        spans = self._entry.spans
        if spans and spans[-1][2] == cause and start <= spans[-1][1]:
            before = spans.pop()
            start, end = min(start, before[0]), max(end, before[1])
        spans.append((start, end, cause))

    def commit(self, always: bool = False) -> None:
        """Journal all that has happened. Live, a sell does not wait for a journal that fails."""
        if not (self._unsaved or always):
            return
        if self._market == "live":
            self._journal.keep(self.ledger, self._entry)
        else:
            self._journal.write(self.ledger, self._entry)
        self._journalled()

    def _journalled(self) -> None:
        for line in self._lines:
            log.info("%s", line)
        self._entry, self._lines, self._unsaved = Entry(), [], False

    def _recall(self, sell: Event) -> None:
        """Clients have seen this sell, so it stands, under its own id."""
        assert self.ledger.held
        sold = copy_of(self.ledger.held)
        reason = cast(Reason, sell.reason)
        sold.sell = SellSignal(from_datetime(sell.time), reason, sell.prices, sell.late)
        self.last_event = sell
        self._entry.events.append(sell)
        self.sell_as(sold)

    def _buy(self, trade: Trade) -> None:
        """Only a buy that is on disk is published: after a crash, its sell must still come."""
        position, before = trade.position, self.last_event
        time, lines = position.signal_time, position.triangle
        prices = {leg.symbol: leg.signal_price for leg in position.legs}
        self._announce(position, time, self.engine.settings.rule.entry, prices)
        if self._market == "live":
            try:
                self._journal.write(self.ledger, self._entry, _BUY_WAIT_SECONDS)
            except PennantError as error:
                log.error("A buy was not published: %s", error)
                self._entry = replace(self._entry, events=self._entry.events[:-1])
                *others, row = self._entry.decisions
                self._entry.decisions = [*others, row._replace(outcome="paper")]
                self._entry.spans = [*self._entry.spans, (time, time + lines.apex, "missed_buy")]
                self.last_event, trade.real = before, False
                return
            self._journalled()
        self._lines.append(
            f"BUY   {iso(time)}  {describe(position.weights)}  lines "
            f"{lines.profit_line:+.2%} / {lines.loss_line:+.2%}"
        )
        self._unsaved = True

    def _opened(self, trade: Trade, checks: list[Check], vetoes: list[Check]) -> None:
        self._open.append(trade)
        position = trade.position
        time, failed = position.signal_time, [one for one in checks if not one.passed]
        if trade.real:
            self._buy(trade)
        elif trade.bare:
            why = ", ".join(one.name for one in failed) or "the open position"
            self._lines.append(f"paper {iso(time)}  {describe(position.weights)}  stopped by {why}")
            if all_pass([one for one in failed if one not in vetoes]):
                self.mark(time, time + position.triangle.apex, "missed_buy")

    def _take_stock(self) -> None:
        """Announce a sell that has been ordered, and book the trades that have ended."""
        self._unsaved = True
        for trade in self._open:
            position, sell, last = trade.position, trade.position.sell, self.last_event
            if sell is None:
                continue
            if trade.bare:
                self.ledger.bare_sold_at = sell.time
            if (
                trade.real
                and last
                and (last.action, last.position_id) == ("buy", position_id(position))
            ):
                self._announce(position, sell.time, sell.reason, sell.prices)
                self._lines.append(
                    f"SELL  {iso(sell.time)[:19]}Z  {describe(position.weights)}  {sell.reason}"
                    f"{' (late)' * sell.late}, about {position.net_return:+.2%} after costs"
                )
            if position.closed_at is not None and (trade.real or trade.bare):
                self.ledger.worth *= 1 + position.net_return * trade.real
                self.ledger.bare_worth *= 1 + position.net_return * trade.bare
                self._entry.trades.append(_closed(trade))
        self._open = self.ledger.open_trades

    def _announce(self, position: Position, time: int, why: str, prices: dict[str, float]) -> None:
        self.last_event = Event(
            id=self.last_event.id + 1 if self.last_event else 1,
            time=to_datetime(time),
            action="sell" if position.sell else "buy",
            weights=position.weights,
            prices=prices,
            reason=why,
            position_id=position_id(position),
            market=self._market,
            valid_until=to_datetime(time + self._config().signals.valid_for),
            late=bool(position.sell and position.sell.late),
        )
        self._entry.events.append(self.last_event)

    def _value(self, symbols: Sequence[str], prices: Floats, time: int) -> None:
        """Add a point to the curves. What is held counts at what selling it would bring."""
        ledger, costs = self.ledger, self.engine.settings.costs
        ledger.basket = basket = ledger.basket or dict.fromkeys(symbols)
        for symbol, column in zip(symbols, prices.T, strict=True):
            if symbol in basket and len(seen := column[~np.isnan(column)]):
                basket[symbol] = (basket[symbol] or seen.tolist())[0], seen.item(-1)
        kept = (1 - costs.fee) * (1 - costs.slippage) / (1 + costs.fee) / (1 + costs.slippage)
        shares = [kept * ends[1] / ends[0] if ends else 1.0 for ends in basket.values()]
        self._entry.worth = (
            time,
            ledger.worth * (1 + sum(t.position.net_return for t in self._open if t.real)),
            ledger.bare_worth * (1 + sum(t.position.net_return for t in self._open if t.bare)),
            sum(shares) / len(shares) if shares else 1.0,
        )


def describe(weights: dict[str, float]) -> str:
    largest = sorted(weights, key=weights.__getitem__, reverse=True)
    more = f" and {len(largest) - 4} more" if len(largest) > 4 else ""
    return ", ".join(f"{weights[symbol]:.0%} {symbol}" for symbol in largest[:4]) + more


def _stage(position: Position) -> tuple[object, ...]:
    return position.filled, position.entry_time, position.sell, position.closed_at


def _closed(trade: Trade) -> ClosedTrade:
    position = trade.position
    assert position.sell and position.exit_time is not None
    return ClosedTrade(
        position_id=position_id(position),
        signal_time=to_datetime(position.signal_time),
        exit_time=to_datetime(position.exit_time),
        weights=position.weights,
        reason=position.sell.reason,
        gross_return=position.gross_return,
        net_return=position.net_return,
        real=trade.real,
    )


def _row(decision: Decision, outlook: Outlook, row: int, prices: Floats) -> DecisionRow:
    if trade := decision.trade:
        outcome = "buy" if trade.real else "paper"
    else:
        outcome = "wait" if decision.flat else "hold"
    fitted = outlook.forecasts.fit_times[row]
    figures = zip(prices.tolist(), outlook.forecasts.values[row].tolist(), strict=True)
    inputs = {
        symbol: [price, round(up, 8), round(drop, 8)]
        for symbol, (price, (up, drop)) in zip(outlook.symbols, figures, strict=True)
        if up == up
    }
    checks = {one.name: [one.value, one.needs, one.limit, one.passed] for one in decision.checks}
    return DecisionRow(
        decision.time,
        outcome,
        next((fit.id for fit in outlook.forecasts.fits if fit.time == fitted), None),
        *(json.dumps(part, separators=(",", ":")) for part in (inputs, checks)),
    )
