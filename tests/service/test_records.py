import os
from pathlib import Path

import pytest

from pennant.service.config.loading import ConfigSource
from pennant.service.records import record_of


def config(*assignments):
    return ConfigSource(Path(os.devnull), assignments=assignments).load()


@pytest.mark.parametrize("name", ["portfolio", "trend", "dip"])
def test_the_shipped_records_are_of_the_shipped_settings(name):
    assert record_of(config(), name).same_settings, "run benchmarks.strategies again"


def test_a_record_says_when_its_settings_are_no_longer_in_force():
    changed = config("strategies.dip.rule.options.min_depth=0.05")
    found = {name: record_of(changed, name).same_settings for name in ("portfolio", "trend", "dip")}
    assert found == {"portfolio": False, "trend": True, "dip": False}
    assert record_of(changed, "threshold") is None


def test_a_portfolio_that_holds_another_strategy_has_no_record():
    mixed = config("strategies.dip.capital=0.1", "strategies.threshold.capital=0.1")
    assert record_of(mixed, "portfolio") is None
