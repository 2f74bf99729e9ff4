"""What the follower needs of an account, real or on paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple, Protocol

from pennant.following.account import Balance, Order, Report


class Account(Protocol):
    """Every method raises `Failure` if the exchange does not do as it is asked."""

    async def reports(self, pending: Sequence[Order]) -> list[Report]:
        """Report on all open orders and on `pending`, but for any that cannot be looked up."""

    async def balances(self) -> dict[str, Balance]: ...

    async def place(self, order: Order) -> Report: ...

    async def cancel(self, order: Order) -> None: ...


@dataclass(frozen=True)
class Key:
    """What an exchange says of an API key and its account."""

    account: str
    """It outlasts the key, and a testnet's is another."""
    fee: float
    """For a taker."""
    may_withdraw: bool | None
    """None if the exchange does not tell."""
    lacks: Sequence[str] = ()
    """The permissions that following needs, and that the key does not have."""


class PastOrder(NamedTuple):
    id: str
    time: datetime
    """When it was placed."""
    symbol: str
    units: Decimal
    """What it added to the balance: less than zero for a sale."""


class RealAccount(Account, Protocol):
    async def key(self) -> Key: ...

    async def cancel_strays(self) -> None:
        """Cancel every open order of Pennant's."""

    async def past_orders(self, symbols: Sequence[str], since: datetime) -> list[PastOrder]:
        """Pennant's filled orders in those pairs, oldest first. Some may be before `since`."""
