"""A program that gives a pandas object as a setting is told which setting is wrong."""

import pandas as pd
import pytest

from pennant.arguments import read_setup
from pennant.strategy.errors import PennantError


@pytest.mark.parametrize(
    ("key", "said"),
    [
        ("costs", "costs is a group of settings"),
        ("costs.fee", "costs.fee must be a valid number"),
        ("portfolio.caps", "portfolio.caps: give each coin or group its share"),
    ],
)
def test_a_series_is_refused_by_the_settings_name(key, said):
    with pytest.raises(PennantError, match=said):
        read_setup({"settings": {key: pd.Series({"BTC": 0.2, "ETH": 0.1})}}, ["trend"])
