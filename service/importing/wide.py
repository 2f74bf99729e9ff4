"""Tables that set several coins side by side, with each one's name in or above its titles."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, permutations

from pennant.service.importing.column_names import is_known, plain, rank
from pennant.service.importing.columns import recognise
from pennant.service.importing.file_names import is_pair, is_ticker
from pennant.service.importing.layouts import Layout
from pennant.service.importing.options import Options
from pennant.service.importing.table import Table
from pennant.strategy.errors import PennantError
from pennant.strategy.symbols import is_currency, split_symbol

Coins = dict[str, dict[int, str]]
"""Each coin's columns, and their titles without its name."""

_FIELD = r"(?i:(?:adj.|quote.)?(?:open|high|low|close|volume|vwap|trades))"
_JOINED = (
    rf"\('(?P<field>{_FIELD})', '(?P<coin>.*)'\)",  # pandas' two levels, as Parquet keeps them
    r"\('(?P<coin>.*)', '(?P<field>.*)'\)",
    rf"(?P<field>{_FIELD})[ _.:|/(\[-]+(?P<coin>.+?)[)\]]?",
    rf"(?P<coin>.+?)[ _.:|/-]+(?P<field>{_FIELD})",
)


def layouts_of(table: Table, options: Options) -> list[Layout]:
    """One for each coin, or one for a table that is not wide."""
    coins = _coins(table, options)
    if not coins:
        return [recognise(table, options)]
    owned = {column for columns in coins.values() for column in columns}
    shared = [column for column in range(len(table.sample)) if column not in owned]
    # yfinance names the times in the last heading.
    titles = {c: next((_split(r[c])[1] for r in table.headings[::-1] if r[c]), "") for c in shared}
    layouts = []
    for coin, own in coins.items():
        # An unnamed coin's prices may lie among the shared columns.
        every = {c: title for c, title in titles.items() if not re.fullmatch(_FIELD, title)} | own
        places, header = list(every), list(every.values())
        part = replace(table, headings=[header], sample=[table.sample[c] for c in places])
        layout = recognise(part, options)
        columns = {r: places[c] for r, c in layout.columns.items() if r != "symbol"}
        layouts.append(replace(layout, columns=columns, symbol=coin))
    return layouts


def _coins(table: Table, options: Options) -> Coins:
    header = table.header or []
    readings = [_grouped(map(_split, header))]
    for names, fields in permutations(map(_unmerged, table.headings), 2):
        readings.append(_grouped(zip(names, fields, strict=True)))
    for every in readings:
        coins = {coin: own for coin, own in every.items() if _is_whole(own.values(), options)}
        titles = {title.lower() for own in coins.values() for title in own.values()}
        # Columns that are named by number or in full are those of one coin.
        is_picked = any(
            name.isdecimal() or (name in header and name.lower() not in titles)
            for role, name in options.columns.items()
            if role not in ("time", "date", "close_time")
        )
        is_named = any(row[0].lower() in ("ticker", "symbol", "symbols") for row in table.headings)
        owned = {column for own in coins.values() for column in own}
        has_own = _is_whole((t for c, t in enumerate(header) if c not in owned), Options())
        is_asked = any(plain(coin).upper() == options.symbol for coin in coins)
        is_proven = len(coins) > 1 or is_named or any(map(is_pair, coins))
        if coins and not is_picked and (is_asked or (is_proven and not has_own)):
            for coin in every.keys() - coins.keys():
                if plain(coin).upper() == options.symbol:
                    raise PennantError(f"it lacks some of {coin}'s prices; export them all again")
            return coins
    pairs = {c: t for c, t in enumerate(header) if _is_market(t) and not _split(t)[0]}
    if options.columns or not 2 <= len(pairs) >= len(header) - 1:
        return {}
    if not options.series:
        raise PennantError(
            f"it gives one figure a row for each of {', '.join(list(pairs.values())[:5])[:100]}, "
            "and a backtest needs opens, highs, lows and closes; export all four for each coin. "
            "If these are not prices, add --series NAME --delay DURATION"
        )
    return {title: {column: "value"} for column, title in pairs.items()}


def _is_market(title: str) -> bool:
    """Whether a title is a pair's name. `price_usd` and `PriceUSD` are not."""
    is_spelled = title.isupper() or (title.islower() and title.isalnum())
    return is_spelled and is_pair(title) and not is_known(split_symbol(plain(title).upper())[0])


def _unmerged(heading: list[str]) -> list[str]:
    """Spread a merged cell's title over its columns, and drop pandas' numbers on repeats."""
    titles: Iterable[str] = accumulate(heading, lambda last, title: title or last)
    return [re.sub(r"\.\d+$", "", title) for title in titles]


def _split(title: str) -> tuple[str, str]:
    found = next(filter(None, (re.fullmatch(form, title[:100]) for form in _JOINED)), None)
    return (found["coin"], found["field"]) if found else ("", title)


def _grouped(columns: Iterable[tuple[str, str]]) -> Coins:
    coins: Coins = defaultdict(dict)
    for column, (name, title) in enumerate(columns):
        coin = re.sub(r"\^|=X$|=", "", name)  # Yahoo's indices, currencies and futures
        if is_ticker(coin) and (is_pair(coin) or not is_currency(coin)):  # `Open (USD)`
            coins[coin][column] = title
    return coins


def _is_whole(titles: Iterable[str], options: Options) -> bool:
    titles = list(titles)
    if options.series and "value" in options.columns:
        return options.columns["value"].lower() in map(str.lower, titles)
    return all(any(rank(t, role) is not None for t in titles) for role in ("open", "high", "low"))
