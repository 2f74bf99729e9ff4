"""The commented `config.yaml`, written from the settings' own docstrings."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import yaml
from pydantic import BaseModel

from pennant.service.config.keys import FIELDS, description
from pennant.service.config.schema import BRAKE, SHARED, Config, StrategyEntry
from pennant.service.config.unread import differing, made, settings_or_defaults
from pennant.strategy.descriptions import descriptions
from pennant.strategy.forecasting.spo import Spo
from pennant.strategy.reading import option_key, values_of, within
from pennant.strategy.settings import Settings
from pennant.strategy.settings_model import flattened, nested

HEADER = """\
# Pennant's settings. Your own file needs only the keys that you change.
# Returns and costs are fractions (0.01 is 1%). Durations read 2s, 30min, 1h, 7d.
# Each strategy lists the settings that it reads, and a key is explained where it first appears.
"""
_FIRST = ("like", "capital", "enabled", "brake", "rule", "exit", "sizing", "universe", "data")
_LAST = ("gates", "constraints", "model", "spo")
_SECTIONS = {
    name: section.__doc__ for name, section in Settings() if isinstance(section, BaseModel)
}


def render_config(config: Config) -> str:
    """The whole file. With no `default_strategy` given, that line is left as a comment."""
    blocks, explained = [HEADER.rstrip()], set[str]()
    for name, value in config.model_dump(mode="json").items():
        section, comments = getattr(config, name), {name: descriptions(Config)[name]}
        if isinstance(section, BaseModel):
            fields = descriptions(type(section)).items()
            comments = {name: section.__doc__ or ""} | {f"{name}.{n}": text for n, text in fields}
        if name == "strategies":
            blocks.append("\n".join([*_comment(comments[name], 0), "strategies:"]))
            names = sorted(
                value, key=lambda one: one in config.shipped and not value[one]["capital"]
            )
            blocks += ["\n".join(_strategy(config, one, explained)) for one in names]
        else:
            is_open = name == "default_strategy" and name not in config.model_fields_set
            lines = _lines({name: value}, comments, set(), 0, {name} if is_open else set())
            blocks.append("\n".join(lines))
    return "\n\n".join(blocks).replace("strategies:\n\n", "strategies:\n") + "\n"


def _strategy(config: Config, name: str, explained: set[str]) -> Iterator[str]:
    """A shipped strategy lists all that it reads, and any other only what was written for it."""
    entry, settings, strategy = (
        config.strategies[name],
        config.settings_of(name),
        made(config, name),
    )
    own, typed = flattened(entry.model_extra or {}), values_of(settings)
    differs = differing(settings, settings_or_defaults(config.with_own(name, {}), name), own)
    comments = _SECTIONS | {key: description(key) for key in FIELDS} | descriptions(StrategyEntry)
    comments["spo"], shown = Spo.__doc__, {}
    if strategy:
        typed |= strategy.values
        for section, part in (("rule", strategy.rule), ("exit", strategy.exit)):
            for option, text in descriptions(type(part)).items():
                comments[option_key(type(part), section, option)] = text
        differs -= {*config.inherited.get(name, ())} - strategy.reads
        own = {k: v for k, v in own.items() if k in differs or k in strategy.reads}
        if name in config.shipped and not entry.like:
            shown = {key: one for key, one in strategy.values.items() if not within(key, SHARED)}
    for key, value in own.items():
        if key not in shown and (key in differs or not within(key, SHARED)):
            is_typed = typed.get(key, {}) != {} and key != "universe.exclude"
            shown[key] = typed[key] if is_typed else value
    if settings.brake.is_shipped and BRAKE in shown:  # A number would not follow risk.scale.
        shown[BRAKE] = "default"
    values = entry.model_dump(include=set(StrategyEntry.model_fields), exclude_none=True)
    values |= nested(shown)
    order = [*_FIRST, *(one for one in values if one not in _FIRST + _LAST), *_LAST]
    # Written out, the default bar would keep a backtest from taking the stored one.
    left_open = set() if config.gives_bar(name) else {"data.bar"}
    yield f"  {name}:"
    ordered = {key: values[key] for key in order if key in values}
    yield from _lines(ordered, comments, explained, 2, left_open)


def _lines(
    values: Mapping[str, Any],
    comments: Mapping[str, str | None],
    explained: set[str],
    depth: int,
    left_open: set[str],
    prefix: str = "",
) -> Iterator[str]:
    for name, value in values.items():
        key = prefix + name
        if (comment := comments.get(key)) and f"{key} {comment}" not in explained:
            explained.add(f"{key} {comment}")
            yield from _comment(comment, depth)
        if value and isinstance(value, dict) and any(c.startswith(f"{key}.") for c in comments):
            yield f"{'  ' * depth}{name}:"
            yield from _lines(value, comments, explained, depth + 1, left_open, f"{key}.")
        else:
            style = None if isinstance(value, list | dict) else False
            text = yaml.safe_dump({name: value}, default_flow_style=style, sort_keys=False)
            yield textwrap.indent(text.rstrip(), "  " * depth + "# " * (key in left_open))


def _comment(text: str | None, depth: int) -> list[str]:
    indent = "  " * depth + "# "
    words = " ".join((text or "").split())
    return textwrap.wrap(words, 100, initial_indent=indent, subsequent_indent=indent)
