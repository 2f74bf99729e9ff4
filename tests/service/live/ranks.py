"""A rule whose weights hang on every coin that it and its model are shown."""

import numpy as np

import pennant
from tests.doors.nosy import across, sensed


class Ranks(pennant.Rule):
    """It wants some of every coin that it sees, and of ADA even before that is a member."""

    lookback: int = 3
    uses_forecasts = True

    def indicators(self, bars, settings):
        return {"rank": across(bars.close.pct_change(3))}

    def decide(self, view):
        ranks = view.series("rank")
        invested = 0.4 + sensed(view) / 5 + np.nanmean(view["max_up"])
        return {"ADAUSDT": 0.1} | dict(ranks / ranks.sum() * invested)
