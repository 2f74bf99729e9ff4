"""Which column is which: by name, by the shape of well-known files, and by arithmetic."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Literal

import numpy as np

from pennant.service.importing.column_names import BINANCE_KEYS, NAMES, plain, rank
from pennant.service.importing.file_names import symbol_in
from pennant.service.importing.instants import NO_TIME, has_zone, sample_times, times_were_rounded
from pennant.service.importing.numbers import is_missing, sample_numbers
from pennant.service.importing.options import Options
from pennant.service.importing.sides import are_side_words, are_sides
from pennant.service.importing.table import Table
from pennant.strategy.errors import PennantError

Kind = Literal["ticks", "candles", "side series"]

PRICES = ("open", "high", "low", "close")
SIDE_ROLES = ("side", "buyer_maker", "buyer_taker")
MARKET_ROLES = ("symbol", "base_asset", "quote_asset")
ROLES = (*NAMES, "date")
_NEEDED: dict[Kind, tuple[str, ...]] = {
    "ticks": ("price", "size"),
    "candles": (*PRICES, "volume"),
    "side series": ("value",),
}
_OPTIONAL: dict[Kind, tuple[str, ...]] = {
    "ticks": (*SIDE_ROLES, "id", "first_id", "last_id"),
    "candles": ("quote_volume", "vwap", "trades", "buy_volume", "signed_volume", "close_time"),
    "side series": (),
}
# Files with no header. A dash is any column. Of the shapes that fit, the first is taken whose
# highs and lows bound the most candles.
_SHAPES = [
    "id price size first_id last_id time buyer_maker",  # Binance aggTrades
    "id price size first_id last_id time buyer_maker -",
    "id price size - time buyer_maker",  # Binance trades
    "id price size - time buyer_maker -",
    "time open high low close volume close_time quote_volume trades buy_volume - -",  # klines
    "time open high low close volume close_time quote_volume trades buy_volume -",
    "time open high low close volume",
    "time open high low close volume quote_volume",  # Bybit
    "time open high low close volume trades",  # Kraken
    "time open high low close vwap volume trades",
    "time open high low close volume - quote_volume -",  # OKX
    "time low high open close volume",  # Coinbase
    "time open close high low volume",  # Bitfinex
    "time open close high low volume quote_volume",  # KuCoin
    "date time open high low close volume",  # MetaTrader 4
    "time id - side price size -",  # freqtrade
    "time price size",  # Kraken
    "time price size side",
    "time side price size",
    "time price size side - - id",
    "price size time side - - id",
]
_DATE_LIKE = re.compile(r"\S+[-/:]\d|\d+\.\d\d?\.\d")
_PAIR_LIKE = re.compile(r"(?=.{6})[A-Z\d]{1,15}[-_]?[A-Z]{3,5}")  # FDUSD is only a coin.
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")


@dataclass(frozen=True)
class Layout:
    kind: Kind
    columns: Mapping[str, int]
    """Each role's position. A `date` goes with a `time` that is only the time of day."""


def recognise(table: Table, options: Options) -> Layout:
    given = {role: _position(table, name) for role, name in options.columns.items()}
    chosen = {role: column for role, column in given.items() if column is not None}
    if table.header:
        found = _by_name(table, table.header, options, given)
    else:
        found = _by_shape(table, options)
    if given.keys() & set(SIDE_ROLES):
        found = {role: column for role, column in found.items() if role not in SIDE_ROLES}
    columns = {r: c for r, c in found.items() if r not in given and c not in chosen.values()}
    columns |= chosen

    kind = _kind(columns, options)
    timed = {"time"} if kind == "candles" and "close_time" in columns else set()
    excused = timed | ({"volume"} & given.keys())
    if lacking := [role for role in ("time", *_NEEDED[kind]) if role not in {*columns, *excused}]:
        raise PennantError(_lacking(table, kind, lacking))
    roles = ("time", "date", *_NEEDED[kind], *_OPTIONAL[kind], *MARKET_ROLES, "exchange")
    if strays := chosen.keys() - set(roles):
        raise PennantError(f"it is read as {kind}, which have no {min(strays)}; drop that --column")
    return Layout(kind, {role: columns[role] for role in roles if role in columns})


def _kind(columns: Mapping[str, object], options: Options) -> Kind:
    if options.series:
        return "side series"
    is_candles = len(columns.keys() & {"open", "high", "low"}) >= 2
    return "candles" if is_candles and "price" not in options.columns else "ticks"


def _position(table: Table, name: str) -> int | None:
    header = table.header or []
    for same in (lambda a: a.strip() == name, lambda a: plain(a) == (plain(name) or None)):
        if matches := [column for column, title in enumerate(header) if same(title)]:
            return matches[0]
    if name.isdecimal() and len(name) < 5 and 1 <= int(name) <= len(table.sample):
        return int(name) - 1
    if name.lower() == "none":
        return None
    raise PennantError(f"--column names {name[:40]!r}, but {_listing(table)}")


def _by_name(
    table: Table, header: list[str], options: Options, given: Mapping[str, int | None]
) -> dict[str, int]:
    if {"p", "q", "T", "m"} <= set(header):
        return {BINANCE_KEYS[key]: header.index(key) for key in BINANCE_KEYS if key in header}

    if not options.series and {"issnapshot", "updatetype"} & set(map(plain, header)):
        raise PennantError("it holds order-book updates, not trades; download the trades instead")

    named: dict[str, list[int]] = {}
    for role in NAMES:
        ranks = {column: rank(name, role) for column, name in enumerate(header)}
        ranked = sorted((at, column) for column, at in ranks.items() if at is not None)
        named[role] = [c for _, c in ranked if not all(map(is_missing, table.sample[c]))]
        # A price column can begin with a long run of empty minutes.
        named[role] = named[role] or [c for _, c in ranked if role in (*PRICES, "volume")]
    found = {role: columns[0] for role, columns in named.items() if columns}
    kind = _kind(found | dict(given), options)
    for role in set(_NEEDED[kind]) - given.keys():
        titles = [header[column].strip().lower() for column in named[role]]
        if len(titles) > 1 and titles[0] == titles[1]:
            raise PennantError(
                f"two columns are named {titles[0][:40]!r}; choose one by its number, "
                f"as in --column {role}={named[role][0] + 1}"
            )

    for role in ("time", *MARKET_ROLES, *SIDE_ROLES):
        found.pop(role, None)
    if "symbol" not in given:
        found |= _market(table, named)
    if "time" not in given:
        found |= _time(table, named["time"], "close_time" in found and kind == "candles")
    if kind == "ticks":
        found |= _side(table, named)
        if "price" in found and "size" in found:
            found["size"] = _size(table, found["price"], named["size"])
    elif kind == "candles" and "volume" not in given:
        found = {role: column for role, column in found.items() if role != "volume"}
        found |= _volumes(table, header, found, named)
    elif kind == "side series" and "value" not in given:
        taken = [found.get(role) for role in ("time", "date", "symbol")]
        same = [c for c, name in enumerate(header) if plain(name) == plain(options.series or "")]
        figures = [c for c in range(len(header)) if c not in taken and _holds_figures(table, c)]
        if values := same or named["value"] or (figures if len(figures) == 1 else []):
            found["value"] = values[0]
    return found


def _market(table: Table, named: Mapping[str, list[int]]) -> dict[str, int]:
    """The symbol is in a column named so, in a base and a quote, or in any column of pairs."""

    def is_text(column: int) -> bool:
        return not _mostly(np.isfinite(sample_numbers(table.sample[column][:200])))

    def is_pairs(column: int) -> bool:
        cells = (cell.upper().replace("/", "-") for cell in table.sample[column][:20])
        return all(_PAIR_LIKE.fullmatch(cell) and symbol_in([cell]) for cell in cells)

    bases, quotes = (list(filter(is_text, named[role])) for role in ("base_asset", "quote_asset"))
    if bases and quotes and named["symbol"][:1] in ([], bases[:1]) and not is_pairs(bases[0]):
        return {"base_asset": bases[0], "quote_asset": quotes[0]}
    symbols = named["symbol"] or list(filter(is_pairs, range(len(table.sample))))
    return {"symbol": symbols[0]} if symbols else {}


def _time(table: Table, named: list[int], has_close_time: bool) -> dict[str, int]:
    """Of several, one that is not much coarser than the rest, and then one with a zone."""
    unnamed = [c for c in range(len(table.sample)) if _DATE_LIKE.match(table.sample[c][0])]
    # A column with an unknown name may be a close or a time of receipt, so it must stand alone.
    candidates = named or (unnamed if len(unnamed) == 1 and not has_close_time else [])
    merits = {}
    for column in candidates:
        cells = table.sample[column]
        clock, times = sample_times(cells)
        if (times != NO_TIME).mean() > 0.5 and not times_were_rounded(cells):
            merits[column] = len(np.unique(times // 10**6)), has_zone(cells, clock)
    if not merits:
        return {"time": named[0]} if named else {}
    finest = max(instants for instants, _ in merits.values())
    fine = [column for column in merits if merits[column][0] >= finest / 2]
    best = max(fine, key=lambda column: merits[column][1])
    if not (sample_times(table.sample[best])[1] % (86_400 * 10**9)).any():
        for column, cells in enumerate(table.sample):
            is_clock = _TIME_OF_DAY.match(cells[0])
            if is_clock or (column in named and column not in merits and cells[0].isdecimal()):
                return {"date": best, "time": column}
    return {"time": best}


def _side(table: Table, named: Mapping[str, list[int]]) -> dict[str, int]:
    for role in SIDE_ROLES:
        for column in named[role]:
            if are_sides(role, table.sample[column]):
                return {role: column}
    # `type` may be an order type, but a `side` that cannot be read must not pass as absent.
    sides = [column for column in named["side"] if "side" in plain(table.title(column))]
    sides += [column for column, cells in enumerate(table.sample) if are_side_words(cells)]
    return {"side": sides[0]} if sides else {}


def _size(table: Table, price: int, sizes: list[int]) -> int:
    """`amount` is the size at some exchanges, and price times size at others."""
    prices, first = sample_numbers(table.sample[price]), sample_numbers(table.sample[sizes[0]])
    is_vague = re.match("am|vol", plain(table.title(sizes[0])))
    for other in [*sizes[1:], *(range(len(table.sample)) if is_vague else ())]:
        cost = prices * sample_numbers(table.sample[other])
        if _mostly(np.isclose(first, cost, 1e-3, 0)) and not _mostly(np.isclose(prices, 1, 2e-3)):
            return other
    return sizes[0]


def _volumes(
    table: Table, header: list[str], found: Mapping[str, int], named: Mapping[str, list[int]]
) -> dict[str, int]:
    """Of two volumes, the quote is the base times the price, whatever they are called."""
    others = [
        column
        for column, name in enumerate(header)
        if re.search("^vol|volume$", plain(name))
        and not re.search("buy|sell|taker|signed|volat|ma$|tick", plain(name))
    ]
    bases = list(dict.fromkeys(named["volume"] + others))
    if "low" in found and "high" in found:
        for base, quote in permutations(list(dict.fromkeys(bases + named["quote_volume"]))[:6], 2):
            if _is_quote(table, {**found, "volume": base, "quote_volume": quote}):
                return {"volume": base, "quote_volume": quote}
    bases = [column for column in bases if column not in named["quote_volume"]]
    return {"volume": bases[0]} if len(bases) == 1 or named["volume"] else {}


def _is_quote(table: Table, columns: Mapping[str, int]) -> bool:
    low, high, base, quote = (
        sample_numbers(table.sample[columns[role]])
        for role in ("low", "high", "volume", "quote_volume")
    )
    return _mostly(((quote >= base * low * 0.99) & (quote <= base * high * 1.01))[base > 0])


def _by_shape(table: Table, options: Options) -> dict[str, int]:
    fitting = []
    for shape in ["time value"] if options.series else _SHAPES:
        roles = shape.split()
        columns = {role: column for column, role in enumerate(roles) if role != "-"}
        kinds = {"date": "time", "time": "time of day"} if "date" in roles else {}
        if (
            len(roles) == len(table.sample)
            and all(_suits(kinds.get(r, r), table.sample[c][:200]) for r, c in columns.items())
            and ("quote_volume" not in roles[-2:] or _is_quote(table, columns))
        ):
            fitting.append(columns)
    return max(fitting, key=lambda columns: _bounded(table, columns), default={})


def _bounded(table: Table, columns: Mapping[str, int]) -> int:
    """How many candles lie between their high and their low."""
    if "high" not in columns:
        return 0
    prices = np.array([sample_numbers(table.sample[columns[role]]) for role in PRICES])
    return int(((prices.max(axis=0) == prices[1]) & (prices.min(axis=0) == prices[2])).sum())


def _suits(role: str, cells: list[str]) -> bool:
    if role in ("time", "close_time"):
        return _mostly(sample_times(cells)[1] != NO_TIME)
    if role == "time of day":
        return bool(_TIME_OF_DAY.match(cells[0]))
    if role in SIDE_ROLES:
        return are_sides(role, cells)
    numbers = sample_numbers([cell for cell in cells if not is_missing(cell)])
    if role in ("first_id", "last_id", "trades"):
        return _mostly(numbers % 1 == 0)
    return role == "id" or _mostly(np.isfinite(numbers))


def _holds_figures(table: Table, column: int) -> bool:
    numbers = sample_numbers(table.sample[column])
    is_index = table.header is not None and not table.header[column]
    is_time = _suits("time", table.sample[column]) and "time" in table.title(column).lower()
    return bool(np.nan_to_num(numbers).any()) and not is_index and not is_time


def _mostly(truths: np.ndarray) -> bool:
    return bool(truths.sum() > 0.6 * len(truths))


def _listing(table: Table) -> str:
    if table.header:
        return "its columns are " + ", ".join(map(table.title, range(min(len(table.header), 20))))
    first = ", ".join(cells[0][:24] for cells in table.sample[:20])
    return f"it has no header, and its {len(table.sample)} columns begin {first}"


def _lacking(table: Table, kind: Kind, roles: list[str]) -> str:
    which = "NAME" if table.header else "NUMBER"
    flags = " ".join(f"--column {role}={which}".replace("value=", "") for role in roles)
    message = f"cannot tell which column is the {' or the '.join(roles)}: {_listing(table)}. "
    message += f"Add {flags}"
    if roles == ["volume"]:
        return f"{message}, or --column volume=none if there is none"
    if kind == "ticks" and roles != ["time"]:
        return f"{message}; or, if these are not prices, add --series NAME --delay DURATION"
    return message
