"""The Sharpe ratio, and the chance that it is more than the best of many lucky draws.

The deflated Sharpe ratio is Bailey and López de Prado's (2014). Ratios here are per period.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from pennant.strategy.arrays import Floats
from pennant.strategy.results.performance import sharpe

_NORMAL = NormalDist()


@dataclass(frozen=True)
class Sharpe:
    ratio: float
    periods: int
    skewness: float
    kurtosis: float
    """3 for normal returns."""

    @classmethod
    def of(cls, returns: Floats) -> "Sharpe":
        """Returns that never vary, as when nothing was traded, have a ratio of zero."""
        if (ratio := sharpe(returns)) is None:
            return cls(0.0, len(returns), 0.0, 3.0)
        scaled = (returns - returns.mean()) / returns.std()
        return cls(ratio, len(returns), float(np.mean(scaled**3)), float(np.mean(scaled**4)))

    def chance_above(self, benchmark: float) -> float:
        """The probabilistic Sharpe ratio: confidence that the true ratio exceeds `benchmark`."""
        variance = 1 - self.skewness * self.ratio + (self.kurtosis - 1) / 4 * self.ratio**2
        # A few large wins shrink this estimate, and would pass for certainty. They earn no credit.
        error = math.sqrt(max(variance, 1) / max(self.periods - 1, 1))
        return _NORMAL.cdf((self.ratio - benchmark) / error)

    def deflated(self, trials: int) -> float:
        """Confidence that the ratio beats the best of `trials` strategies that have no edge.

        Their ratios scatter by sampling error alone. The scatter of a real search would not do:
        it is mostly the trials' different costs, and it narrows as the search closes in.
        """
        return self.chance_above(expected_best(trials) / math.sqrt(max(self.periods - 1, 1)))


def expected_best(draws: int) -> float:
    """The expected largest of so many independent standard normal draws."""
    if draws < 2:
        return 0.0
    near, far = (_NORMAL.inv_cdf(1 - 1 / n) for n in (draws, draws * math.e))
    return (1 - np.euler_gamma) * near + np.euler_gamma * far
