"""Settings as nested mappings: laying one over another, checking the result, and walking it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from pennant.strategy.errors import PennantError
from pennant.strategy.settings import Settings
from pennant.strategy.settings_model import TYPED, Chosen

Checked = TypeVar("Checked", bound=BaseModel)

_WHOLE = ("ranges",)
"""Mappings that are replaced whole, and whose keys may hold dots."""
_CHOICES = {"rule": "entry", "exit": "kind", "model": "recipe"}
_LISTED = ("gates", "features")
"""Mappings that may be written as a list of names."""
_DEEPEST = 12


def merged(base: Mapping[str, Any], changes: Mapping[Any, Any], depth: int = 0) -> dict[str, Any]:
    """Lay `changes` over `base`. A key such as `costs.fee` stands for its nested form."""
    if depth > _DEEPEST:
        raise PennantError("these settings are nested too deeply")
    result = dict(base)
    for key, value in changes.items():
        name, dot, rest = str(key).partition(".")
        value, old = {rest: value} if dot else value, result.get(name)
        if isinstance(value, Mapping) and name not in _WHOLE:
            if name in _LISTED and old and not isinstance(old, Mapping):
                with suppress(ValidationError):
                    old = TypeAdapter(Chosen).validate_python(old)
            result[name] = merged(old if isinstance(old, Mapping) else {}, value, depth + 1)
        elif value is not None or not isinstance(
            old, Mapping
        ):  # Or a heading with nothing under it.
            result[name] = value
    return result


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted key."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        nested = isinstance(value, Mapping) and value and name not in _WHOLE
        flat |= flattened(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat


def changed(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Like `merged`, but choosing another rule, exit or model drops the last one's options."""
    changes, values = merged({}, overrides), dict(values)
    for section, key in _CHOICES.items():
        old, new = values.get(section), changes.get(section)
        both = isinstance(old, Mapping) and isinstance(new, Mapping) and key in old and key in new
        if both and values[section][key] != changes[section][key]:
            values[section] = {**values[section], "options": {}}
    return merged(values, changes)


def with_overrides(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Change a strategy's settings, by dotted or nested keys. Nothing else can be reached."""
    values = settings.model_dump(include=set(Settings.model_fields))
    return checked(Settings, changed(values, overrides)).with_code(settings.code)


def checked(kind: type[Checked], values: Mapping[str, Any]) -> Checked:
    """A heading with nothing under it is left out."""
    groups = {
        name
        for name, field in kind.model_fields.items()
        if isinstance(field.default, BaseModel | dict)
    }
    try:
        return kind.model_validate(
            {k: v for k, v in values.items() if v is not None or k not in groups}, context=TYPED
        )
    except ValidationError as error:
        problems = [_explain(kind, problem) for problem in error.errors()[:10]]
        raise PennantError("; ".join(problems)) from None


def _fraction_meant(typed: Any, most: float) -> str:
    """Ask whether a number that is too high for a fraction counts percent or basis points."""
    shares = (float(typed) / whole for whole in (100, 10_000) if most <= 1)
    fractions = [share for share in shares if 0 < share <= most]
    return f" (did you mean the fraction {fractions[0]:g}?)" if fractions else ""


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
        return message if message.startswith(key) or not key else f"{key}: {message}"
    message = problem["msg"].replace("Input should", "must", 1)
    # Long values stay out of messages: a URL can hold a secret.
    shown = repr(problem["input"])
    advice = " (write a fraction: 0.01 is 1%)" if "%" in shown else ""
    if most := problem.get("ctx", {}).get("le") or problem.get("ctx", {}).get("lt"):
        advice = _fraction_meant(problem["input"], most)
    return f"{key} {message}" + (f", not {shown}" if len(shown) <= 24 else "") + advice


def _keys(kind: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in kind.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from _keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name
