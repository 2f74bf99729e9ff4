"""What every group of settings is made of."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
)

from pennant.strategy.descriptions import describe_fields
from pennant.strategy.symbols import QUOTES, normalise_symbol
from pennant.strategy.times import DAY, format_duration, parse_duration

MAX_BACKTEST_COINS = 2_000
WHOLE = ("ranges",)
"""Mappings that are replaced whole, and whose keys may hold dots."""
TYPED = {"typed": True}
"""The context in which to check what a person wrote, as against what a journal has kept."""


class SettingsModel(BaseModel):
    """Frozen, checked settings. A field's docstring becomes its comment in `config.yaml`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, json_schema_extra=describe_fields
    )

    @field_validator("*", mode="before")
    @classmethod
    def _no_minutes_for_months(cls, value: object, info: ValidationInfo) -> object:
        """Refuse `3m` for a setting that is usually days long, where it may mean three months."""
        if isinstance(value, str) and (count := re.fullmatch(r"\s*(\d{1,2})\s*m\s*", value)):
            usual = cls.model_fields[str(info.field_name)].default
            if isinstance(usual, int) and usual >= DAY:
                raise ValueError(
                    f"{value!r} could be months or minutes; write {30 * int(count[1])}d or "
                    f"{count[1]}min"
                )
        return value


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted key. The caps are one setting, since users choose their keys."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, dict) and value and name not in (*WHOLE, "caps"):
            flat |= flattened(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `flattened`."""
    values: dict[str, Any] = {}
    for key, value in flat.items():
        *groups, name = key.split(".")
        place = values
        for group in groups:
            place = place.setdefault(group, {})
        place[name] = dict(value) if isinstance(value, Mapping) else value
    return values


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


def listed_symbols(value: object) -> object:
    """Split text, or each text of a list, into symbols at its commas, semicolons and spaces.

    Words stay together where every second one is a quote currency, as in `BTC USDT`.
    """
    texts = [value] if isinstance(value, str) else [] if value is None else value
    if not (isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts)):
        return value
    symbols: list[str] = []
    for part in re.split("[,;]", " ".join(",".join(texts).split())):
        words = re.sub(r" ?([/_:-]) ?", r"\1", part).split()
        is_paired = len(words) % 2 == 0 and all(word.upper() in QUOTES for word in words[1::2])
        symbols += map("/".join, zip(words[::2], words[1::2], strict=True)) if is_paired else words
    return symbols


def _at_most_a_market(symbols: tuple[str, ...]) -> tuple[str, ...]:
    if len(symbols) > MAX_BACKTEST_COINS:
        raise ValueError(
            f"{len(symbols):,} coins is over the limit of {MAX_BACKTEST_COINS:,}; name fewer"
        )
    return symbols


Symbols = Annotated[
    tuple[Symbol, ...], BeforeValidator(listed_symbols), AfterValidator(_at_most_a_market)
]


def _word_by_word(value: object) -> object:
    """`XRP BNB` is two coins and not a pair. `$BNB`, and freqtrade's `BNB/.*`, are `BNB`."""
    texts = [value] if isinstance(value, str) else value
    if not (isinstance(texts, list | tuple) and all(isinstance(one, str) for one in texts)):
        return value
    return _words(" ".join(texts))


def _words(text: str) -> list[str]:
    return re.sub(r"\$|/\.?\*", "", re.sub(r"\s*([/:])\s*", r"\1", text)).split()


Coins = Annotated[Symbols, BeforeValidator(_word_by_word)]
"""Coins or pairs, to be matched by `Pair.names`."""


def _by_group(value: object) -> object:
    """Spell each group one way, as `DOGE,SHIB`. A later cap on it wins, and null takes it off."""
    caps = flattened(value) if isinstance(value, dict) else {}
    is_table = hasattr(value, "shape")  # A pandas Series is neither true nor false.
    if is_table or (value and not caps) or any(isinstance(cap, list) for cap in caps.values()):
        raise ValueError("give each coin or group its share, like {BTC: 0.2, DOGE SHIB: 0.05}")
    caps = {_group(str(names)): cap for names, cap in caps.items()}
    if "" in caps:
        raise ValueError("one of them names no coin")
    return {group: cap for group, cap in sorted(caps.items()) if cap is not None}


def _group(text: str) -> str:
    words = (word for part in re.split("[,;+]", text) for word in _words(part))
    return ",".join(sorted({*map(normalise_symbol, words)}))


Caps = Annotated[dict[str, Annotated[float, Field(ge=0, le=1)]], BeforeValidator(_by_group)]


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
