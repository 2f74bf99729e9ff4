import pytest

from pennant.service.config.loading import ConfigSource
from pennant.service.config.schema import Config
from pennant.service.config.template import render_config
from pennant.service.config.ranges import Between, Choices, read_range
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
        ("{}", "name a setting to search"),
    ],
)
def test_a_bad_range_fails_when_the_config_loads(ranges, message):
    with pytest.raises(PennantError, match=f"tune.ranges: .*{message}"):
        ConfigSource(assignments=(f"tune.ranges={ranges}",)).load()


def test_the_default_ranges_survive_the_config_file(tmp_path):
    (tmp_path / "config.yaml").write_text(render_config(Config()))
    assert ConfigSource().load().tune == Config().tune
