"""What every group of settings is made of."""

from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    JsonValue,
    PlainSerializer,
    WithJsonSchema,
)

from pennant.strategy.symbols import normalise_symbol
from pennant.strategy.times import DAY, format_duration, parse_duration


class SettingsModel(BaseModel):
    """Frozen, checked settings. A field's docstring becomes its comment in `config.yaml`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


def _duration(value: object) -> int:
    duration = parse_duration(str(value))
    if duration > 1000 * DAY:
        raise ValueError("must be at most 1000d")
    return duration


def _above_zero(duration: int) -> int:
    if duration <= 0:
        raise ValueError("must be above zero")
    return duration


# Written like "30min" and held as nanoseconds. A bare number has no unit, so it is refused.
Delay = Annotated[
    int,
    BeforeValidator(_duration),
    PlainSerializer(format_duration),
    WithJsonSchema({"type": "string", "examples": ["30min"]}),
]
Duration = Annotated[Delay, AfterValidator(_above_zero)]
Symbol = Annotated[str, AfterValidator(normalise_symbol)]


def _none_is_empty(value: object) -> object:
    return {} if value is None else value


def _names_with_options(value: object) -> object:
    """A name, or a list of names, stands for those with no options."""
    names = [name.strip() for name in value.split(",")] if isinstance(value, str) else value
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return {name: {} for name in names if name}
    return _none_is_empty(value)


# A plug-in's own settings, which it checks itself.
Options = Annotated[dict[str, JsonValue], BeforeValidator(_none_is_empty)]
Chosen = Annotated[dict[str, Options], BeforeValidator(_names_with_options)]
