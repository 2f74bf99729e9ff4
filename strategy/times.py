"""Instants and durations. Both are integer nanoseconds; an instant counts from 1970 in UTC."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache, lru_cache

from pennant.strategy.errors import PennantError

MILLISECOND = 1_000_000
SECOND = 1000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365 * DAY

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"d": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": MILLISECOND}
_SPELLINGS = _UNITS | {"m": MINUTE, "sec": SECOND, "hour": HOUR, "day": DAY, "w": 7 * DAY}
_SPELLINGS |= {"minute": MINUTE, "second": SECOND, "week": 7 * DAY}
# Exchanges write a month as 1M, and pandas as 1ME or 1MS. Those would pass for 1m and 1ms.
_CALENDAR = {"M[ES]?|(?i:mo|mon|mth|month)s?": 30, "(?i:y|yr|year)s?": 365}


@lru_cache(256)
def parse_duration(text: str) -> int:
    """Read `500ms`, `2s`, `30min`, `1h` or `7d`. Months and years are refused."""
    if text.strip() == "0":
        return 0
    for spelling, days in _CALENDAR.items():
        if count := re.fullmatch(rf"\s*(\d{{1,12}}(?:\.\d{{1,9}})?)\s*(?:{spelling})\s*", text):
            raise PennantError(
                f"{text!r} counts months or years, which vary in length; write it in days, like "
                f"{round(Decimal(count[1]) * days)}d. Minutes are min, and milliseconds ms"
            )
    match = re.fullmatch(r"\s*(\d{1,12}(?:\.\d{1,9})?)\s*([a-z]+)\s*", text.lower())
    unit = match and (match[2] if match[2] in _SPELLINGS else match[2].removesuffix("s"))
    if not match or unit not in _SPELLINGS:
        raise PennantError(f"{text!r} is not a duration; write it like 2s, 30min, 1h or 7d")
    return int(Decimal(match[1]) * _SPELLINGS[unit])


def format_duration(duration: int) -> str:
    """The shortest spelling that `parse_duration` reads back exactly."""
    if duration == 0:
        return "0s"
    for name, unit in _UNITS.items():
        if duration % unit == 0:
            return f"{duration // unit}{name}"
    return f"{Decimal(duration) / SECOND:f}s"


def parse_time(text: str) -> int:
    """Read an ISO date or time. One with no zone is UTC."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise PennantError(
            f"{text!r} is not a time; write it like 2025-05-20 or 2025-05-20T14:30:00Z"
        ) from None
    if not 2000 <= moment.year < 2100:
        raise PennantError(f"{text!r} is outside the years 2000 to 2099")
    return from_datetime(moment)


def parse_range(start: str, end: str) -> tuple[int, int]:
    """Read the half-open range [start, end)."""
    first, last = parse_time(start), parse_time(end)
    if first >= last:
        raise PennantError(
            f"the range is reversed or empty: its start, {iso(first)}, "
            f"must come before its end, {iso(last)}"
        )
    return first, last


def from_datetime(moment: datetime) -> int:
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // timedelta(microseconds=1) * 1000


def to_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time) // 1000)


def iso(time: int) -> str:
    return to_datetime(time).isoformat().replace("+00:00", "Z")


def month_start(time: int) -> int:
    return _month_of_day(time // DAY)


@cache
def _month_of_day(day: int) -> int:
    return from_datetime(to_datetime(day * DAY).replace(day=1))


def months_of(start: int, end: int) -> list[int]:
    """The months that [start, end) touches."""
    months = [month_start(start)]
    while (following := month_start(months[-1] + 32 * DAY)) < end:
        months.append(following)
    return months


def floor(time: int, step: int) -> int:
    return time // step * step


def ceil(time: int, step: int) -> int:
    return -(-time // step) * step
