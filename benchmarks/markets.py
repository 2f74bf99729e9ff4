"""Simulated prices of any size. They are only a load, and no evidence of profit."""

import numpy as np
import pandas as pd

from pennant.strategy.bars import timestamps
from pennant.strategy.times import DAY, MILLISECOND

_DAILY_VOLATILITY = 0.04


def ticks(start: int, end: int, count: int, seed: int = 0, price: float = 50_000) -> pd.DataFrame:
    """A walk that takers push about, in cents."""
    random = np.random.default_rng(seed)
    times = np.sort(random.integers(start // MILLISECOND, end // MILLISECOND, count))
    side = random.choice(np.array([-1, 1], np.int8), count)
    step = _DAILY_VOLATILITY * np.sqrt((end - start) / DAY / count / 2)
    return pd.DataFrame(
        {
            "time": timestamps(times * MILLISECOND),
            "price": (price * np.exp(np.cumsum(side * random.exponential(step, count)))).round(2),
            "size": (random.exponential(0.02, count) + 1e-4).round(5),
            "side": side,
        }
    )
