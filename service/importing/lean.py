"""QuantConnect's LEAN files, whose day, symbol, zone and scale are in their names and folders."""

import re
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np

from pennant.service.importing.columns import position
from pennant.service.importing.file_names import is_pair
from pennant.service.importing.instants import Clock
from pennant.service.importing.layouts import PRICES, Kind, Known, Layout
from pennant.service.importing.options import Options
from pennant.service.importing.scratch import Columns
from pennant.service.importing.sides import SIDE_ROLES
from pennant.service.importing.sources import Source
from pennant.service.importing.table import NoTableError, Table
from pennant.service.store.series import MIDPOINTS
from pennant.strategy.times import parse_time

_ONE_DAY = re.compile(
    r"(?P<day>20\d{6})_(?P<symbol>[^_]+)_(?P<kind>(tick|second|minute)_(trade|quote)"
    r"|(trade|quote)_tick)(_perp)?\.csv"
)
_ALL_DAYS = re.compile(r"(?P<symbol>[^_]+)(_trade|_quote)?(_perp)?\.(csv|zip)")
_STAMP = re.compile(r"\d{8} \d\d:\d\d")
_TRADE_BAR = ["time", *PRICES, "volume"]
_QUOTE_BAR = ["time", *PRICES, "-", *(f"ask_{name}" for name in PRICES), "-"]
_EQUITY_UNITS = 10_000


def lean_layout(source: Source, table: Table, options: Options) -> list[Layout]:
    """Its one layout, if it is a LEAN file."""
    if table.header or options.series:
        return []
    name = (source.names[0] or source.path.name).lower()
    folders = {folder.lower() for folder in source.folders}
    if not (found := _ONE_DAY.fullmatch(name)):
        found, outer = _ALL_DAYS.fullmatch(name), _ALL_DAYS.fullmatch(source.path.name.lower())
        is_placed = source.member or "equity" in folders or len(table.sample) == len(_QUOTE_BAR)
        is_named = found and outer and found["symbol"] == outer["symbol"]
        if not (found and is_named and is_placed and _STAMP.fullmatch(table.sample[0][0])):
            return []
    symbol, words = found["symbol"].replace(".", ""), found.groupdict().get("kind", "")
    kind: Kind = "ticks" if "tick" in words else "candles"
    if kind == "ticks" and "quote" in words:
        raise NoTableError("it holds bids and asks, not trades; import the _trade file instead")
    bars = {len(roles): roles for roles in (_TRADE_BAR, _QUOTE_BAR)}
    roles = ["time", "price", "size"] if kind == "ticks" else bars.get(len(table.sample), [])
    if not 0 < len(roles) <= len(table.sample):
        return []
    if not options.columns.keys() <= {*roles, *SIDE_ROLES}:
        return []
    given = {role: position(table, name) for role, name in options.columns.items()}
    places = {role: column for column, role in enumerate(roles) if role != "-"} | given

    is_whole = not np.nan_to_num(table.numbers(1) % 1).any()
    is_crypto = folders & {"crypto", "cryptofuture"} or (is_pair(symbol) and len(symbol) > 5)
    # Only equities' hours and days have no `_trade` in their names.
    is_named_so = len(symbol) <= 5 and (bool(words) or "_" not in source.path.name)
    is_equity = is_whole and not is_crypto and ("equity" in folders or is_named_so)
    # A day's session in New York lies within the same day in UTC.
    is_daily = all(cell.endswith(" 00:00") for cell in table.sample[0])
    zone = ZoneInfo("America/New_York") if is_equity and not is_daily else None
    day = parse_time(found["day"]) if words else None
    title = "LEAN equity, in ten-thousandths of a dollar" if is_equity else "LEAN"
    layout = Layout(
        kind,
        {role: column for role, column in places.items() if column is not None},
        Known(title, market=MIDPOINTS if roles is _QUOTE_BAR else None),
        symbol,
        Clock(day is not None, zone=options.timezone or zone, day=day),
        partial(_prices, _EQUITY_UNITS if is_equity else 1),
    )
    return [layout]


def _prices(units: int, values: Columns) -> Columns:
    for name in values.keys() & {"price", *PRICES}:
        ask = values.pop(f"ask_{name}", values[name])
        values[name] = (values[name] + ask) / (2 * units)
    return values
