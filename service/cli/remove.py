"""`pennant remove`."""

import argparse

from pennant.service.config.schema import Config
from pennant.service.store import Store
from pennant.service.store.parts import SIDE, TICK_BARS, TICKS
from pennant.service.store.removal import Holding
from pennant.service.store.series import bar_length
from pennant.strategy.errors import PennantError
from pennant.strategy.symbols import normalise_symbol
from pennant.strategy.times import format_duration, iso


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--symbol", help="a coin: its ticks, candles and side series, or with --series only that"
    )
    parser.add_argument("--series", metavar="NAME", help="a side series, for every coin")
    parser.add_argument("--yes", action="store_true", help="remove it; this cannot be undone")
    parser.epilog = "Without --yes it only lists what would go. Journals are never touched."


def run(args: argparse.Namespace, config: Config) -> None:
    # An empty one may be a shell variable that was not set, and must not widen what goes.
    named = args.symbol, args.series
    if args.symbols is not None or "" in named or not any(named):
        raise PennantError(
            "name one coin with --symbol, or a side series with --series; `pennant data` lists them"
        )
    store, symbol = Store(args.data), args.symbol and normalise_symbol(args.symbol)
    if not (found := store.holdings(symbol, args.series)):
        series = args.series and f"side series {args.series!r}"
        wanted = " for ".join(filter(None, [series, symbol]))
        raise PennantError(
            f"the store in {store.root} has no {wanted}; `pennant data` lists it all"
        )
    if args.yes:
        found = store.remove(symbol, args.series)
    print(f"{'Removed' if args.yes else 'This would remove'} from {store.root}:")
    for holding in found:
        if holding.layer != TICK_BARS:  # They only repeat the ticks.
            print(f"  {_described(holding)}, from {iso(holding.first)} to {iso(holding.last)}")
    if not args.yes:
        raise PennantError("nothing was removed; add --yes to go ahead, which cannot be undone")


def _described(holding: Holding) -> str:
    rows = f"{holding.symbol or 'All coins'}: {holding.rows:,}"
    if holding.layer == TICKS:
        return f"{rows} ticks"
    if length := bar_length(holding.layer):
        return f"{rows} candles of {format_duration(length)}"
    return f"{rows} rows of {holding.layer.removeprefix(SIDE)}"
