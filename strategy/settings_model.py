"""What every group of settings is made of."""

from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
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
