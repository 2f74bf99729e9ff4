import pytest

from pennant.service.api.limits import check_size
from pennant.service.config.server import ServerSettings
from pennant.service.config.keys import with_overrides
from pennant.strategy.errors import PennantError
from pennant.strategy.settings import PRESETS, Settings
from pennant.strategy.times import DAY


def check(overrides, coins, days):
    check_size(ServerSettings(), with_overrides(Settings(), overrides), coins, 0, days * DAY)


@pytest.mark.parametrize(
    ("overrides", "coins", "days"),
    [({}, 100, 366), ({}, 16, 731), (PRESETS["paper"], 16, 31), (PRESETS["spo"], 1, 366)],
)
def test_ordinary_work_is_within_the_limits(overrides, coins, days):
    check(overrides, coins, days)


@pytest.mark.parametrize(
    ("overrides", "advice"),
    [
        (PRESETS["paper"], "lower model.trees"),
        ({"model.trees": 1000, "model.depth": 12, "model.rebuild": "6h"}, "lower model.trees"),
        ({"model.rebuild": "1h", "model.max_rows": 5_000_000, "model.sample_every": 1}, "max_rows"),
        ({"model.recipe": "volatility", "model.refit": "1min", "model.delay": "0"}, "model.refit"),
        ({"spo.enabled": True, "spo.steps": 10_000, "spo.batch": 10_000}, "lower spo.steps"),
    ],
)
def test_a_huge_job_is_refused_with_what_to_change(overrides, advice):
    with pytest.raises(PennantError, match=f"server.max_work.*{advice}"):
        check(overrides, 100, 731)


def test_a_short_range_cannot_hide_a_long_warm_up():
    paper = PRESETS["paper"] | {"guard": {"window": "1000d"}}
    with pytest.raises(PennantError, match=r"server\.max_work"):
        check(paper, 16, 1)


def test_a_job_that_would_not_fit_in_memory_is_refused():
    with pytest.raises(PennantError, match=r"server\.max_memory_gb"):
        check({"model.window": "400d", "guard.enabled": False}, 100, 1)
