"""`pennant data`."""

import argparse
from math import lcm

from pennant.service.config.schema import Config
from pennant.service.store import Series, Store
from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.times import format_duration, to_datetime


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Times are UTC. Missing is the share of the range that no source has covered."


def run(args: argparse.Namespace, config: Config) -> None:
    store = Store(args.data)
    wanted = config.symbols if args.symbols else ()
    prices = [series for series in store.series() if not wanted or series.symbol in wanted]
    sides = [side for side in store.side_series() if not wanted or side.symbol in (None, *wanted)]
    tables = []
    if prices:
        heading = ["Symbol", "Source", "From (UTC)", "To", "Bar", "Ticks", "Candles", "Missing"]
        tables.append(_table([heading, *(_price_row(store, series) for series in prices)], 5))
    if sides:
        heading = ["Side series", "For", "First known (UTC)", "Last known", "Rows"]
        tables.append(_table([heading, *map(_side_row, sides)], 4))
    lack = f"holds none of {', '.join(wanted)}" if wanted else "is empty"
    print(
        "\n\n".join(tables)
        or f"The store in {store.root} {lack}. Fill it with `pennant import` or `pennant download`."
    )


def _price_row(store: Store, series: Series) -> list[str]:
    spans = store.missing(series.symbol, series.first, series.last, bar=lcm(*series.lengths))
    missing = sum(end - start for start, end in spans if end - start >= series.bar)
    return [
        series.symbol,
        series.source,
        _when(series.first),
        _when(series.last),
        ", ".join(map(format_duration, series.lengths)),
        f"{series.ticks:,}" if series.ticks else "-",
        f"{series.candles:,}" if series.candles else "-",
        f"{max(0.001, missing / (series.last - series.first)):.1%}" if missing else "-",
    ]


def _side_row(side: SideSeries) -> list[str]:
    first, last = _when(side.known[0]), _when(side.known[-1])
    return [side.name, side.symbol or "all coins", first, last, f"{len(side.known):,}"]


def _when(time: int) -> str:
    return f"{to_datetime(time):%Y-%m-%d %H:%M}"


def _table(rows: list[list[str]], first_number: int) -> str:
    """Columns from `first_number` on are set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[n]) if n >= first_number else cell.ljust(widths[n])
            for n, cell in enumerate(row)
        )
        for row in rows
    )
