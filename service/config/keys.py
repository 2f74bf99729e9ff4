"""Settings as nested mappings: laying one over another, checking the result, and walking it."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from pennant.strategy.descriptions import descriptions
from pennant.strategy.errors import PennantError
from pennant.strategy.exits import Exit
from pennant.strategy.reading import BUILT_IN, DEFAULTS, STRAIGHT, option_key
from pennant.strategy.risk_settings import RiskSettings
from pennant.strategy.rules import RULES
from pennant.strategy.rules.rule import Rule
from pennant.strategy.settings import Settings
from pennant.strategy.settings_model import TYPED, WHOLE, Chosen, flattened

Checked = TypeVar("Checked", bound=BaseModel)

CHOICES = ("rule.entry", "exit.kind", "model.recipe")
_LISTED = ("gates", "constraints", "features")
"""Mappings that may be written as a list of names."""
_DEEPEST = 12
_GROUPS = BaseModel, dict


def merged(base: Mapping[str, Any], changes: Mapping[Any, Any], depth: int = 0) -> dict[str, Any]:
    """Lay `changes` over `base`. A key such as `costs.fee` stands for its nested form."""
    if depth > _DEEPEST:
        raise PennantError("these settings are nested too deeply")
    result = dict(base)
    for key, value in changes.items():
        name, dot, rest = str(key).partition(".")
        value, old = {rest: value} if dot else value, result.get(name)
        if isinstance(value, Mapping) and name not in WHOLE:
            if name in _LISTED and old and not isinstance(old, Mapping):
                with suppress(ValidationError):
                    old = TypeAdapter(Chosen).validate_python(old)
            result[name] = merged(old if isinstance(old, Mapping) else {}, value, depth + 1)
        elif value is not None or not isinstance(
            old, Mapping
        ):  # Or a heading with nothing under it.
            result[name] = value
    return result


def changed(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Lay changes over a strategy's settings.

    Choosing another rule, exit or model drops the last one's `options`. Choosing another rule also
    turns the guard off, unless that rule is made for it or the changes ask for it.
    """
    changes = merged({}, overrides)
    values, old, new = dict(values), flattened(values), flattened(changes)
    for key in CHOICES:
        if key in old and key in new and old[key] != new[key]:
            section = key.partition(".")[0]
            values[section] = {**values[section], "options": {}}
            if section == "rule" and not RULES.get(str(new[key]), Rule).guarded:
                values = merged(values, {"guard.enabled": False})
    return merged(values, changes)


def with_overrides(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Change a strategy's settings, by dotted or nested keys. Nothing else can be reached."""
    found = checked_settings(changed(settings.model_dump(), overrides))
    return found.with_code(settings.code).on_market(settings.perpetual)


def checked_settings(values: Mapping[str, Any]) -> Settings:
    """Check a strategy's settings, with the options that are written straight under a section.

    Of the built-in parts' options it keeps only those that differ from the defaults, in their own
    types. So settings that mean the same are equal, however they were written.
    """
    settings, options = checked(Settings, values), dict[str, Any]()
    for kind in STRAIGHT:
        if given := kind.written_options(settings):
            part = checked(kind, given, f"{kind.written_under}.")
            options |= {kind.written_under: options.get(kind.written_under, {}) | _chosen(part)}
    sections: dict[str, Any] = {"spo": options.get("spo", {})}
    for name in ("rule", "model", "spo"):
        section = getattr(settings, name)
        for key in section if name == "spo" else section.model_extra:
            if f"{name}.{key}" not in DEFAULTS:
                raise PennantError(_unknown(Settings, f"{name}.{key}"[:80]))
        if name != "spo":
            own = {key: getattr(section, key) for key in type(section).model_fields}
            sections[name] = section.model_construct(**own, **options.get(name, {}))
    if (rule := RULES.get(settings.rule.entry)) and not rule.written_under:
        with suppress(ValidationError):  # The strategy says what is wrong, if it is ever made.
            own = _chosen(rule.model_validate(settings.rule.options))
            sections["rule"] = sections["rule"].model_copy(update={"options": own})
    return settings.model_copy(update=sections)


def _chosen(part: BaseModel) -> dict[str, Any]:
    return part.model_dump(mode="json", exclude_defaults=True)


def checked(kind: type[Checked], values: Mapping[str, Any], prefix: str = "") -> Checked:
    """Validate, and word each mistake by its key. A heading with nothing under it is left out."""
    fields = kind.model_fields
    given = {
        name: value
        for name, value in values.items()
        if not (value is None and name in fields and isinstance(fields[name].default, _GROUPS))
    }
    try:
        return kind.model_validate(given, context=TYPED)
    except ValidationError as error:
        problems = [_explain(kind, problem, prefix) for problem in error.errors()[:10]]
        raise PennantError("; ".join(problems)) from None


def nearest(key: str, known: Collection[str], likeness: float = 0.5) -> str | None:
    """The key that was probably meant: one of the same name in another place, or a similar one."""
    last = key.rsplit(".")[-1]  # Every part has an `enabled`, so that name says nothing.
    misplaced = [name for name in known if name.endswith(f".{last}") and last != "enabled"]
    guesses = get_close_matches(key, misplaced, 1, 0) or get_close_matches(key, known, 1, likeness)
    return guesses[0] if guesses else None


def _unknown(kind: type[BaseModel], key: str) -> str:
    if key in _keys(RiskSettings, "risk."):
        return f"{key} is the whole portfolio's; put it at the top level of the config file"
    known = dict.fromkeys([*_keys(RiskSettings, "risk."), *FIELDS, *_keys(kind)])
    # A name with no section may be any section's.
    guess = " or ".join(sorted(one for one in known if one.endswith(f".{key}"))[:3])
    guess = guess or nearest(key, known) or ""
    way_out = f"did you mean {guess}?" if guess else "`pennant init` lists them"
    is_open = key.startswith(("rule.", "exit.", "model.")) and ".options." not in way_out
    return f"{key} is not a setting: {way_out}" + " A plug-in's own go under options." * is_open


def _fraction_meant(typed: Any, most: float) -> str:
    """Ask whether a number that is too high for a fraction counts percent or basis points."""
    shares = (float(typed) / whole for whole in (100, 10_000) if most <= 1)
    fractions = [share for share in shares if 0 < share <= most]
    return f" (did you mean the fraction {fractions[0]:g}?)" if fractions else ""


def _explain(kind: type[BaseModel], problem: Mapping[str, Any], prefix: str) -> str:
    key = (prefix + ".".join(map(str, problem["loc"])))[:80] if problem["loc"] else ""
    if problem["type"] == "extra_forbidden":
        if isinstance(problem["input"], Mapping) and problem["input"]:
            key += f".{next(iter(problem['input']))}"[:80]
        return _unknown(kind, key)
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


def _keys(kind: type[BaseModel], prefix: str = "") -> dict[str, tuple[type[BaseModel], str]]:
    """A group's fields by dotted key: the model that has each, and its name there."""
    found: dict[str, tuple[type[BaseModel], str]] = {}
    for name, field in kind.model_fields.items():
        if isinstance(field.default, BaseModel):
            found |= _keys(type(field.default), f"{prefix}{name}.")
        else:
            found[prefix + name] = kind, name
    return found


_PLACES = _keys(Settings) | {
    option_key(kind, "exit" if issubclass(kind, Exit) else "rule", name): (kind, name)
    for kind in BUILT_IN
    for name in kind.model_fields
}
FIELDS = {key: kind.model_fields[name] for key, (kind, name) in _PLACES.items()}
"""Every key that a strategy of built-in parts can have."""


@cache
def description(key: str) -> str:
    """What one of the `FIELDS` is for."""
    kind, name = _PLACES[key]
    return descriptions(kind)[name]
