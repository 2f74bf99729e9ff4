"""Times as files write them: counts from 1970 in any unit, or dates in any common spelling."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from functools import lru_cache
from itertools import product

import dateutil.parser
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pennant.service.importing.numbers import as_text, flags, read_numbers
from pennant.strategy.arrays import Bools, Ints
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND

NO_TIME = np.iinfo(np.int64).min
DATE_ORDERS = ("ymd", "dmy", "mdy")
TIME_OF_DAY = re.compile(r"\d\d?:\d\d")

# From 2000 to 2099, so narrow a range that a count's size gives its unit.
_FIRST, _LAST = 946_684_800 * SECOND, 4_102_444_800 * SECOND
_UNITS = {"seconds": 10**9, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
# Hours from UTC. CST, IST and BST are left out, as each names several zones.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6}
_ZONES |= {"pst": -8, "pdt": -7, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3}
_ZONES |= {"hkt": 8, "sgt": 8, "jst": 9, "kst": 9}
_DATE_LIKE = r"\d[-/:]|^20\d\d(0[1-9]|1[012])[0-3]\d([01]\d|2[0-3])$"
# Days and zones repeat, so the libraries need read each only once.
_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<day>20\d{6}|(?:\d{1,4}|[a-z]{3,9})[-/. ]+(?:\d\d?|[a-z]{3,9})[-/., ]+\d{1,4})"
    r"(?:[td_, ]*(?P<hour>\d\d?):?(?P<minute>\d\d)?:?(?P<second>\d\d)?(?:[.,](?P<fraction>\d+))?)?"
    r"(?P<zone>(?:[-+a-z\s\x{202f}].*)?)$"
)


@dataclass(frozen=True)
class Clock:
    """How to read one column of times."""

    is_count: bool
    date_order: str = "ymd"
    zone: tzinfo | None = None
    """For times that name none. None is UTC."""
    day: int | None = None
    """If given, counts are milliseconds from this midnight."""

    def read(self, column: pa.Array) -> Ints:
        """Nanoseconds, or NO_TIME for what is not a time from 2000 to 2099."""
        zoned = np.zeros(len(column), bool)
        if self.day is not None:
            counts = read_numbers(column, ".")[0] * MILLISECOND
            counts = np.where((counts >= 0) & (counts < 2 * DAY), np.rint(counts), -self.day)
            times = self.day + counts.astype(np.int64)
        elif self.is_count and self.zone is None:
            return _from_counts(column)
        elif self.is_count:
            times = _from_counts(column)
        else:
            times, zoned = _from_dates(column, self.date_order)
        times = np.where((times >= _FIRST) & (times < _LAST), times, NO_TIME)
        if self.zone is not None and not zoned.all():
            return np.where(zoned, times, _from_local(np.where(zoned, NO_TIME, times), self.zone))
        return times


def sample_times(cells: list[str]) -> tuple[Clock, Ints]:
    """The reading that suits most of the cells, good enough to tell columns apart."""
    column = pa.array(cells, pa.string())
    best = Clock(True), _sample_counts(column)
    may_be_dates = pc.match_substring_regex(column, r"20\d{6}|\w[-/. ]+\w+[-/., ]+\d").true_count
    for order in DATE_ORDERS if may_be_dates else ():
        if (best[1] != NO_TIME).all():
            break
        times = Clock(False, order).read(column)
        if (times != NO_TIME).sum() > (best[1] != NO_TIME).sum():
            best = Clock(False, order), times
    return best


def has_zone(cells: list[str], clock: Clock) -> bool:
    return clock.is_count or bool(_from_dates(pa.array(cells), clock.date_order)[1].any())


def describe(cells: list[str], clock: Clock) -> str:
    if clock.day is not None:
        return f"milliseconds since midnight in {clock.zone or 'UTC'}"
    if clock.is_count:
        counts = read_numbers(pa.array(cells), ".")[0]
        units = [name for name, unit in _UNITS.items() if _in_range(counts, unit).any()]
        return f"{' and '.join(units) or 'counted'} since 1970" + f" in {clock.zone}" * bool(
            clock.zone
        )
    order = {"ymd": "year", "dmy": "day", "mdy": "month"}[clock.date_order]
    zone = "with their own zone" if has_zone(cells, clock) else f"taken as {clock.zone or 'UTC'}"
    return f"dates, {order} first, {zone}"


def were_rounded(cells: list[str]) -> bool:
    """A spreadsheet saves 1564070454183 as 1.56407E+12, which is hours out."""
    return all(re.fullmatch(r"\d([.,]\d{0,6})?e\+?\d+", cell.lower()) for cell in cells if cell)


def times_were_rounded(cells: list[str]) -> bool:
    """Also once they are written out again, as 1564070000000: rows pile up on round numbers."""
    times = _sample_counts(pa.array(cells, pa.string()))
    times = times[times != NO_TIME]
    is_piled = len(times) >= max(20, 2 * len(np.unique(times)))
    # Five-minute candles of many coins share round numbers too, but those are whole minutes.
    step = (100 if (times % MINUTE).any() else 10_000) * SECOND
    return were_rounded(cells) or (is_piled and not (times % step).any())


def find_date_order(columns: Iterable[pa.Array]) -> str:
    """The one order that fits every date. Reads only as far as it takes to know."""
    orders, example = list(DATE_ORDERS), None
    for column in columns:
        readings = {order: _from_dates(column, order)[0] for order in orders}
        fits = {order: (times != NO_TIME).sum() for order, times in readings.items()}
        orders = [order for order in orders if fits[order] == max(fits.values())]
        if len(orders) == 1:
            return orders[0]
        differ = np.flatnonzero(np.any([readings[o] != readings[orders[0]] for o in orders], 0))
        if example is None and len(differ):
            example = column[differ[0]].as_py()
    if example is None:
        return orders[0]
    choices = " or ".join(f"--date-order {order}" for order in orders)
    raise PennantError(f"dates such as {example[:40]!r} can be read in two ways; add {choices}")


def _in_range(counts: np.ndarray, unit: int) -> Bools:
    return np.asarray((counts >= _FIRST // unit) & (counts < _LAST // unit))


def _sample_counts(column: pa.Array) -> Ints:
    is_dates = pc.match_substring_regex(column, _DATE_LIKE).true_count > len(column) / 2
    return np.full(len(column), NO_TIME) if is_dates else _from_counts(column)


def _from_counts(column: pa.Array) -> Ints:
    if pa.types.is_integer(column.type):
        whole, fraction = column.cast(pa.int64(), safe=False).fill_null(0).to_numpy(), None
    else:
        if pa.types.is_floating(column.type):
            numbers = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
        else:
            numbers = read_numbers(column, ".")[0]
            if np.isnan(numbers).any():
                numbers = np.where(np.isnan(numbers), read_numbers(column, ",")[0], numbers)
        numbers = np.where((numbers > 0) & (numbers < _LAST), numbers, 0)
        whole, fraction = numbers.astype(np.int64), numbers % 1
        if not pa.types.is_floating(column.type) and (whole > 2**53).any():
            # A float cannot hold nanoseconds.
            exact = pc.match_substring_regex(as_text(column), r"^[0-4]\d{18}$")
            digits = pc.if_else(exact, as_text(column), "0").cast(pa.int64()).to_numpy()
            whole = np.where(digits > 0, digits, whole)

    times = np.full(len(whole), NO_TIME)
    least, most = whole.min(initial=_LAST), whole.max(initial=0)
    for unit in _UNITS.values():
        if most >= _FIRST // unit and least < _LAST // unit:
            scaled = whole * unit
            if fraction is not None:
                scaled += np.rint(fraction * unit / 1000).astype(np.int64) * 1000
            np.copyto(times, scaled, where=_in_range(whole, unit))
    return times


def _from_dates(column: pa.Array, order: str) -> tuple[Ints, Bools]:
    """Nanoseconds, on the wall clock unless the cell names its zone, and which cells do."""
    is_typed = pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)
    if is_typed or (order == "ymd" and pa.types.is_string(column.type)):
        for zone in [getattr(column.type, "tz", None)] if is_typed else ["UTC", None]:
            try:
                column[:1].cast(pa.timestamp("ns", zone))  # Failing on every row is slow.
                times = column.cast(pa.timestamp("ns", zone)).cast(pa.int64())
            except pa.ArrowInvalid:
                continue
            return times.fill_null(NO_TIME).to_numpy(), np.full(len(column), zone is not None)
    return _from_spelled_dates(as_text(column), order)


def _from_spelled_dates(text: pa.Array, order: str) -> tuple[Ints, Bools]:
    found = pc.extract_regex(text, _PARTS)
    if found.null_count == len(found):
        return np.full(len(text), NO_TIME), np.zeros(len(text), bool)
    day, *clock, fraction, zone = (part.fill_null("") for part in found.flatten())
    day, zone = day.dictionary_encode(), zone.dictionary_encode()
    days = _days(day.dictionary, order)[day.indices.to_numpy()]
    endings = np.array([_ending(cell) for cell in zone.dictionary.to_pylist()])
    is_read, is_zoned, ahead, half = endings[zone.indices.to_numpy()].T
    hour, minute, second, nanoseconds = (
        pc.utf8_lpad(part, 1, "0").cast(pa.int64()).to_numpy()
        for part in (*clock, pc.utf8_slice_codeunits(pc.utf8_rpad(fraction, 9, "0"), 0, 9))
    )
    valid = (days >= 0) & (is_read > 0) & (hour < np.where(half < 0, 24, 13))
    valid &= (minute < 60) & (second < 60)
    # A fraction is of a second, and 12.30 is not read as 12:00.
    valid &= flags(pc.or_(pc.equal(fraction, ""), pc.not_equal(clock[2], "")))
    hour = np.where(half < 0, hour, hour % 12 + half)
    times = days * DAY + hour * HOUR + minute * MINUTE + second * SECOND + nanoseconds - ahead
    return np.where(valid, times, NO_TIME), is_zoned > 0


def _days(text: pa.Array, order: str) -> Ints:
    """Days since 1970, or -1."""
    text = pc.replace_substring_regex(text, "([a-z]{3})[a-z]+", r"\1")
    cells = pc.replace_substring_regex(text, "[-/., ]+", " ").to_numpy(zero_copy_only=False)
    forms = [
        " ".join({"y": year, "m": month, "d": "%d"}[part] for part in order)
        for year, month in product(("%Y", "%y"), ("%m", "%b"))
    ]
    days = np.full(len(cells), -1)
    for form in forms + ["%Y%m%d"] * (order == "ymd"):
        if (left := (days < 0) & (cells != "")).any():
            dates = pd.to_datetime(cells[left], format=form, errors="coerce")
            days[left] = dates.to_numpy().astype("datetime64[D]").astype(np.int64)
    return np.where((days >= 0) & (days < 2 * _LAST // DAY), days, -1)


@lru_cache(maxsize=1024)
def _ending(text: str) -> tuple[bool, bool, int, int]:
    """What follows the time of day: whether it is readable and names a zone, how far that is
    ahead of UTC, and 0 for AM, 12 for PM or else -1.
    """
    # An offset says it all, and dateutil would read GMT+9 as POSIX does, nine hours behind.
    text = re.sub(r"(gmt|utc)(?=[-+])|(?<=\d) ?([(\[].*|[a-z ]+)$|^-(?=[ap]m)", " ", text[:100])
    found = re.fullmatch(r"\s*([ap]m)?\s*([a-z]+|[-+]\d\d?:?(\d\d)?)?\s*", text)
    with suppress(ValueError, KeyError):
        moment = dateutil.parser.parse(f"01:00 {text.upper() if found else '?'}", tzinfos=_offset)
        offset = moment.utcoffset()
        if found and bool(found[2]) == (offset is not None):
            ahead = int(offset.total_seconds()) * SECOND if offset else 0
            return True, offset is not None, ahead, moment.hour - 1 if found[1] else -1
    return False, False, 0, -1


def _offset(name: str | None, seconds: int | None) -> int | None:
    return _ZONES[name.lower()] * 3600 if name and seconds is None else seconds


def _from_local(wall: Ints, zone: tzinfo) -> Ints:
    """The hour that repeats when clocks go back is told apart by the order of its rows."""
    index = pd.DatetimeIndex(wall.view("datetime64[ns]"))
    early, late = (
        index.tz_localize(zone, np.full(len(wall), summer), nonexistent="NaT").asi8
        for summer in (True, False)
    )
    times, known = np.array(early), wall[wall != NO_TIME]
    twice = np.flatnonzero(early != late)
    for day in np.unique(wall[twice] // DAY):
        rows = twice[wall[twice] // DAY == day][:: 1 if known[0] <= known[-1] else -1]
        steps = np.diff(wall[rows])
        turns = np.flatnonzero(steps <= 0 if len(rows) == 2 else steps < 0)
        if len(turns) != 1:
            raise PennantError(
                f"{index[rows[0]]} came twice in {zone}, and the rows do not show which is meant; "
                "export the times in UTC, or give --timezone as an offset like +01:00"
            )
        times[rows[turns[0] + 1 :]] = late[rows[turns[0] + 1 :]]
    return times
