"""Defaults, then the file, then a preset, then the command line: one checked `Config`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from pennant.service.config.schema import Config
from pennant.service.config.yaml_text import parse_yaml, read_yaml
from pennant.strategy.errors import PennantError
from pennant.strategy.settings import PRESETS, Settings

DEFAULT_FILE = Path("config.yaml")
Checked = TypeVar("Checked", bound=BaseModel)


@dataclass(frozen=True)
class ConfigSource:
    """Where the settings come from, kept so that a running service can read them again."""

    file: Path | None = None
    """None reads `config.yaml` in the working folder, if there is one."""
    preset: str | None = None
    assignments: tuple[str, ...] = ()
    """Each is `key=value`."""

    @property
    def path(self) -> Path:
        return self.file or DEFAULT_FILE

    def load(self) -> Config:
        values = merged({}, read_yaml(self.path)) if self.file or self.path.exists() else {}
        if self.preset:
            values = merged(values, PRESETS[self.preset])
        for assignment in self.assignments:
            key, equals, text = assignment.partition("=")
            if not equals:
                raise PennantError(f"--set needs key=value, like costs.fee=0.001: {assignment!r}")
            values = merged(values, {key.strip(): parse_yaml(text, f"--set {key}")})
        if self.preset == "spo" and not values.get("symbols"):
            values["symbols"] = ["ETHUSDT"]
        return checked(Config, values)


def with_overrides(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Change strategy settings, by dotted or nested keys. Nothing else can be reached."""
    changes = merged({}, overrides)
    for name in changes.keys() & (Config.model_fields.keys() - Settings.model_fields.keys()):
        raise PennantError(
            f"{name} cannot be overridden; only these can: {', '.join(Settings.model_fields)}"
        )
    return checked(
        Settings, merged(settings.model_dump(include=set(Settings.model_fields)), changes)
    )


def merged(base: Mapping[str, Any], changes: Mapping[Any, Any]) -> dict[str, Any]:
    """Lay `changes` over `base`. A key such as `costs.fee` stands for its nested form."""
    result = dict(base)
    for key, value in changes.items():
        section, dot, rest = str(key).partition(".")
        if dot:
            value = {rest: value}
        if isinstance(value, Mapping):
            old = result.get(section)
            result[section] = {**(old if isinstance(old, Mapping) else {}), **value}
        elif value is not None or not _is_section(section):  # A heading with nothing under it.
            result[section] = value
    return result


def checked(kind: type[Checked], values: Mapping[str, Any]) -> Checked:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = [_explain(kind, problem) for problem in error.errors()[:10]]
        raise PennantError("; ".join(problems)) from None


def _explain(kind: type[BaseModel], problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))[:80]
    if problem["type"] == "extra_forbidden":
        if isinstance(problem["input"], Mapping) and problem["input"]:
            key += f".{next(iter(problem['input']))}"[:80]
        known = list(_keys(kind))
        misplaced = [name for name in known if name.endswith("." + key.rsplit(".")[-1])]
        guesses = get_close_matches(key, misplaced, 1, 0) or get_close_matches(key, known, 1, 0.5)
        way_out = f"did you mean {guesses[0]}?" if guesses else "`pennant init` lists them all"
        return f"{key} is not a setting: {way_out}"
    if problem["input"] is None:
        return f"{key} has no value; give it one, or delete its line to keep the default"
    if problem["type"] == "model_type":
        return f"{key} is a group of settings; put its keys under it, indented"
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
        return message if message.startswith(key) else f"{key}: {message}"
    message = problem["msg"].replace("Input should", "must", 1)
    # Long values stay out of messages: a URL can hold a secret.
    shown = repr(problem["input"])
    advice = " (write a fraction: 0.01 is 1%)" if "%" in shown else ""
    return f"{key} {message}" + (f", not {shown}" if len(shown) <= 24 else "") + advice


def _keys(kind: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in kind.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from _keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name


def _is_section(name: str) -> bool:
    return name in Config.model_fields and isinstance(Config.model_fields[name].default, BaseModel)
