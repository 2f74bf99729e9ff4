"""What an agent's action asks of the engine, in training and ever after."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pennant.challengers.agent.design import Design
from pennant.strategy.errors import PennantError
from pennant.strategy.plugins.plan import Plan
from pennant.strategy.view import View

TRADES = 21
"""0 holds. 1 to 10 buy with that many tenths of the cash; 11 to 20 sell tenths of the holding."""
_LEAST = 0.001
"""No trade is for less of the equity, and no sale leaves less."""

Answer = Mapping[str, float] | Plan | None


def decode(design: Design, action: Any, view: View) -> Answer:
    figures, symbols = np.asarray(action).ravel().tolist(), design.symbols
    if len(figures) != len(symbols):
        raise PennantError(f"an action needs one number for each of {', '.join(symbols)}")
    if design.actions == "trades":
        return _trades(symbols, figures, view)
    if not all(isinstance(figure, int | float) and -1 <= figure <= 1 for figure in figures):
        raise PennantError(f"an action's weights must be from -1 to 1, not {figures}")
    weights = [max(figure, 0.0) for figure in figures]
    total = max(sum(weights), 1.0)
    return {symbol: weight / total for symbol, weight in zip(symbols, weights, strict=True)}


def _trades(symbols: Sequence[str], codes: Sequence[int], view: View) -> Plan | None:
    if not any(codes):
        return None
    held, targets, buys = view.weights, {}, {}
    for symbol, code in zip(symbols, codes, strict=True):
        if code not in range(TRADES):
            raise PennantError(f"a trade must be a whole number from 0 to 20, not {code!r}")
        if code > 10 and symbol in held:
            left = held[symbol] * (20 - code) / 10
            if left < _LEAST or held[symbol] - left >= _LEAST:
                targets[symbol] = left if left >= _LEAST else 0.0
        elif 0 < code <= 10:
            buys[symbol] = code / 10
    cash = (1 - sum((held | targets).values())) / max(sum(buys.values()), 1.0)
    for symbol, share in buys.items():
        if share * cash >= _LEAST:
            targets[symbol] = held.get(symbol, 0.0) + share * cash
    return Plan([{symbol: weight} for symbol, weight in targets.items()]) if targets else None
