"""Settings from `--set` and from a request, where one depends on how another is read."""

import pytest

from pennant.service.api.backtest_spec import requested_choice
from pennant.service.config.loading import ConfigSource
from pennant.strategy.errors import PennantError


@pytest.mark.parametrize("blank", ["risk.max_drawdown= ", "risk={max_drawdown: }"])
def test_no_spelling_of_a_blank_turns_the_loss_limit_off(blank):
    with pytest.raises(PennantError, match="null to turn it off"):
        ConfigSource(assignments=(blank,)).load()


@pytest.mark.parametrize(
    "overrides",
    [
        {"guard.enabled": True, "strategies.trend.guard.min_trades": 7},
        {"guard.min_trades": 7, "strategies.trend.guard.enabled": True},
        {"guard": {"enabled": True, "min_trades": 9}, "strategies.trend.guard.min_trades": 7},
    ],
)
def test_an_override_may_be_read_only_because_of_one_of_the_other_kind(overrides):
    guard = requested_choice(ConfigSource().load(), ["trend"], overrides).settings["trend"].guard
    assert (guard.enabled, guard.min_trades) == (True, 7)


def test_a_strategys_own_override_is_refused_though_another_strategy_would_read_it():
    overrides = {"rule.options.min_depth": 0.12, "strategies.trend.rule.options.min_depth": 0.11}
    with pytest.raises(PennantError, match="min_depth would change nothing in trend:"):
        requested_choice(ConfigSource().load(), [], overrides)
