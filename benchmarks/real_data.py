"""The public data sets that the figures in docs/evidence.md come from."""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from pennant.service.cli import main as pennant
from pennant.service.store import Store

RANGES = {
    "year": ("2024-07-01", "2025-07-01"),
    "majors": ("2025-05-20", "2025-06-03"),
    "alts": ("2026-02-15", "2026-03-01"),
    "hours": ("2018-01-01", "2023-12-29"),
    "hours-recent": ("2024-01-01", "2025-07-01"),
    "five-minutes": ("2024-04-01", "2024-09-07"),
    "crash": ("2025-10-01", "2025-10-13"),
    "perpetuals": ("2020-10-01", "2025-07-01"),
    "perpetual-hours": ("2021-01-01", "2025-07-01"),
}
# Settings and ideas are chosen on `year` before this day, and confirmed from it on.
SPLIT = "2025-03-01"


def arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds a folder for each data set")
    parser.add_argument(
        "--stores", type=Path, default=Path("pennant-data/evidence"), help="kept between runs"
    )
    return parser


def run_parts(parser: argparse.ArgumentParser, parts: Mapping[str, Callable]) -> None:
    """Run those that --parts names, or all, and say how long each took in this process."""
    parser.add_argument("--parts", default=",".join(parts), help="default: %(default)s")
    args = parser.parse_args()
    if unknown := set(names := args.parts.split(",")) - set(parts):
        parser.error(f"{', '.join(sorted(unknown))} is not one of {', '.join(parts)}")
    for name in names:
        began = time.process_time()
        parts[name](args)
        print(f"{name} took {time.process_time() - began:.0f} CPU seconds.\n", file=sys.stderr)


def imported(args: argparse.Namespace, name: str, *more: list[str]) -> Store:
    """A store of the data set that `name` has before any `+`, after any further imports."""
    store = Store(args.stores / name)
    if not store.series():
        for words in ([str(args.data / name.split("+")[0])], *more):
            with contextlib.redirect_stdout(sys.stderr):
                if pennant(["import", *words, "--data", str(store.root)]):
                    sys.exit(1)
    return store


def table(headings: list[str], rows: list[list[object]]) -> None:
    for cells in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    print(flush=True)
