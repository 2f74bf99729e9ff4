"""A spot account on Kraken. ccxt signs the requests, and the replies are read as they come."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import chain
from typing import Any

from pennant.follower.account import Key, PastOrder, Requests
from pennant.follower.exchange import Exchange, Failure, RateLimit, Refusal, from_seconds, number
from pennant.following.account import ZERO, Balance, Order, Report, plain
from pennant.following.rebalance import ID_PREFIX

log = logging.getLogger(__name__)

_PAGE = 50
_MOST_TRADES = 2000
"""How far back a lost ledger is looked for. Kraken gives 50 trades in six seconds."""
_TURN_SECONDS = 1.0
_PERMISSIONS = {
    "query-funds": "Query Funds",
    "query-open-trades": "Query Open Orders & Trades",
    "query-closed-trades": "Query Closed Orders & Trades",
    "modify-trades": "Create & Modify Orders",
    "close-trades": "Cancel/Close Orders",
}
_PAUSES = {"EAPI:Rate limit": 10, "EGeneral:Too many": 10, "EGeneral:Temporary lockout": 900}
_REFUSALS = (
    *("EOrder:", "EAPI:", "EAccount:", "EAuth:", "EQuery:", "ETrade:", "EService:Market in"),
    *("EGeneral:Invalid", "EGeneral:Permission", *_PAUSES),
)
"""After any other error, such as `EService:Unavailable`, an order may have been placed."""


class Kraken(Exchange):
    def __init__(self, name: str, quote: str, url: str | None = None) -> None:
        super().__init__(name, quote, url)
        self.api.enableRateLimit = False
        self.api.nonce = lambda: int(self.now().timestamp() * 1000)
        # The lowest tier's counter holds 15 and falls by 0.33 a second. Orders do not add to it.
        self.limit: RateLimit = RateLimit(burst=12, rate=0.33)
        self._public_limit, self._turn = RateLimit(burst=3, rate=0.7), asyncio.Lock()
        self._look_ups: Requests[list[Report]] = Requests()

    async def key(self) -> Key:
        key = await self._signed(1, "GetApiKeyInfo")
        lacks = [label for name, label in _PERMISSIONS.items() if name not in key["permissions"]]
        pair = self.pairs[self.usual_symbol]["id"]
        fees = {} if lacks else (await self._signed(1, "TradeVolume", pair=pair))["fees"]
        return Key(
            account=f"{self.name} {key['iban']}",
            fee=max((float(number(one["fee"]) / 100) for one in fees.values()), default=0),
            may_withdraw="withdraw-funds" in key["permissions"],
            lacks=lacks,
        )

    async def reports(self, pending: Sequence[Order]) -> list[Report]:
        """Orders are looked up together, since Kraken allows only one request in three seconds."""
        found = [*map(self._report, await self._open_orders())]
        still_open = {report.id for report in found}
        if (ended := [one for one in pending if one.id not in still_open]) and not self._look_ups:
            self._look_ups.start("ended", self._look_up(ended))
        return [*chain(*await self._look_ups.collect()), *found]

    async def balances(self) -> dict[str, Balance]:
        """Kraken Rewards moves a coin to a name like `ETH.F`, from which it is traded as before.

        Staked coins have other endings, and cannot be traded.
        """
        totals: dict[str, Decimal] = defaultdict(Decimal)
        locked = totals.copy()
        for name, row in (await self._signed(1, "BalanceEx")).items():
            coin = self.api.safe_currency_code(name.removesuffix(".F"))
            totals[coin] += number(row["balance"])
            locked[coin] += number(row.get("hold_trade"))
        return {
            coin: Balance(free=max(total - locked[coin], ZERO), total=max(total, ZERO))
            for coin, total in totals.items()
        }

    async def place(self, order: Order) -> Report:
        terms = {
            "pair": self.pairs[order.symbol]["id"],
            "type": order.side,
            "ordertype": "limit" if order.price else "market",
            "volume": plain(order.amount),
            "cl_ord_id": order.id,
            "oflags": "fciq,post" if order.type == "resting" else "fciq",  # Fees in the quote.
            "stptype": "cancel-newest",  # Spares a resting order of the user's that this one meets.
        }
        if order.price:
            terms |= {"price": plain(order.price), "timeinforce": "IOC"}
        if order.valid_until:  # So it ends on time even if the follower has died.
            terms |= {"timeinforce": "GTD", "expiretm": str(int(order.valid_until.timestamp()))}
        reply = await self._signed(0, "AddOrder", **terms)
        return Report(id=order.id, state="open", exchange_id=reply["txid"][0])

    async def cancel(self, order: Order) -> None:
        await self._signed(0, "CancelOrder", cl_ord_id=order.id)

    async def cancel_strays(self) -> None:
        for row in await self._open_orders():
            if row["cl_ord_id"].startswith(ID_PREFIX):
                await self._signed(0, "CancelOrder", txid=row["txid"])

    async def past_orders(self, symbols: Sequence[str], since: datetime) -> list[PastOrder]:
        """They are found from the trades, since far more bids never fill than do."""
        ids = {self.pairs[s][key]: s for s in symbols for key in ("id", "altname")}
        trades: list[Any] = []
        for offset in range(0, _MOST_TRADES if symbols else 0, _PAGE):
            terms = {"start": int(since.timestamp()), "ofs": offset}
            page = (await self._signed(2, "TradesHistory", **terms))["trades"]
            trades += page.values()
            if len(page) < _PAGE:
                break
        numbers = sorted({trade["ordertxid"] for trade in trades if trade["pair"] in ids})
        return [
            PastOrder(
                row["cl_ord_id"],
                from_seconds(float(row["opentm"])),
                ids[row["descr"]["pair"]],
                number(row["vol_exec"]) * (1 if row["descr"]["type"] == "buy" else -1),
            )
            for row in sorted(await self._query(numbers), key=lambda row: float(row["opentm"]))
            if row["cl_ord_id"].startswith(ID_PREFIX)
        ]

    async def lowest(self, symbol: str, since: datetime) -> tuple[Decimal, datetime] | None:
        await self._public_limit.spend(1)
        return await super().lowest(symbol, since)

    def error_in(self, status: int, reply: Any) -> Failure | None:
        said = reply.get("error") or () if isinstance(reply, dict) else ()
        if not (error := next((one for one in said if one.startswith("E")), None)):
            return None
        self.pause(next((wait for start, wait in _PAUSES.items() if error.startswith(start)), 0))
        cause = f"Kraken says: {error}"
        if "restricted" in error:
            cause += "; add the coin to universe.exclude, or the signal will count on it"
        return Refusal(cause, error) if error.startswith(_REFUSALS) else Failure(cause)

    async def _look_up(self, ended: Sequence[Order]) -> list[Report]:
        """Find orders that are not open: by Kraken's id, or else among the closed ones by name."""
        found: list[Report] = []
        with suppress(Failure):
            numbers = [order.exchange_id for order in ended if order.exchange_id]
            found += map(self._report, await self._query(numbers))
        if lost := [order for order in ended if order.id not in {one.id for one in found}]:
            try:
                rows = await self._closed(min(order.time or from_seconds(0) for order in lost))
            except Failure as failure:
                log.warning("Cannot look up the orders that have ended: %s", failure)
                return found
            closed = {one.id: one for one in map(self._report, rows)}
            found += [closed.get(one.id) or Report(id=one.id, state="missing") for one in lost]
        return found

    def _report(self, row: Any) -> Report:
        filled, closed = number(row["vol_exec"]), row.get("closetm")
        is_open, reason = row["status"] in ("pending", "open"), row.get("reason") or row["status"]
        # A bid that would trade at once is accepted, and then cancelled.
        is_refused = reason == "Post only order"
        is_told = is_refused or row["descr"]["ordertype"] == "market"
        return Report(
            id=row["cl_ord_id"],
            exchange_id=row["txid"],
            state="open" if is_open else "refused" if is_refused else "ended",
            filled=filled,
            # Kraken rounds the cost, so that of a tiny fill can be zero.
            cost=number(row["cost"]) or filled * (number(row["price"]) or number("1e-8")),
            fees={self.quote: number(row["fee"])},
            reason=f"Kraken ended it: {reason}" if is_told else "",
            time=from_seconds(float(closed)) if closed and row["status"] == "closed" else None,
        )

    async def _open_orders(self) -> list[Any]:
        return _rows((await self._signed(1, "OpenOrders"))["open"])

    async def _query(self, numbers: Sequence[str]) -> list[Any]:
        rows = []
        for first in range(0, len(numbers), _PAGE):
            txid = ",".join(numbers[first : first + _PAGE])
            rows += _rows(await self._signed(1, "QueryOrders", txid=txid))
        return rows

    async def _closed(self, since: datetime) -> list[Any]:
        rows: list[Any] = []
        start = max(int(since.timestamp()) - 5, 0)
        while True:
            page = await self._signed(2, "ClosedOrders", start=start, ofs=len(rows))
            rows += _rows(page["closed"])
            if len(page["closed"]) < _PAGE:
                return rows

    async def _signed(self, cost: int, route: str, **terms: Any) -> Any:
        """Kraken refuses a request that overtakes another, so each waits for the one before it.

        It waits only a second, or one pair's time-outs would hold up every other sale.
        """
        if cost:
            await self.limit.spend(cost)
        async with self._turn:
            method = getattr(self.api, f"privatePost{route}")
            request = asyncio.ensure_future(self.request(method, terms))
            await asyncio.wait([request], timeout=_TURN_SECONDS)
        return (await request)["result"]


def _rows(by_id: dict[str, Any]) -> list[Any]:
    """An order that was given no name goes by Kraken's id."""
    return [
        row | {"txid": txid, "cl_ord_id": row.get("cl_ord_id") or txid}
        for txid, row in by_id.items()
    ]
