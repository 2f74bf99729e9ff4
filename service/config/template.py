"""The commented `config.yaml`, written from the settings' own docstrings."""

import textwrap
from collections.abc import Iterator
from typing import Any

import yaml
from pydantic import BaseModel

from pennant.service.config.keys import flattened, merged
from pennant.service.config.schema import Config
from pennant.strategy.settings import DataSettings

_HEADER = """\
# Pennant's settings. Your own file needs only the keys that you change.
# Returns and costs are fractions (0.01 is 1%). Durations read 2s, 30min, 1h, 7d.
"""


def render_config(config: Config) -> str:
    values = config.model_dump(mode="json")
    for name, own in values["strategies"].items():
        # A strategy's own settings are kept as they were typed, with their numbers as text.
        read = flattened(config.settings_of(name).model_dump(mode="json"))
        texts = [key for key, value in flattened(own).items() if isinstance(value, str)]
        values["strategies"][name] = merged(own, {key: read[key] for key in texts if key in read})
    first = ("default_strategy", "symbols", "strategies", "plugins")
    names = sorted(Config.model_fields, key=lambda name: name not in first)
    blocks = ["\n".join(_lines(config, name, values[name], "")) for name in names]
    return "\n\n".join([_HEADER.rstrip(), *blocks]) + "\n"


def _lines(owner: BaseModel, name: str, value: Any, indent: str) -> Iterator[str]:
    section = getattr(owner, name)
    is_section = isinstance(section, BaseModel)
    comment = section.__doc__ if is_section else type(owner).model_fields[name].description
    for line in textwrap.wrap(" ".join((comment or "").split()), 96):
        yield f"{indent}# {line}"
    if is_section:
        yield f"{indent}{name}:"
        for key in type(section).model_fields:
            # An empty universe.exclude is not dumped.
            yield from _lines(section, key, value.get(key, []), indent + "  ")
    else:
        style = None if isinstance(value, list | dict) else False
        text = yaml.safe_dump({name: value}, default_flow_style=style, sort_keys=False)
        # Written out, the default bar would keep a backtest from taking the stored one.
        is_open = isinstance(owner, DataSettings) and name in {"bar"} - owner.model_fields_set
        yield textwrap.indent(text.rstrip(), indent + "# " * is_open)
