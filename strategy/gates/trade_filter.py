"""Meta-labelling: predict a trade's own net return from the finished ones like it.

A month holds a few hundred trades at best, too few for trees, so the model is a ridge regression.
"""

from collections.abc import Sequence

import numpy as np

from pennant.strategy.checks import Check, check
from pennant.strategy.gates.record import PaperTrade, closed_within
from pennant.strategy.settings import FilterSettings


def trade_filter(
    settings: FilterSettings,
    trades: Sequence[PaperTrade],
    now: int,
    context: Sequence[float] | None,
) -> list[Check]:
    past = closed_within(trades, now, settings.window)
    detail = "Finished paper trades for the filter to learn from"
    enough = check("filter_trades", len(past), "at least", settings.min_trades, detail)
    if not enough.passed or context is None:
        return [enough]

    rows = np.array([trade.context for trade in past])
    outcomes = np.array([trade.net_return for trade in past])
    centre, spread = rows.mean(axis=0), np.maximum(rows.std(axis=0), 1e-9)
    scores = (rows - centre) / spread
    penalty = settings.ridge * np.eye(len(centre))
    beta = np.linalg.solve(scores.T @ scores + penalty, scores.T @ (outcomes - outcomes.mean()))
    # A situation unlike any seen is read as the nearest one that was.
    now_scores = np.clip((context - centre) / spread, scores.min(axis=0), scores.max(axis=0))
    expected = outcomes.mean() + now_scores @ beta
    detail = "The filter's forecast of this trade's net return"
    return [enough, check("filter", expected, "above", settings.margin, detail)]
