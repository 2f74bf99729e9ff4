import pytest

from pennant.service.config.loading import ConfigSource
from pennant.service.config.ranges import Between, Choices, read_range
from pennant.service.config.schema import Config
from pennant.service.config.template import render_config
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE


@pytest.mark.parametrize(
    ("key", "given", "expected"),
    [
        ("rule.stop_loss", ["0.01", "2e-2"], Between(0.01, 0.02, whole=False)),
        ("model.depth", ["2", "6"], Between(2, 6, whole=True)),
        ("rule.apex", ["30min", "2h"], Between(30, 120, whole=True, unit=MINUTE)),
        ("rule.apex", ["30min", "60min", "2h"], Choices(("30min", "1h", "2h"))),
        ("cooldown.enabled", ["true", "false"], Choices((True, False))),
        ("model.recipe", ["pooled", "volatility"], Choices(("pooled", "volatility"))),
    ],
)
def test_text_is_read_by_the_settings_own_type(key, given, expected):
    assert read_range(key, given) == expected


def test_a_draw_is_rounded_but_stays_in_its_range():
    assert Between(0.01, 0.02, whole=False).value(0.0123456) == 0.0123
    assert Between(0.01, 0.99999, whole=False).value(0.9999) == 0.99999
    assert Between(30, 120, whole=True, unit=MINUTE).value(45) == "45min"


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ("{rule.stop_los: [0.01, 0.02]}", "did you mean rule.stop_loss"),
        ("{server.port: [1, 2]}", "not a setting that can be searched"),
        ("{costs.fee: [0, 0.001]}", "would only pick the lowest costs"),
        ("{rule.stop_loss: 0.01}", r"needs \[low, high\]"),
        ("{rule.stop_loss: [0.02, 0.01]}", "lower one first"),
        ("{rule.stop_loss: [0.01, 2]}", "cannot be 2: must be less than 1"),
        ("{rule.up_multiple: [0, inf]}", "finite"),
        ("{rule.apex: [10, 20]}", "not a duration"),
        ("{rule.apex: [1h, 60min]}", "same value twice"),
        ("{strategies.dip.capital: [0.1, 0.4]}", "your choice of risk"),
        ("{strategies.dip.costs.fee: [0, 0.001]}", "lowest costs"),
        ("{universe.top: [5, 10, null]}", "cannot be null"),
    ],
)
def test_a_bad_range_fails_when_the_config_loads(ranges, message):
    with pytest.raises(PennantError, match=f"tune.ranges: .*{message}"):
        ConfigSource(assignments=(f"tune.ranges={ranges}",)).load()


def test_the_default_ranges_survive_the_config_file(tmp_path):
    (tmp_path / "config.yaml").write_text(render_config(Config()))
    assert ConfigSource().load().tune == Config().tune


@pytest.mark.parametrize(
    ("key", "given", "parts", "value", "part", "beside"),
    [
        (
            "rule.stop_loss",
            [0.001, 0.064],
            ["0.001 to 0.004", "0.004 to 0.016", "0.016 to 0.064"],
            0.004,
            1,
            [0.002, 0.008],
        ),
        ("rule.up_multiple", [0, 3], ["0.0 to 1.0", "1.0 to 2.0", "2.0 to 3.0"], 3.0, 2, [2.5]),
        ("model.depth", [2, 3], ["2", "3"], 2, 0, [3]),
        ("universe.top", [5, 20], ["5 to 7", "8 to 12", "13 to 20"], 12, 1, [10, 15]),
        ("rule.apex", ["1h", "5h"], ["1h", "2h", "3h to 5h"], "2h", 1, ["1h", "3h"]),
        ("cooldown.enabled", [True, False], ["true", "false"], False, 1, [True]),
    ],
)
def test_a_range_has_thirds_and_steps_on_its_own_scale(key, given, parts, value, part, beside):
    values = read_range(key, given)
    assert (values.parts, values.part_of(value), values.beside(value)) == (parts, part, beside)
