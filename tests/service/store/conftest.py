import numpy as np
import pandas as pd
import pytest

from pennant.service.store import Store
from pennant.strategy.data.bars import timestamps
from pennant.strategy.times import MILLISECOND, MINUTE, parse_time


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def make_ticks():
    def make(count=2_000, minutes=20, seed=0):
        random = np.random.default_rng(seed)
        offsets = np.sort(random.integers(0, minutes * MINUTE // MILLISECOND, count))
        return pd.DataFrame(
            {
                "time": timestamps(parse_time("2025-01-01") + offsets * MILLISECOND),
                "price": 100 + np.cumsum(random.normal(0, 0.01, count)),
                "size": random.exponential(1, count),
                "side": random.choice([-1, 1], count).astype(np.int8),
                "id": np.arange(count) + 1_000,
                "trades": random.integers(1, 4, count),
            }
        )

    return make
