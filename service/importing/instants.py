"""Times as files write them: counts from 1970 in any unit, or dates in any common spelling."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from functools import lru_cache
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pennant.service.importing.numbers import Cells, as_text, distinct, flags, read_numbers
from pennant.strategy.arrays import Bools, Ints
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, MILLISECOND, SECOND

NO_TIME = np.iinfo(np.int64).min
DATE_ORDERS = ("ymd", "dmy", "mdy")
TIME_OF_DAY = re.compile(r"\d\d?:\d\d")

# From 2000 to 2099, so narrow a range that a count's size gives its unit.
_FIRST, _LAST = 946_684_800 * SECOND, 4_102_444_800 * SECOND
_UNITS = {"seconds": 10**9, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
# CST, IST and BST are left out, as each names several zones.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6}
_ZONES |= {"pst": -8, "pdt": -7, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3}
_ZONES |= {"hkt": 8, "sgt": 8, "jst": 9, "kst": 9}
_DATE_LIKE = r"\d[-/:]|^20\d\d(0[1-9]|1[012])[0-3]\d([01]\d|2[0-3])$"
_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<day>20\d{6}|(?:\d{1,4}|[a-z]{3,9})[-/. ]+(?:\d\d?|[a-z]{3,9})[-/., ]+\d{1,4})"
    r"(?:[td_, ]*(?P<hour>\d\d?)(?::?(?P<minute>\d\d)(?::?(?P<second>[0-5]\d(?:[.,]\d+)?))?)?)?"
    r"(?:[-\s\x{202f}]*(?P<half>[ap]m))?(?P<zone>(?:[-+a-z\s].*)?)$"
)
_OFFSET = re.compile(r"(?:gmt|utc)? ?([-+])([01]?\d):?([0-5]\d)? ?(?:[(\[].*|[a-z ]*)")
_MIDNIGHT = pd.Timestamp("1900-01-01").value // SECOND  # Where pandas puts a time with no date.


@dataclass(frozen=True)
class Clock:
    """How to read one column of times."""

    is_count: bool
    date_order: str = "ymd"
    zone: tzinfo | None = None
    """For times that name none. None is UTC."""
    day: int | None = None
    """If given, counts are milliseconds from this midnight."""

    def read(self, column: pa.Array, symbols: pa.Array | None = None) -> Ints:
        """Nanoseconds, or NO_TIME for what is not a time from 2000 to 2099.

        `symbols` says whose each row is, in a table of several coins.
        """
        zoned = np.zeros(len(column), bool)
        if self.day is not None:
            counts = np.rint(read_numbers(column, ".")[0] * MILLISECOND)
            is_in_day = (counts >= 0) & (counts < 2 * DAY)
            times = np.full(len(counts), NO_TIME)
            times[is_in_day] = self.day + counts[is_in_day].astype(np.int64)
        elif self.is_count:
            times = _from_counts(column)
        else:
            times, zoned = _from_dates(column, self.date_order)
            times = np.where(_in_range(times, 1), times, NO_TIME)
        if self.zone is None or zoned.all():
            return times
        local = _from_local(np.where(zoned, NO_TIME, times), self.zone, symbols)
        return np.where(zoned, times, local)

    def is_zoned(self, cells: Cells) -> bool:
        """Whether the cells are dates that name their zone."""
        return not self.is_count and bool(_from_dates(pa.array(cells), self.date_order)[1].any())

    def describe(self, cells: Cells) -> str:
        if self.day is not None:
            return f"milliseconds since midnight in {self.zone or 'UTC'}"
        if self.is_count:
            counts = read_numbers(pa.array(cells), ".")[0]
            units = " and ".join(name for name in _UNITS if _in_range(counts, _UNITS[name]).any())
            return f"{units or 'counted'} since 1970" + (f" in {self.zone}" if self.zone else "")
        first = {"ymd": "year", "dmy": "day", "mdy": "month"}[self.date_order]
        zone = "with their own zone" if self.is_zoned(cells) else f"taken as {self.zone or 'UTC'}"
        return f"dates, {first} first, {zone}"


@lru_cache(maxsize=64)
def sample_times(cells: Cells) -> tuple[Clock, Ints]:
    """The reading that suits most of the cells, good enough to tell columns apart."""
    column = pa.array(cells, pa.string())
    is_dates = pc.match_substring_regex(column, _DATE_LIKE).true_count > len(column) / 2
    best = Clock(True), np.full(len(column), NO_TIME) if is_dates else _from_counts(column)
    may_be_dates = pc.match_substring_regex(column, r"20\d{6}|\w[-/. ]+\w+[-/., ]+\d").true_count
    for order in DATE_ORDERS if may_be_dates else ():
        if (best[1] == NO_TIME).any():
            other = Clock(False, order), Clock(False, order).read(column)
            best = min(best, other, key=lambda reading: (reading[1] == NO_TIME).sum())
    return best


def _in_range(counts: np.ndarray, unit: int) -> Bools:
    return np.asarray((counts >= _FIRST // unit) & (counts < _LAST // unit))


def _from_counts(column: pa.Array) -> Ints:
    whole, fraction = _counts(column)
    times = np.full(len(whole), NO_TIME)
    least, most = whole.min(initial=_LAST), whole.max(initial=0)
    for unit in _UNITS.values():
        if most >= _FIRST // unit and least < _LAST // unit:
            microseconds = np.rint(fraction * unit / 1000).astype(np.int64)
            np.copyto(times, whole * unit + microseconds * 1000, where=_in_range(whole, unit))
    return times


def _counts(column: pa.Array) -> tuple[Ints, np.ndarray]:
    """Whole parts and fractions, kept apart because a float cannot hold nanoseconds."""
    if pa.types.is_integer(column.type):
        return column.cast(pa.int64(), safe=False).fill_null(0).to_numpy(), np.zeros(1)
    numbers = read_numbers(column, ".")[0]
    if np.isnan(numbers).any():
        numbers = np.where(np.isnan(numbers), read_numbers(column, ",")[0], numbers)
    numbers = np.where((numbers > 0) & (numbers < _LAST), numbers, 0)
    whole = numbers.astype(np.int64)
    if (whole > 2**53).any():
        is_exact = pc.match_substring_regex(text := as_text(column), r"^[0-4]\d{18}$")
        whole = pc.if_else(is_exact, text, pa.array(whole).cast(pa.string())).cast(pa.int64())
    return np.asarray(whole), numbers % 1


def _from_dates(column: pa.Array, order: str) -> tuple[Ints, Bools]:
    """Nanoseconds, on the wall clock unless the cell names its zone, and which cells do."""
    is_typed = pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)
    if is_typed or (order == "ymd" and pa.types.is_string(column.type)):
        for zone in [getattr(column.type, "tz", None)] if is_typed else ["UTC", None]:
            with suppress(pa.ArrowInvalid):
                column[:1].cast(pa.timestamp("ns", zone))  # Failing on every row is slow.
                times = column.cast(pa.timestamp("ns", zone)).cast(pa.int64())
                return times.fill_null(NO_TIME).to_numpy(), np.full(len(column), zone is not None)
    return _from_spelled_dates(as_text(column), order)


def _from_spelled_dates(text: pa.Array, order: str) -> tuple[Ints, Bools]:
    """Parse the day, the minute and the zone apart, so that each distinct one is read once."""
    parts = (part.fill_null("") for part in pc.extract_regex(text, _PARTS).flatten())
    day, hour, minute, second, half, zone = parts
    spellings = product(("%Y", "%y"), ("%m", "%b"))
    forms = [" ".join({"y": y, "m": m, "d": "%d"}[part] for part in order) for y, m in spellings]
    days = _parsed(day, [*forms, "%Y%m%d"] if order == "ymd" else forms)
    hour, minute, second = (pc.utf8_lpad(part, 1, "0") for part in (hour, minute, second))
    clock = pc.binary_join_element_wise(hour, minute, half, " ")
    minutes = _parsed(clock, ["%H %M ", "%I %M %p", "%H %M am"]) - _MIDNIGHT
    zones = pc.utf8_trim_whitespace(zone).dictionary_encode()
    ahead = np.array([_ahead(name) for name in zones.dictionary.to_pylist()])[zones.indices]
    whole = days + minutes - ahead
    whole = np.where(_in_range(whole, SECOND), whole, 0).astype(np.int64)
    seconds = pc.replace_substring(second, ",", ".").cast(pa.float64())
    times = whole * SECOND + np.rint(seconds.to_numpy() * SECOND).astype(np.int64)
    return times, flags(pc.not_equal(zones, "")) & (whole > 0)


def _parsed(text: pa.Array, forms: list[str]) -> np.ndarray:
    """Seconds since 1970 by the first form that fits, or NaN."""
    coded = text.dictionary_encode()
    cells = pc.replace_substring_regex(coded.dictionary, "([a-z]{3})[a-z]+", r"\1")  # September
    cells = pc.replace_substring_regex(cells, "[-/., ]+", " ").to_numpy(zero_copy_only=False)
    seconds = np.full(len(cells), np.nan)
    for form in forms:
        if (left := np.isnan(seconds)).any():
            times = pd.to_datetime(cells[left], format=form, errors="coerce").as_unit("s")
            seconds[left] = np.where(times.isna(), np.nan, times.asi8)
    return np.asarray(seconds[coded.indices])


def _ahead(zone: str) -> float:
    """Seconds ahead of UTC, or NaN. Libraries read GMT+9 as POSIX does, nine hours behind."""
    if offset := _OFFSET.fullmatch(zone[:100]):
        sign, hours, minutes = offset.groups("0")
        return int(f"{sign}60") * (60 * int(hours) + int(minutes))
    return _ZONES.get(zone or "utc", np.nan) * 3600


def _from_local(wall: Ints, zone: tzinfo, symbols: pa.Array | None) -> Ints:
    """Convert local times to UTC. In an hour that repeats, each coin's row order decides."""
    index = pd.DatetimeIndex(wall.view("datetime64[ns]"))
    early, late = (
        index.tz_localize(zone, np.full(len(wall), summer), nonexistent="NaT").asi8
        for summer in (True, False)
    )
    times, twice = np.array(early), np.flatnonzero(early != late)
    coins = distinct(symbols)[1] if symbols is not None and len(twice) else np.zeros(len(wall))
    for day in np.unique(wall[twice] // DAY):
        rows = twice[wall[twice] // DAY == day]
        each = [
            _second_time(wall, rows[coins[rows] == coin], coins == coin)
            for coin in np.unique(coins[rows])
        ]
        # Where the coins' rows are mixed, a coin that seldom trades is placed by the others.
        is_mixed = len(rows) > 2 and rows[-1] - rows[0] + 1 == len(rows)
        if is_mixed and not all(map(len, each)):
            each = [_second_time(wall, rows, np.ones(len(wall), bool))]
        if not all(map(len, each)):
            raise PennantError(
                f"{index[rows[0]]} came twice in {zone}, and the rows do not show which is meant; "
                "export the times in UTC, or give --timezone as an offset like +01:00"
            )
        second = np.concatenate(each)
        times[second] = late[second]
    return times


def _second_time(wall: Ints, rows: Ints, series: Bools) -> Ints:
    """A series' rows of the repeated hour that follow the turn. Empty if it does not show."""
    known = wall[series & (wall != NO_TIME)]
    rows = rows[:: 1 if known[0] <= known[-1] else -1]
    steps = np.diff(wall[rows])
    turns = np.flatnonzero(steps <= 0 if len(rows) == 2 else steps < 0)
    return rows[turns[0] + 1 :] if len(turns) == 1 else rows[:0]
