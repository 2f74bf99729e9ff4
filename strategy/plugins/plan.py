"""What a rule asks for."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

import numpy as np

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError
from pennant.strategy.plugins.checks import Check

_NOISE = 1e-6
"""Floating point alone can leave a sum this far above 1. Such weights stand as they are."""
_BELOW_ZERO, _ABOVE_ONE, _FIFTH_PLACE = 1e-5, 1.001e-3, 5e-6
"""What a solver may leave of a weight of 0, and what rounding may add to a sum and to each term."""


@dataclass(frozen=True)
class Bids:
    """Limit orders to buy, which replace those that stand.

    Each figure is a mapping by symbol, or an array in the order of `view.symbols`, or one number.
    """

    prices: Any
    """NaN, or no entry, means no bid."""
    weights: Any
    """Each bid's share of the strategy's equity."""
    bars: int = 1
    """How long they stand."""
    line_scales: Any = None
    """What each coin's take-profit and stop-loss are multiplied by."""


@dataclass(frozen=True)
class CheckedBids(Bids):
    """Each figure is an array."""

    unplaced: tuple[str, ...] = ()
    """The coins that were bid for and are not among the view's."""

    def spread(self, coins: Ints, count: int) -> "CheckedBids":
        """Over a market of `count` coins, in which the view's are `coins`."""
        if len(coins) == count:
            return self
        table = np.full((3, count), np.nan)
        table[0][coins], table[1][coins] = self.prices, self.weights
        if self.line_scales is not None:
            table[2][coins] = self.line_scales
        scales = None if self.line_scales is None else table[2]
        return CheckedBids(table[0], table[1], self.bars, scales, self.unplaced)


@dataclass(frozen=True)
class Plan:
    targets: Sequence[Mapping[str, float]] = ()
    """Each is one position: its coins, with their shares of the strategy's equity.

    A position is known by its coins. One that is not held is opened, one that is held is resized,
    and shares of zero close it. A position that is not named stays as it is. On perpetuals a
    negative share is a short, and a change of sign closes the position and opens a new one.
    """
    bids: Bids | None = None
    checks: Sequence[Check] = ()
    """Why, for the people who read the signals."""


def checked_weights(
    weights: Sequence[float] | Floats, symbols: Sequence[str], shorts: bool = False
) -> list[float]:
    """One decision's weights, whose sizes add up to 1 at most. Only `shorts` may be negative.

    NaN is zero, and without shorts so is a solver's -1e-17. A sum that rounding has left just above
    1 is scaled down to 1. A real excess is refused.
    """
    for symbol, weight in zip(symbols, weights, strict=True):
        if shorts and math.isinf(weight):
            raise PennantError(f"{symbol}'s weight is {weight:.6g}; it must be from -1 to 1")
        if not shorts and (weight < -_BELOW_ZERO or weight == math.inf):
            raise PennantError(
                f"{symbol}'s weight is {weight:.6g}; with no short sales or borrowing, it must be "
                "from 0 to 1" + ". A short needs feed.market: perpetual" * bool(weight < 0)
            )
    shares = [float(w) if w > 0 or (shorts and w < -_NOISE) else 0.0 for w in weights]
    if (total := sum(map(abs, shares))) <= 1 + _NOISE:
        return shares
    if total > 1 + _ABOVE_ONE + _FIFTH_PLACE * np.count_nonzero(shares):
        if shorts:
            raise PennantError(
                f"the weights' sizes, long and short, add up to {total:.6g}, and 1 is the most; "
                "for leverage, raise risk.scale and risk.max_leverage"
            )
        raise PennantError(f"the weights add up to {total:.6g}; with no borrowing, 1 is the most")
    return [share / total for share in shares]


def as_plan(
    answer: object,
    symbols: Sequence[str],
    holdings: Callable[[], Sequence[tuple[str, ...]]],
    may_name: Callable[[str], bool],
    shorts: bool = False,
) -> Plan | None:
    """A rule's answer, checked. Plain weights are the whole portfolio, with a position a coin.

    `holdings` gives the coins of each position that is held. A NaN weight is zero, even if all
    are: a rule that wants no change says None. `may_name` tells whether a coin that is not among
    `symbols` is only out of reach for now, or a mistake. Bids come back as arrays in the order of
    `symbols`, and those for other coins as `unplaced`.
    """
    if answer is None:
        return None
    if not isinstance(answer, Plan):
        if not hasattr(answer, "items"):
            raise PennantError(
                f"decide gave a {type(answer).__name__}; it must give weights by symbol, "
                "a pennant.Plan, or None for no change"
            )
        given = ((symbol, _number(weight)) for symbol, weight in answer.items())
        wanted = [{symbol: weight} for symbol, weight in given if abs(weight) > 0]
        kept = {tuple(target) for target in wanted}
        answer = Plan(
            [*(dict.fromkeys(key, 0.0) for key in holdings() if key not in kept), *wanted]
        )
    bids = answer.bids and _as_arrays(answer.bids, symbols, may_name)
    if not answer.targets:
        return Plan((), bids, answer.checks)
    held, known = set(holdings()), set(symbols)
    # A target may be a Series, which iterates over its values and not its symbols.
    keys = [tuple(sorted(target.keys())) for target in answer.targets]
    named = [symbol for key in keys for symbol in key]
    for symbol in named:
        if not (symbol in known or may_name(symbol) or any(symbol in key for key in held)):
            raise PennantError(f"{str(symbol)[:40]!r} is not among the coins: {', '.join(symbols)}")
    weights = [_number(one[s]) for one, key in zip(answer.targets, keys, strict=True) for s in key]
    shares = iter(checked_weights(weights, named, shorts))
    targets = [{symbol: next(shares) for symbol in key} for key in keys]
    targets = [t if tuple(t) in held else {s: w for s, w in t.items() if w} for t in targets]
    targets = list(filter(None, targets))
    if len(set(map(tuple, targets))) < len(targets):
        raise PennantError("two targets name the same coins")
    return Plan(targets, bids, answer.checks)


def _number(weight: Any) -> float:
    is_missing = not isinstance(weight, float) and (weight is None or weight is pd.NA)
    return math.nan if is_missing else float(weight)


def _as_arrays(bids: Bids, symbols: Sequence[str], may_name: Callable[[str], bool]) -> Bids:
    figures = bids.prices, bids.weights, bids.line_scales
    others = {s: None for one in figures if hasattr(one, "items") for s, _ in one.items()}
    others = {symbol: None for symbol in others if symbol not in symbols}
    for symbol in filterfalse(may_name, others):
        raise PennantError(f"{str(symbol)[:40]!r} is not among the coins")
    if not (isinstance(bids.bars, int) and bids.bars >= 1):
        raise PennantError(f"bids must stand for a whole number of bars, not {bids.bars!r}")
    prices, weights = _by_coin(bids.prices, symbols), _by_coin(bids.weights, symbols)
    if np.count_nonzero(np.isinf(weights)):
        raise PennantError("a bid's weight must be finite")
    scales = None if bids.line_scales is None else _by_coin(bids.line_scales, symbols)
    if scales is not None and not ((scales > 0) & (scales < np.inf))[prices > 0].all():
        raise PennantError("every bid's line scale must be above zero")
    unplaced = tuple(s for s in others if _of(bids.prices, s) > 0 and _of(bids.weights, s) > 0)
    return CheckedBids(prices, weights, bids.bars, scales, unplaced)


def _of(figure: Any, symbol: str) -> float:
    """For a coin that an array has no place for."""
    if hasattr(figure, "items"):
        return _number(figure.get(symbol))
    return _number(figure) if np.ndim(figure) == 0 else math.nan


def _by_coin(figure: Any, symbols: Sequence[str]) -> Floats:
    """A mapping, an array or a number, as an array in the order of `symbols`."""
    if hasattr(figure, "items"):
        return np.array([_number(figure.get(symbol)) for symbol in symbols], float)
    values = np.array(figure, float)
    return values if values.shape == (len(symbols),) else values + np.zeros(len(symbols))
