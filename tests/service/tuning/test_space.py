"""Which ranges a strategy is searched over."""

import re
from pathlib import Path

import pytest

from pennant.service.config.loading import ConfigSource
from pennant.service.tuning.space import Space
from pennant.strategy.errors import PennantError
from pennant.strategy.rules import RULES
from pennant.strategy.rules.threshold import Threshold
from pennant.strategy.times import parse_time

RELEASED = Path(__file__).parents[2] / "doors" / "released" / "init.yaml"
SHIPPED = ", ".join(f"{key}: {values}" for key, values in Threshold.tune_ranges.items())
SOURCE = """
import pennant

class Plain(pennant.Rule):
    period: int = 14
    def decide(self, view):
        return None

class Ranged(Plain):
    tune_ranges = {"rule.options.period": [5, 30]}

class Capped(Plain):
    reads = ("portfolio.max_weight",)

class Wrong(Plain):
    tune_ranges = {"rule.options.period": [30, 5]}
"""


def space(name, ranges=None, *more):
    text = RELEASED.read_text()
    if ranges:
        text = re.sub(r"  ranges:\n(    .*\n)+", f"  ranges: {{{ranges}}}\n", text)
    Path("config.yaml").write_text(text)
    return Space.of(ConfigSource(None, None, more, (name,)).load(), name)


def mine(kind, ranges=None):
    Path("own.py").write_text(SOURCE)
    plugin = f"plugins.own={Path('own.py').resolve()}:{kind}"
    return space("mine", ranges, plugin, "strategies.mine.rule.entry=own")


@pytest.mark.parametrize("name", ["threshold", "trend", "dip"])
def test_with_the_list_that_every_config_starts_with_each_rule_brings_its_own(name):
    found = space(name)
    assert (list(found.ranges), found.notes) == (list(RULES[name].tune_ranges), ())
    for key, values in found.ranges.items():
        assert all(found.changed({key: value}).strategies for value in values.values)


def test_a_rules_own_ranges_leave_out_what_this_form_of_it_does_not_read():
    assert "rule.options.drop_multiple" not in space("dip", None, "rule.options.model=false").ranges
    assert "rule.up_multiple" not in space("threshold", None, "rule.entry=crossover").ranges
    assert "rule.apex" not in space("dip", None, "exit.kind=triangle").ranges


@pytest.mark.parametrize(
    "ranges",
    [
        "rule.options.min_depth: [0.06, 0.2]",
        f"{SHIPPED}, rule.options.min_depth: [0.06, 0.2]",
        f"{SHIPPED}, strategies.dip.rule.options.min_depth: [0.06, 0.2]",
        "rule.options.min_depth: [0.01, 0.02], strategies.dip.rule.options.min_depth: [0.06, 0.2]",
    ],
)
def test_a_users_ranges_replace_the_rules_own(ranges):
    found = space("dip", ranges)
    assert {key: one.values for key, one in found.ranges.items()} == {
        "rule.options.min_depth": (0.06, 0.2)
    }
    assert not found.notes


def test_another_strategys_keys_are_left_out_and_named():
    found = space("trend", "rule.stop_loss: [0.01, 0.02], sizing.band: [0.1, 0.3]")
    assert list(found.ranges) == ["sizing.band"]
    assert "would change nothing in trend: rule.stop_loss" in found.notes[0]
    found = space("trend", "rule.options.min_depth: [0.06, 0.2]")
    assert list(found.ranges) == list(RULES["trend"].tune_ranges)
    assert "rule.options.min_depth" in found.notes[0]


def test_a_key_is_searched_if_another_that_is_searched_turns_it_on():
    found = space("dip", "exit.kind: [next_close, triangle], rule.apex: [1h, 3h]")
    assert list(found.ranges) == ["exit.kind", "rule.apex"]


def test_a_portfolio_is_searched_over_each_members_ranges():
    found = space("portfolio", "strategies.dip.rule.options.min_depth: [0.06, 0.2]")
    trend = [f"strategies.trend.{key}" for key in RULES["trend"].tune_ranges]
    assert list(found.ranges) == [*trend, "strategies.dip.rule.options.min_depth"]
    unnamed = space("portfolio", "rule.options.min_depth: [0.06, 0.2]")
    assert (unnamed.ranges, unnamed.notes) == (found.ranges, ())


@pytest.mark.parametrize(
    ("name", "ranges", "message"),
    [
        ("dip", "rule.options.min_dept: [0.1, 0.2]", "its rule are: min_depth"),
        ("dip", "strategies.dip.rule.apex: [1h, 2h]", "change nothing in dip"),
        ("dip", "strategies.dips.rule.apex: [1h, 2h]", "names the strategy dips"),
        ("trend", "gates.mine.days: [1, 2]", "no gate mine"),
        ("threshold", "model.lags: [1, 9]", "nothing reads it"),
    ],
)
def test_a_range_that_can_only_be_a_slip_is_refused(name, ranges, message):
    with pytest.raises(PennantError, match=message):
        space(name, ranges)


def test_a_users_rule_with_no_ranges_is_told_what_to_write():
    with pytest.raises(PennantError, match="no ranges to search") as refusal:
        mine("Plain")
    assert mine("Plain", str(refusal.value).split("`")[1]).ranges["rule.options.period"].high == 28


def test_a_users_rule_may_bring_ranges_and_name_the_settings_that_it_reads():
    assert list(mine("Ranged").ranges) == ["rule.options.period"]
    found = mine("Capped", "strategies.mine.portfolio.max_weight: [0.2, 1]")
    assert list(found.ranges) == ["portfolio.max_weight"]
    with pytest.raises(PennantError, match=r"in Wrong.tune_ranges, .*lower one first"):
        mine("Wrong")


def test_history_is_fetched_for_the_widest_universe_that_is_searched():
    found = space("dip", "universe.top: [20, 40], rule.options.min_depth: [0.06, 0.2]")
    readers = found.readers(parse_time("2025-01-01"), coins=50)
    assert [one.settings.universe.top for one in readers] == [20, 40]
    assert len({one.name for one in readers}) == 2
