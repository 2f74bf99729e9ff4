"""The follower's one object. It asks the service and keeps the ledger, and places no order."""

import re
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from math import inf
from os import PathLike
from typing import Self

import httpx
from pydantic import ValidationError

from pennant.following.account import Balance, Market, Order, Report, Steps
from pennant.following.ledger import Ledger
from pennant.following.rebalance import Account, Terms, rebalance
from pennant.service.config.secrets import TOKEN, read_secret
from pennant.service.schemas import MarketKind, Portfolio
from pennant.strategy.errors import PennantError


class Client:
    """Turns an account's orders and balances into the orders that bring it to `/portfolio`.

    `budget` is how much of the `quote` currency follows it, before profit and loss; 0 winds down.
    `ledger` is the file that remembers what was bought, or `":memory:"` for a paper account.
    `account` names the account, so that a ledger of another, such as a testnet's, is refused.
    `fee` is kept back from each buy, and `slippage` is the most that a buy pays over the last
    price. Only a service on this `market` is followed. The token is by default `$PENNANT_TOKEN`.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        budget: float,
        ledger: str | PathLike[str],
        account: str = "",
        quote: str = "USDT",
        fee: float = 0.001,
        slippage: float = 0.005,
        market: MarketKind = "live",
        token: str | None = None,
    ) -> None:
        if not 0 <= budget < inf:
            raise PennantError(f"budget must be an amount of {quote}, 0 or more, not {budget}")
        if not (0 <= fee <= 0.05 and 0 <= slippage <= 0.05):
            raise PennantError("fee and slippage must be fractions from 0 to 0.05: 0.001 is 0.1%")
        if not re.match(r"https?://[^/]", url):
            raise PennantError("the service's URL must be like http://127.0.0.1:8000")
        token = (read_secret(TOKEN) if token is None else token).strip()
        if not re.fullmatch(r"[!-~]*", token):
            raise PennantError(f"the token must be ASCII with no spaces, as {TOKEN} is")
        if not str(ledger):  # SQLite would take that for a file to throw away.
            raise PennantError("ledger must name a file")
        self._terms = Terms(*(Decimal(str(one)) for one in (budget, fee, slippage)))
        self._path = ledger
        self._ledger = self._open(Ledger(market=market, quote=quote, account=account))
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=5, trust_env=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()
        self._file.close()

    @property
    def pending(self) -> list[Order]:
        """The orders that `steps` needs a report on, whether or not they are still open."""
        return [ticket.order for ticket in self._ledger.tickets.values()]

    def portfolio(self) -> Portfolio:
        try:
            reply = self._http.get("/portfolio")
        except httpx.HTTPError as error:
            raise PennantError(f"the service cannot be reached ({error}); is it running?") from None
        if reply.status_code in (401, 403):
            raise PennantError(f"the service refuses this client; give both the same {TOKEN}")
        if reply.status_code != 200:
            raise PennantError(f"the service answers {reply.status_code} to /portfolio")
        try:
            return Portfolio.model_validate_json(reply.content)
        except ValidationError:
            raise PennantError("the reply is no portfolio; check the URL and the version") from None

    def steps(
        self,
        reports: Iterable[Report],
        balances: Mapping[str, Balance],
        markets: Mapping[str, Market],
    ) -> Steps:
        """What to cancel and place now. An order is given out once, and is on disk by then.

        `reports` are of the open orders and of all that are `pending`; read them before the
        balances. `markets` go by the service's symbols, like `BTCUSDT`. Trouble with the service
        is a note and no error, since the sells and cancellations that are due must still go out.
        """
        portfolio, trouble = None, []
        try:
            portfolio = self.portfolio()
        except PennantError as error:
            trouble = [f"Not followed: {error}"]
        ledger, steps = rebalance(
            self._ledger,
            portfolio,
            Account(list(reports), balances, markets),
            self._terms,
            self._now(portfolio),
            lambda: secrets.token_hex(6)[:11],  # Some exchanges take only 18 characters.
        )
        self._keep(ledger)
        return steps.model_copy(update={"notes": trouble + steps.notes})

    def record(self, reports: Iterable[Report]) -> None:
        """Book reports and ask for nothing, as to keep a new order's `exchange_id`."""
        ledger = self._ledger.model_copy(deep=True)
        ledger.book(reports, self._now(None))
        self._keep(ledger)

    def _keep(self, ledger: Ledger) -> None:
        with self._keeping(), self._file:
            self._file.execute("REPLACE INTO ledger VALUES (1, ?)", (ledger.model_dump_json(),))
        self._ledger = ledger

    def _now(self, portfolio: Portfolio | None) -> datetime:
        if (market := self._ledger.market) == "live":
            return datetime.now(UTC)
        return portfolio.as_of if portfolio and portfolio.market == market else self._ledger.as_of

    def _open(self, new: Ledger) -> Ledger:
        with self._keeping():
            self._file = sqlite3.connect(self._path, timeout=0)
        try:
            with self._keeping():
                # The lock lasts as long as the connection: two followers would each buy it all.
                self._file.executescript(
                    "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                    "CREATE TABLE IF NOT EXISTS ledger (id INTEGER PRIMARY KEY, json TEXT); COMMIT"
                )
                row = self._file.execute("SELECT json FROM ledger").fetchone()
                ledger = Ledger.model_validate_json(row[0]) if row else new
            if any(getattr(ledger, n) != getattr(new, n) for n in ("market", "quote", "account")):
                raise PennantError(
                    f"the ledger {self._path} is of the {ledger.market} market in {ledger.quote}, "
                    f"on {ledger.account or 'an unnamed account'}; give each account a ledger of "
                    "its own"
                )
        except PennantError:
            self._file.close()
            raise
        return ledger

    @contextmanager
    def _keeping(self) -> Iterator[None]:
        try:
            yield
        except ValidationError:
            raise PennantError(
                f"the ledger {self._path} is damaged, or from a newer Pennant"
            ) from None
        except sqlite3.Error as error:
            raise PennantError(
                f"the ledger {self._path} cannot be used: {error}. It needs a folder that can be "
                "written, and no other follower using it"
            ) from None
