"""Settling how a table's times are to be read, or why they cannot be."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pennant.service.importing.column_names import plain
from pennant.service.importing.instants import DATE_ORDERS, NO_TIME, Clock, sample_times
from pennant.service.importing.numbers import Cells, joined, were_rounded
from pennant.service.importing.options import Options
from pennant.service.importing.table import Roles, Table
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE, SECOND

_SPOILED = {
    r"[3-6]\d{4}([.,]\d+)?": "turned its times into day numbers",
    r"\d\d:\d\d[.,]\d": "cut its times to minutes and seconds",
}
_UTC = re.compile(r"(?i)(etc/)?(utc|gmt|z)?[-+0:.]*")
_LOCAL_TIME = re.compile(
    r"(?i:(local|server|broker|beijing).?time|time.{0,2}local|(utc|gmt)( ?[-+] ?0?[1-9]|[1-9]\b)"
    r"|(america|europe|asia|australia)/\w+)"
    r"|(?<![A-Za-z])([ECMP][SD]?T|CES?T|[JKIB]ST|[HS][KG]T)(?![A-Za-z])"
)


def find_clock(table: Table, roles: Roles, habit: str, options: Options) -> Clock:
    """Settle how to read the times. `habit` says why the layout's are local, if they are."""
    cells = table.stamps(roles)
    if harm := spreadsheet_harm(cells):
        raise PennantError(
            f"a spreadsheet has {harm}, as in {cells[0][:40]!r}; import the original, or format "
            "the column as a whole number or as yyyy-mm-dd hh:mm:ss.000 and save it again"
        )
    clock = sample_times(cells)[0]
    if clock.is_count and not habit:
        return clock
    cause = _local_zone(table, roles) or habit
    if cause and options.timezone is None and not clock.is_zoned(cells):
        raise PennantError(
            f"{cause}, so its times may not be UTC; name their zone, as in "
            "--timezone Europe/Athens, --timezone +08:00 or --timezone UTC"
        )
    if clock.is_count or re.match(r"\d{4}", cells[0]):  # A year that comes first leaves no doubt.
        return replace(clock, zone=options.timezone)
    return Clock(False, options.date_order or _date_order(table, roles), options.timezone)


def spreadsheet_harm(cells: Cells) -> str | None:
    """Say how a spreadsheet has spoiled the times, if it has, as in 1564070000000."""
    clock, times = sample_times(cells)
    times = times[times != NO_TIME]
    is_piled = clock.is_count and len(times) >= max(20, 2 * len(np.unique(times)))
    # Five-minute candles of many coins share round numbers too, but those are whole minutes.
    step = (100 if (times % MINUTE).any() else 10_000) * SECOND
    if (any(cells) and were_rounded(cells)) or (is_piled and not (times % step).any()):
        return "rounded its times"
    return next((harm for form, harm in _SPOILED.items() if re.fullmatch(form, cells[0])), None)


def _local_zone(table: Table, roles: Roles) -> str | None:
    """What a title, the text above the header or a column of zones says against UTC."""
    titles = [table.title(roles[role]).upper() for role in ("date", "time") if role in roles]
    said = [found[0] for found in _LOCAL_TIME.finditer(" ".join([*titles, table.preamble]))]
    for column, cells in enumerate(table.sample):
        if plain(table.title(column)) in ("timezone", "tz", "utcoffset", "gmtoffset"):
            said += [zone for zone in cells if not _UTC.fullmatch(zone)]
    return f"it says {said[0][:40]!r}" if said else None


def _date_order(table: Table, roles: Roles) -> str:
    """The one order that fits every date. Reads only as far as it takes to know."""
    orders, example = list(DATE_ORDERS), None
    for column in _all_stamps(table, roles):
        readings = {order: Clock(False, order).read(column) for order in orders}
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


def _all_stamps(table: Table, roles: Roles) -> Iterator[pa.Array]:
    yield pa.array(table.stamps(roles))
    columns = [roles[role] for role in ("date", "time") if role in roles]
    for load in table.batches(dict.fromkeys(columns, pa.string())):
        yield joined(list(load().columns.values())).cast(pa.string()).unique()
