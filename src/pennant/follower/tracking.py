"""Keeping the follower's status up to date from its rounds."""

import asyncio
import logging
from collections.abc import Mapping
from datetime import datetime, timedelta

from pennant.follower.record import Record
from pennant.follower.status import Status, rows_of
from pennant.following import Client, Market, Steps
from pennant.service.schemas import Portfolio
from pennant.strategy.errors import PennantError

log = logging.getLogger(__name__)

_SIGNAL_HAS_FILLED = timedelta(minutes=3)
"""After a fill, by when the service has recorded its own."""


class Tracker:
    def __init__(
        self, client: Client, title: str, every: float, now: datetime, write_off: float
    ) -> None:
        self._client, self._write_off, ledger = client, write_off, client.ledger
        budget, saved = float(client.terms.budget), Status.read(client.file)
        self.was_killed = bool(saved and saved.is_running)
        self._is_new = saved is None
        record = saved.record if saved else Record(since=now, profit=0, equity=budget)
        self.status = Status(
            title=title, quote=ledger.quote, budget=budget, record=record, every=every
        )

    def update(self, steps: Steps, reply: Portfolio | str, markets: Mapping[str, Market]) -> None:
        client, status, record = self._client, self.status, self.status.record
        ledger = client.ledger
        followed = isinstance(reply, Portfolio) and reply.market == ledger.market
        portfolio = reply if followed and isinstance(reply, Portfolio) else None
        # Halted coins count as they do in the signal's record, or the halt would read as a gap.
        halted = sum(ledger.units(s) * c.price for s, c in ledger.coins.items() if s not in markets)
        status.halted = float(halted) * (1 - self._write_off)
        equity = float(steps.equity) + status.halted
        profit = equity - float(min(client.terms.budget, ledger.funds))
        if self._is_new:  # A ledger of format 1 has a profit, and no record of how it came.
            record.equity, record.profit, self._is_new = equity, profit, False
        prices = {symbol: market.price for symbol, market in markets.items()}
        record.book(client.file.fills(record.booked), prices, ledger.quote)
        record.value(equity, profit, portfolio.live if portfolio else None)
        status.rows = rows_of(ledger, portfolio, markets, record.equity)
        status.signal_bids = len(portfolio.orders) if portfolio else None
        self.save(steps.notes)

    def save(self, notes: list[str]) -> None:
        self.status.notes = notes
        self.status.bids = sum(order.type == "resting" for order in self._client.pending)
        self.status.save(self._client.file)

    async def compare_fills(self, now: datetime) -> None:
        """Ask the service what its own fills cost, once the account has had some."""
        record = self.status.record
        fills = self._client.file.fills(record.compared)[: record.booked - record.compared]
        if not fills or now - fills[0].time < _SIGNAL_HAS_FILLED:
            return
        try:
            signals = (await asyncio.to_thread(self._client.performance)).fills
        except PennantError as error:
            log.debug("The signal's fills cannot be read yet: %s", error)
            return
        young = (n for n, fill in enumerate(fills) if now - fill.time < _SIGNAL_HAS_FILLED)
        record.compare(fills[: next(young, len(fills))], signals)
