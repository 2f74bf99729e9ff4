"""`config.yaml` as people type and save it."""

from pathlib import Path

import pytest

from pennant.service.config.loading import ConfigSource
from pennant.service.config.schema import Config
from pennant.service.config.yaml_text import MAX_BYTES
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE

PLAIN = "symbols: [BTCUSDT, ETHUSDT]\ncosts:\n  fee: 0.002\ndata:\n  bar: 5min\n"


def load(content):
    Path("config.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return ConfigSource().load()


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("0.002", "2e-3"),
        PLAIN.replace("0.002", '"0.002"  # Gebühr'),
        PLAIN.replace("[BTCUSDT, ETHUSDT]", "eth/usdt, btc_usdt"),
        PLAIN.replace("costs:\n  fee", "costs.fee"),
        PLAIN.replace(" ", "\xa0"),
        "---\n" + PLAIN + "rule:\n",
    ],
)
def test_the_same_settings_are_read_however_they_were_saved(content):
    config = load(content)
    assert config.symbols == ("BTCUSDT", "ETHUSDT")
    assert (config.costs.fee, config.settings_of("threshold").data.bar) == (0.002, 5 * MINUTE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN + "costs:\n  slippage: 0\n", "line 6: costs is set twice, here and on line 2"),
        (PLAIN + "  bar: 1h\n", "bar is set twice"),
        (PLAIN + "costs.fee: 0\n", "costs.fee is set twice"),
        (PLAIN.replace("fee", "fees"), "did you mean costs.fee"),
        (PLAIN.replace("  fee", "\tfee"), "use spaces, not tabs"),
        (PLAIN.replace("0.002", "0.2%"), "write a fraction"),
        (PLAIN.replace("0.002", "0,002"), "costs.fee must be a valid number"),
        (PLAIN.replace("0.002", ""), "costs.fee has no value"),
        (PLAIN.replace("5min", "5"), "is not a duration"),
        (PLAIN.replace("0.002", "!!float cheap"), "line 3: aliases"),
        ("a: &a [1]\nb: [*a, *a]\n", "line 2: aliases"),
        (PLAIN + "#" * MAX_BYTES, "over the limit"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_is_named(content, message):
    with pytest.raises(PennantError, match=message):
        load(content)


def test_the_default_strategy_must_be_one_of_the_strategies():
    assert Config().default_strategy == "portfolio"
    assert Config(default_strategy="dip").default_strategy == "dip"
    with pytest.raises(ValueError, match=r"default_strategy: .*did you mean trend"):
        Config(default_strategy="trent")


@pytest.mark.parametrize("deep", [False, True])
def test_a_changed_copy_of_a_config_gives_its_own_settings(deep):
    config = ConfigSource().load()
    costs = config.costs.model_copy(update={"slippage": 0.02})
    copy = config.model_copy(update={"costs": costs}, deep=deep)
    assert copy.settings_of("trend").costs.slippage == 0.02
    assert config.settings_of("trend").costs.slippage < 0.02
