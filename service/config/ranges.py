"""The values that one setting may take in a search."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from pennant.service.config.keys import FIELDS
from pennant.strategy.settings import Settings
from pennant.strategy.settings_model import Duration
from pennant.strategy.times import (
    DAY,
    HOUR,
    MILLISECOND,
    MINUTE,
    SECOND,
    format_duration,
    parse_duration,
)

Value = bool | int | float | str
"""A setting as `config.yaml` would hold it."""
Changes = dict[str, Value]
"""Values by dotted key."""

_FIELDS = {
    key: field
    for key, field in FIELDS.items()
    if "." in key and not re.search(r"\.(options|features)\b", key)
}
_OPTION = re.compile(r"((rule|exit|model)\.options|(gates|constraints|model\.features)\.\w+)\.\w+")
_OWNED = re.compile(r"strategies\.(\w+)\.(.+)")
_STEP = 1 / 6
"""How far a neighbour is, as a share of the range."""
_FIXED = {
    "account": "a search would only pick the smallest account",
    "capital": "it is your choice of risk, which a Sharpe ratio does not weigh",
    "costs": "a search would only pick the lowest costs",
    "data": "trials must all be scored on the same bars",
    "model.side_series": "each series must be tested for knowledge of the future",
}


@dataclass(frozen=True)
class Choices:
    values: tuple[Value, ...]

    def value(self, drawn: Value) -> Value:
        return drawn

    @property
    def parts(self) -> list[str]:
        return [as_text(value) for value in self.values]

    def part_of(self, value: Value) -> int:
        return self.values.index(value)

    def beside(self, value: Value) -> list[Value]:
        index = self.values.index(value)
        return [one for at, one in enumerate(self.values) if abs(at - index) == 1]


@dataclass(frozen=True)
class Between:
    low: float
    high: float
    whole: bool
    unit: int | None = None
    """For a duration, what `low` and `high` count: the largest unit that divides both."""

    @property
    def values(self) -> tuple[Value, ...]:
        return self.value(self.low), self.value(self.high)

    def value(self, drawn: float) -> Value:
        if self.unit:
            return format_duration(int(drawn) * self.unit)
        if self.whole:
            return int(drawn)
        # More digits would claim a precision that no search has.
        inside = self.low < drawn < self.high
        return min(max(float(f"{drawn:.3g}"), self.low), self.high) if inside else drawn

    @property
    def by_ratio(self) -> bool:
        """Doubling a threshold matters about as much wherever it stands."""
        return self.low > 0

    @property
    def parts(self) -> list[str]:
        """Its thirds, on the scale that it is drawn on."""
        return [
            " to ".join(dict.fromkeys(as_text(self.value(one)) for one in (a, b - self.whole)))
            for a, b in pairwise([*self._starts, self.high + self.whole])
        ]

    def part_of(self, value: Value) -> int:
        return sum(self._number(value) >= start for start in self._starts[1:])

    def beside(self, value: Value) -> list[Value]:
        """A step lower and a step higher, as far as the range goes."""
        number = self._number(value)
        lower, higher = (self._moved(number, share) for share in (-_STEP, _STEP))
        if self.whole:
            lower, higher = min(round(lower), number - 1), max(round(higher), number + 1)
        found = (self.value(max(lower, self.low)), self.value(min(higher, self.high)))
        return [one for one in found if one != value]

    @property
    def _starts(self) -> list[float]:
        inner = [self._moved(self.low, share) for share in (1 / 3, 2 / 3)]
        rounded = (math.ceil(one) if self.whole else self._number(self.value(one)) for one in inner)
        return sorted({self.low, *rounded})

    def _moved(self, number: float, share: float) -> float:
        if self.by_ratio:
            return number * math.pow(self.high / self.low, share)
        return number + share * (self.high - self.low)

    def _number(self, value: Value) -> float:
        return parse_duration(str(value)) // self.unit if self.unit else float(value)


def as_text(value: Value) -> str:
    """As `config.yaml` spells it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def split_key(key: str) -> tuple[str | None, str]:
    """The strategy that a key names, if any, and the setting."""
    return (found[1], found[2]) if (found := _OWNED.fullmatch(key)) else (None, key)


def read_range(key: str, given: object) -> Choices | Between:
    """Two numbers or durations are the ends of a range. Any other list holds choices."""
    _, key = split_key(key)
    if reason := _FIXED.get(key.partition(".")[0]) or _FIXED.get(key):
        raise ValueError(f"{key[:60]} cannot be searched, since {reason}; set it instead")
    if key not in _FIELDS and not _OPTION.fullmatch(key):
        guesses = get_close_matches(key, _FIELDS, 1, 0.5)
        way_out = f"did you mean {guesses[0]}?" if guesses else "write keys like rule.stop_loss"
        raise ValueError(f"{key[:60]} is not a setting that can be searched: {way_out}")
    if not isinstance(given, list | tuple) or len(given) < 2:
        raise ValueError(f"{key} needs [low, high], or a list of choices")

    field = _FIELDS.get(key) or _as_written(given)
    kind: TypeAdapter[Any] = TypeAdapter(field.rebuild_annotation(), config=Settings.model_config)
    try:
        values = tuple(kind.dump_python(kind.validate_python(one), mode="json") for one in given)
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].replace("Input should", "must").removeprefix("Value error, ")
        raise ValueError(f"{key} cannot be {str(problem['input'])[:24]}: {message}") from None
    if len(set(values)) < len(values):
        raise ValueError(f"{key} lists the same value twice; to fix it at that, set it instead")
    if None in values:
        raise ValueError(f"{key} cannot be null in a search; set that, and compare backtests")
    if len(values) > 2 or field.annotation not in (int, float, int | None, float | None):
        return Choices(values)

    timed = isinstance(values[0], str)
    low, high = map(parse_duration, values) if timed else values
    if not low < high:
        raise ValueError(f"{key} needs [low, high], with the lower one first")
    if timed:
        units = (DAY, HOUR, MINUTE, SECOND, MILLISECOND, 1)
        unit = next(unit for unit in units if low % unit == high % unit == 0)
        return Between(low // unit, high // unit, whole=True, unit=unit)
    return Between(low, high, whole=isinstance(low, int))


def _as_written(given: list[Any] | tuple[Any, ...]) -> FieldInfo:
    """A plug-in checks its own options, so here their type is what the values look like."""
    if all(re.fullmatch(r"[-+]?\d+", str(one)) for one in given):
        return FieldInfo.from_annotation(int)
    kinds: list[Any] = [float, Duration, bool]
    for kind in kinds[2 if isinstance(given[0], bool) else 0 :]:
        with suppress(ValidationError):
            for one in given:
                TypeAdapter(kind).validate_python(one)
            return FieldInfo.from_annotation(kind)
    return FieldInfo.from_annotation(str)
