"""`pennant download`."""

import argparse
import sys

from pennant.service.config.schema import LIVE_SYMBOLS, Config
from pennant.service.feeds.download import download
from pennant.service.feeds.sources import source_name, terms
from pennant.service.progress import progress_bar
from pennant.service.store import Store
from pennant.strategy.times import iso, parse_range


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--start", required=True, metavar="TIME", help="like 2025-05-20; UTC")
    parser.add_argument("--end", required=True, metavar="TIME", help="not included")
    parser.add_argument(
        "--ticks", action="store_true", help="every trade, not one-minute candles (binance only)"
    )
    parser.epilog = "It fetches only what the store lacks, so run it again to resume."


def run(args: argparse.Namespace, config: Config) -> None:
    start, end = parse_range(args.start, args.end)
    symbols, store = config.symbols or LIVE_SYMBOLS, Store(args.data)
    print(terms(config.feed), file=sys.stderr)
    with progress_bar() as progress:
        download(config.feed, store, symbols, start, end, ticks=args.ticks, progress=progress)

    stored = {series.symbol: series for series in store.series()}
    for symbol in symbols:
        if (series := stored.get(symbol)) is None:
            print(f"{symbol}: {source_name(config.feed)} has nothing in this range")
            continue
        print(
            f"{symbol}: the store has {series.candles:,} candles and {series.ticks:,} ticks, "
            f"from {iso(series.first)} to {iso(series.last)}"
        )
        lacking = store.missing(symbol, start, end, args.ticks)
        for first, last in lacking[:3]:
            print(f"  not to be had from the exchange: {iso(first)} to {iso(last)}")
        if len(lacking) > 3:
            print(f"  and {len(lacking) - 3} more spans")
