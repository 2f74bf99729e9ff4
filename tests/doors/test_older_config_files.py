"""Config files for version 0.2.0. `meant.json` holds what that version read from each."""

import json
import stat
from pathlib import Path

import pytest

from pennant.service.cli import main
from pennant.service.config.loading import ConfigSource
from pennant.service.migrations.config_file import guard_lines
from pennant.service.tuning.space import Space
from pennant.strategy.parts import Strategy
from pennant.strategy.rules import RULES
from tests.doors.market import CHECKOUT

RELEASED = Path(__file__).with_name("released") / "0.2.0"
MEANT = json.loads((RELEASED / "meant.json").read_text())
LOST_THE_GUARD = {
    "init": [],
    "short": ["dips"],
    "own_rule": ["threshold"],
    "examples": ["rsi"],
}


def copied(file):
    text = (RELEASED / f"{file}.yaml").read_text().replace("../../../..", str(CHECKOUT))
    Path("config.yaml").write_text(text)
    return text


def assert_means_the_same(file, unguarded=()):
    config = ConfigSource().load()
    assert {*config.strategies} == {*MEANT[file]}
    for name, own in MEANT[file].items():
        meant = MEANT["defaults"] | own | ({"guard.enabled": False} if name in unguarded else {})
        strategy = Strategy.of(config.settings_of(name), name)
        read = strategy.values | {"capital": config.strategies[name].capital}
        # That version kept options as text.
        assert [key for key in read.keys() & meant if str(read[key]) != str(meant[key])] == []
        options = {key.split(".")[-1]: own[key] for key in own if key.startswith("rule.options.")}
        assert strategy.rule == type(strategy.rule)(
            **strategy.rule.written_options(strategy.settings), **options
        )
    return config


@pytest.mark.parametrize("file", LOST_THE_GUARD)
def test_every_strategy_reads_what_it_did_and_an_upgrade_keeps_its_guard_too(file):
    text = copied(file)
    config = assert_means_the_same(file, LOST_THE_GUARD[file])
    assert guard_lines(config) == [
        f"strategies.{name}.guard.enabled: true" for name in LOST_THE_GUARD[file]
    ]
    assert main(["init", "--upgrade"]) == 0
    assert Path("config.yaml.bak").read_text() == text
    config = assert_means_the_same(file)
    assert not any("at the top" in warning for warning in config.warnings)
    assert "default_strategy" not in config.model_fields_set

    upgraded = Path("config.yaml").read_text()
    assert main(["init", "--upgrade"]) == 0
    assert Path("config.yaml").read_text() == Path("config.yaml.bak1").read_text() == upgraded


def test_a_generated_file_gives_no_warning_and_each_rule_its_own_ranges():
    copied("init")
    config = ConfigSource().load()
    assert config.warnings == ()
    assert list(Space.of(config, "dip").ranges) == list(RULES["dip"].tune_ranges)


def test_a_key_that_was_allowed_and_did_nothing_is_named_and_still_does_nothing():
    copied("short")
    config = ConfigSource().load()
    (warning,) = (one for one in config.warnings if "strategies.dip.rule.drop_multiple" in one)
    assert "did you mean rule.options.drop_multiple?" in warning
    assert Strategy.of(config.settings_of("dip")).rule.drop_multiple == 2


def test_an_upgrade_keeps_secrets_and_their_permissions_and_prints_none(capsys):
    Path("config.yaml").write_text(
        "signals.webhooks: https://bot.example/hunter2\n"
        "alerts.urls: ['ntfy://hunter2@chat.example/a']\n"
        "plugins.gone: json:Gone\n"
        "strategies.mine: {rule: {entry: gone, options.key: hunter2}, model.options.key: hunter2}\n"
    )
    Path("config.yaml").chmod(0o600)
    assert main(["init", "--upgrade"]) == 0
    assert "hunter2" not in "".join(capsys.readouterr())
    for path in Path().glob("config.yaml*"):
        assert path.read_text().count("hunter2") == 4
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("text", [None, "rule.stop_los: 0.02"])
def test_an_upgrade_that_cannot_be_made_changes_nothing(text):
    if text:
        Path("config.yaml").write_text(text)
    assert main(["init", "--upgrade"]) == 1
    assert [path.read_text() for path in Path().iterdir()] == [text] * bool(text)
