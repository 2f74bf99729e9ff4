"""`pennant.Client`, which asks the service and keeps the ledger, and places no order."""

import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from os import PathLike
from typing import Self, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from pennant.following.account import Balance, Market, Order, Report, Statement, Steps
from pennant.following.ledger import Ledger
from pennant.following.ledger_file import LedgerFile
from pennant.following.rebalance import Account, Terms, rebalance
from pennant.service.config.secrets import TOKEN, read_secret
from pennant.service.schemas import MarketKind, Performance, Portfolio, mode_of
from pennant.strategy.errors import PennantError

Reply = TypeVar("Reply", bound=BaseModel)


class Client:
    """Turns an account's orders and balances into the orders that bring it to `/portfolio`.

    `budget` is how much of the `quote` currency follows it, before profit and loss; 0 winds down.
    `ledger` is the file that remembers what was bought, or `":memory:"` for a paper account.
    `account` names the account, so that a ledger of another, such as a testnet's, is refused.
    `fee` is kept back from each buy, and `slippage` is how far from the last price a position may
    be opened. Only a service on this `market` is followed: `live_perpetual` for perpetuals. The
    token is by default `$PENNANT_TOKEN`.
    `clock` gives the time, which should be the exchange's.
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
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self.terms = Terms.checked(budget, fee, slippage)
        if not re.match(r"https?://[^/]", url):
            raise PennantError("the service's URL must be like http://127.0.0.1:8000")
        token = (read_secret(TOKEN) if token is None else token).strip()
        if not re.fullmatch(r"[!-~]*", token):
            raise PennantError(f"the token must be ASCII with no spaces, as {TOKEN} is")
        self.file, self._clock = LedgerFile(ledger), clock
        try:
            self.ledger = self._open(Ledger(market=market, quote=quote, account=account))
        except PennantError:
            self.file.close()
            raise
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=5, trust_env=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()
        self.file.close()

    @property
    def pending(self) -> list[Order]:
        """The orders that `steps` needs a report on, whether or not they are still open."""
        return [ticket.order for ticket in self.ledger.tickets.values()]

    def portfolio(self) -> Portfolio:
        return self._get(Portfolio, "/portfolio")

    def performance(self) -> Performance:
        """The portfolio's own record, with its latest fills."""
        return self._get(Performance, "/performance?strategy=portfolio")

    def ask(self) -> Portfolio | str:
        """The portfolio, or else why it cannot be had."""
        try:
            return self.portfolio()
        except PennantError as error:
            return str(error)

    def steps(
        self,
        reports: Iterable[Report],
        balances: Mapping[str, Balance],
        markets: Mapping[str, Market],
        reply: Portfolio | str | None = None,
        statement: Statement | None = None,
    ) -> Steps:
        """What to cancel and place now. An order is given out once, and is on disk by then.

        `reports` are of the open orders and of all that are `pending`; read them before the
        balances. `markets` go by the service's symbols, like `BTCUSDT`. The service is asked
        unless you pass a `reply` from `ask`. Trouble with it is a note and no error, since the
        closes and cancellations that are due must still go out. Perpetuals need a `statement`,
        and their quote currency's `total` is the margin balance, with unrealised profit.
        """
        if self.ledger.perpetual != (statement is not None):
            raise PennantError("give a `statement` on perpetuals, and none on spot")
        reply = reply or self.ask()
        portfolio = reply if isinstance(reply, Portfolio) else None
        ledger, steps = rebalance(
            self.ledger,
            portfolio,
            Account(list(reports), balances, markets, statement),
            self.terms,
            self._now(portfolio),
            secrets.token_hex,
            self.file.answers(),
        )
        self.keep(ledger)
        trouble = [] if portfolio else [f"Not followed: {reply}"]
        return steps.model_copy(update={"notes": trouble + steps.notes})

    def record(self, reports: Iterable[Report]) -> None:
        """Book reports and ask for nothing, as to keep a new order's `exchange_id`."""
        ledger = self.ledger.draft()
        ledger.book(reports, self._now(None))
        self.keep(ledger)

    def keep(self, ledger: Ledger) -> None:
        """Save `ledger`, and go on from it."""
        self.file.save(ledger)
        self.ledger = ledger

    def _get(self, schema: type[Reply], path: str) -> Reply:
        try:
            reply = self._http.get(path)
        except httpx.HTTPError as error:
            raise PennantError(f"the service cannot be reached ({error}); is it running?") from None
        if reply.status_code in (401, 403):
            raise PennantError(f"the service refuses this client; give both the same {TOKEN}")
        if reply.status_code != 200:
            raise PennantError(f"the service answers {reply.status_code} to {path}")
        try:
            return schema.model_validate_json(reply.content)
        except ValidationError:
            name = schema.__name__.lower()
            raise PennantError(f"the reply is no {name}; check the URL and the version") from None

    def _now(self, portfolio: Portfolio | None) -> datetime:
        if mode_of(market := self.ledger.market) == "live":
            return self._clock()
        return portfolio.as_of if portfolio and portfolio.market == market else self.ledger.as_of

    def _open(self, new: Ledger) -> Ledger:
        self.file.lock()
        ledger = self.file.load() or new
        if any(getattr(ledger, n) != getattr(new, n) for n in ("market", "quote", "account")):
            raise PennantError(
                f"the ledger {self.file.path} is of the {ledger.market} market in {ledger.quote}, "
                f"on {ledger.account or 'an unnamed account'}; give each account a ledger of "
                "its own"
            )
        return ledger
