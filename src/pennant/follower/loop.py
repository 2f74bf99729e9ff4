"""The follower's rounds: read the account and the signal, then send what the client gives."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

import httpx

from pennant.follower.account import Account, HoldsPerpetuals, Requests
from pennant.follower.alerts import Alerts
from pennant.follower.binance_perpetuals import BinancePerpetuals
from pennant.follower.exchange import Exchange, Failure, Refusal
from pennant.follower.status import Tracker
from pennant.following import Client, Order, Report, Statement, Steps
from pennant.service.schemas import Portfolio
from pennant.strategy.errors import PennantError

T = TypeVar("T")
log = logging.getLogger(__name__)

_SOON_SECONDS = 1.0
_MINUTE_SECONDS = 60
_PAIRS_SECONDS = 300
_STOP_SECONDS = 45
"""Longer than a bid whose request timed out can take to arrive."""
_DAILY_AT = timedelta(minutes=10)
"""After midnight UTC. At midnight itself the bids are being renewed, and nothing is in step."""


class Follower:
    def __init__(
        self,
        exchange: Exchange,
        account: Account,
        client: Client,
        alerts: Alerts,
        tracker: Tracker,
        heartbeat: str | None = None,
    ) -> None:
        self._exchange, self._account, self._client = exchange, account, client
        self._alerts, self._tracker, self._heartbeat = alerts, tracker, heartbeat
        self._margin = account if isinstance(account, HoldsPerpetuals) else None
        self._placing: Requests[Report | None] = Requests()
        self._cancelling: Requests[bool] = Requests()
        self._last_steps: Steps | None = None
        self._may_be_halted = False
        self._worked = asyncio.Event()
        self._pairs_read_at = time.monotonic()
        last_ran = client.ledger.as_of if client.ledger.last_event_id else exchange.now()
        self._day = (last_ran - _DAILY_AT).date()

    async def run(self, stop: asyncio.Event) -> list[Order]:
        """Follow until `stop` is set, then withdraw the bids. Gives any that may still rest."""
        chores = self._read_pairs, self._send_heartbeat, self._compare_fills
        tasks = [asyncio.create_task(_every_minute(chore)) for chore in chores]
        try:
            while not stop.is_set():
                wait = await self._try_round()
                with suppress(TimeoutError):
                    async with asyncio.timeout(max(wait, 0.001)):
                        await stop.wait()
        except PennantError:  # The ledger cannot be written, so nothing would sell a bid's fill.
            await self._withdraw_bids()
            raise
        finally:
            for task in tasks:
                task.cancel()
        return await self._withdraw_bids()

    async def _try_round(self) -> float:
        """Gives the seconds until the next round."""
        every, exchange = self._tracker.status.every, self._exchange
        try:
            if await self._round():
                return min(every, _SOON_SECONDS)  # The next orders may be waiting for these.
        except PennantError:
            raise
        except Exception as error:  # A reply that makes no sense must not end the exits.
            log.debug("The round failed", exc_info=True)
            steps = self._last_steps
            notes = [f"The exchange cannot be read, so nothing is traded: {_cause(error)}"]
            self._tracker.save(notes := notes + (steps.notes if steps else []))
            self._alerts.review(notes)
            return max(min(every, 5 * _SOON_SECONDS), exchange.resume_at - time.monotonic())
        now, lots = exchange.now(), self._client.ledger.lots.values()
        due = [
            (lot.sell_by - now).total_seconds() for lot in lots if lot.sell_by and not lot.closed
        ]
        return min([max(every, exchange.limit.rest if exchange.limit else 0), *due])

    async def _round(self) -> bool:
        """Gives whether the exchange took any order or cancellation."""
        client, account, exchange = self._client, self._account, self._exchange
        perpetuals, unread = account if isinstance(account, BinancePerpetuals) else None, []

        async def read(reading: Awaitable[T]) -> T | None:
            """Real perpetuals can still be closed after a failure, with reduce-only orders."""
            try:
                return await reading
            except Exception as error:
                if not (perpetuals and client.ledger.coins):
                    raise
                unread.append(f"The exchange cannot be read, so it only closes: {_cause(error)}")
                return None

        await self._collect()
        asked = [order for order in client.pending if order.id not in self._placing]
        reports = await read(account.reports(asked))
        if perpetuals and reports is None:
            reports = await perpetuals.look_up(asked, {})
        reply = await asyncio.to_thread(client.ask)
        balances, markets, statement = await asyncio.gather(
            read(account.balances()),
            read(exchange.markets(self._symbols(reply))),
            read(self._statement()),
        )
        if markets is None:
            markets = exchange.markets_at({s: c.price for s, c in client.ledger.coins.items()})
        if unread:
            statement = Statement(positions=None)
        steps = client.steps(reports or [], balances or {}, markets, reply, statement)
        steps = self._last_steps = steps.model_copy(update={"notes": unread[:1] + steps.notes})
        self._may_be_halted = isinstance(reply, Portfolio) and bool(markets.keys() & reply.halted)
        for order in steps.place:
            if order.type == "market":
                self._placing.start(order.id, self._place(order))
        for order in steps.cancel:
            self._withdraw(order)
        for order in steps.place:
            if order.type != "market":
                self._placing.start(order.id, self._place(order))
        self._tracker.update(steps, reply, markets)
        self._alerts.review(steps.notes, steps.warnings)
        self._send_daily_line()
        if not unread:
            self._worked.set()
        return await self._collect()

    def _symbols(self, reply: Portfolio | str) -> set[str]:
        """The pairs whose prices a round needs. BNB's values the fees that are paid in it."""
        ledger = self._client.ledger
        symbols = ledger.symbols | {f"BNB{ledger.quote}"}
        if isinstance(reply, Portfolio):
            symbols.update(*(one.weights for one in reply.positions))
            symbols.update(order.symbol for order in reply.orders)
        return symbols

    async def _statement(self) -> Statement | None:
        return await self._margin.statement(self._client.ledger) if self._margin else None

    async def _collect(self) -> bool:
        """Book what has been heard of the orders sent. Gives whether the exchange took any."""
        if not (self._placing or self._cancelling):
            return False
        placed, cancelled = await asyncio.gather(
            self._placing.collect(), self._cancelling.collect()
        )
        if reports := [report for report in placed if report]:
            self._client.record(reports)
        return any(cancelled) or any(report.state != "refused" for report in reports)

    async def _place(self, order: Order) -> Report | None:
        """An order is never sent twice: after a time-out, the next rounds look for it."""
        try:
            report = await self._account.place(order)
        except Refusal as refusal:
            log.warning("Refused: %s: %s", order, refusal)
            return Report(id=order.id, state="refused", reason=str(refusal))
        except Exception as error:
            log.warning("No word of the order to %s: %s", order, error)
            return None
        unfilled = report.state == "ended" and not report.filled
        log.info("%s%s", "Not filled: " * unfilled, order)
        return report

    def _withdraw(self, order: Order) -> None:
        async def cancel() -> bool:
            try:
                await self._account.cancel(order)
            except Exception as error:
                log.warning("Not cancelled: %s: %s", order, error)
                return False
            log.info("cancel %s", order)
            return True

        if order.id not in self._placing and order.id not in self._cancelling:
            self._cancelling.start(order.id, cancel())

    async def _withdraw_bids(self) -> list[Order]:
        """Cancel until the exchange shows that no bid rests, since nothing would sell its fill."""
        client, deadline = self._client, time.monotonic() + _STOP_SECONDS
        bids = [order for order in client.pending if order.type == "resting"]
        if bids:
            log.info("Stopping once its bids are cancelled, within %d seconds", _STOP_SECONDS)
        while time.monotonic() < deadline and (bids or self._placing):
            with suppress(Exception):
                for order in bids:
                    self._withdraw(order)
                await self._collect()
            with suppress(Exception):
                asked = [order for order in client.pending if order.id not in self._placing]
                reports = await self._account.reports(asked)
                ended = {report.id for report in reports if report.state == "ended"}
                bids = [order for order in bids if order.id not in ended]
                client.record(reports)
            if bids := [order for order in bids if order.id in client.ledger.tickets]:
                await asyncio.sleep(_SOON_SECONDS)
        return bids

    def _send_daily_line(self) -> None:
        if (today := (self._exchange.now() - _DAILY_AT).date()) > self._day:
            status, self._day = self._tracker.status, today
            lines = [status.verdict(), *status.summary(), status.holdings()]
            log.info("%s", " ".join(lines))
            self._alerts.send("Daily summary", *lines, *status.notes)

    async def _read_pairs(self) -> None:
        """Pairs are listed, halted and resumed. While there is a warning, one may be waited for."""
        troubled = self._may_be_halted or (self._last_steps and self._last_steps.warnings)
        every = _SOON_SECONDS if troubled else _PAIRS_SECONDS
        if time.monotonic() - self._pairs_read_at >= every:
            await self._exchange.load_pairs()
            self._pairs_read_at = time.monotonic()

    async def _send_heartbeat(self) -> None:
        if url := self._heartbeat:
            await self._worked.wait()
            self._worked.clear()
            try:
                (await asyncio.to_thread(httpx.get, url, timeout=10)).raise_for_status()
            except httpx.HTTPError as error:  # Its text has the URL, which may hold a secret.
                log.warning("The heartbeat was not taken (%s)", type(error).__name__)

    async def _compare_fills(self) -> None:
        await self._tracker.compare_fills(self._exchange.now())


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, Failure) else f"its reply made no sense ({error!r})"


async def _every_minute(chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except Exception as error:
            log.warning("%s; trying again in a minute", error)
        await asyncio.sleep(_MINUTE_SECONDS)
