"""What only a running service has to mind in a decision: the time, and the exchange's rules."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pennant.service.feeds.listing import Listing
from pennant.strategy.trading.sizing import Instruction

ON_TIME, FUNDING_KNOWN = "on_time", "funding_known"
"""The checks whose failure puts off a whole decision, and not only what it would open."""


@dataclass(frozen=True)
class CatchUp:
    """A close that is past is decided on now, and its orders are placed now."""

    time: int
    prices: Mapping[str, float]


@dataclass(frozen=True)
class StepTerms:
    listings: Mapping[str, Listing] | None = None
    """None where there is no exchange to reject a bid."""
    unavailable: Collection[str] = ()
    """Coins that cannot be bought."""
    catching_up: Mapping[str, CatchUp] = field(default_factory=dict)
    """By strategy."""
    halted: Collection[str] = ()
    """Those that cannot be sold either."""

    def adjust(self, instruction: Instruction) -> Instruction:
        """Leave out the coins that cannot be traded, and round the bids to the exchange's rules."""
        symbols, prices, plan = instruction.symbols, instruction.prices, instruction.plan
        if now := self.catching_up.get(instruction.strategy):
            latest = np.array([now.prices.get(symbol, np.nan) for symbol in symbols])
            prices = np.where((prices > 0) & (latest > 0), latest, prices)
        if self.unavailable:
            prices = np.where([symbol in self.unavailable for symbol in symbols], np.nan, prices)
        if self.halted:
            targets = [one for one in plan.targets if not one.keys() <= set(self.halted)]
            plan = replace(plan, targets=targets)
        if plan.bids and self.listings is not None:
            wanted = zip(symbols, plan.bids.prices.tolist(), prices.tolist(), strict=True)
            allowed = [
                (listing := self.listings.get(symbol)) and listing.bid(price, last)
                for symbol, price, last in wanted
            ]
            plan = replace(plan, bids=replace(plan.bids, prices=np.array(allowed, float)))
        return instruction._replace(plan=plan, prices=prices)
