"""What a trade pays."""

from typing import NamedTuple

from pennant.strategy.settings import CostSettings


class Terms(NamedTuple):
    price: float
    """After slippage and half the spread."""
    fee: float
    """For each unit, in the quote currency."""

    @property
    def paid(self) -> float:
        return self.price + self.fee

    @property
    def received(self) -> float:
        return self.price - self.fee


def buying(costs: CostSettings, price: float, half_spread: float = 0) -> Terms:
    return resting(costs, price * (1 + costs.slippage + half_spread))


def selling(costs: CostSettings, price: float, half_spread: float = 0) -> Terms:
    return resting(costs, price * (1 - costs.slippage - half_spread))


def resting(costs: CostSettings, price: float) -> Terms:
    """A limit order gets its own price, and pays only the fee."""
    return Terms(price, price * costs.fee)
