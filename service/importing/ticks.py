"""A file's ticks in their true order, each trade once, and checked for sense."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pennant.service.importing.options import Options
from pennant.service.importing.reading import Load
from pennant.service.importing.report import SeriesReport
from pennant.service.importing.scratch import Columns, take
from pennant.service.importing.shapes import is_few_steps
from pennant.strategy.arrays import Bools
from pennant.strategy.errors import PennantError

# Takers' buys lift the price. This many standard errors the other way is not chance.
_AGAINST_PRICE = 3.5
_WILDEST_USUAL_STEP = 0.2


def clean_ticks(load: Load, options: Options) -> Iterator[pd.DataFrame]:
    scratch, report = load.scratch, load.report
    moves = lean = twins = 0
    for piece in scratch.pieces():
        if scratch.is_newest_first:
            backwards = take(piece, slice(None, None, -1))
            piece = take(backwards, np.argsort(backwards["time"], kind="stable"))
        if piece.keys() & {"id", "id_hash"}:
            piece = _by_id(piece, report)
        else:
            twins += int(_same_as_previous(piece, list(piece)).sum())
        steps = np.diff(piece["price"])
        _check_prices(piece["price"][:10_000])
        if "side" in piece:
            votes = ((steps > 0).view(np.int8) - (steps < 0).view(np.int8)) * piece["side"][1:]
            moves, lean = moves + int(np.count_nonzero(votes)), lean + int(votes.sum())
        report.count(piece["time"])
        yield pd.DataFrame(piece, copy=False)

    if twins:
        report.notes.append(f"with no ids, a row like the one before is a trade too: {twins:,} are")
    if options.sides is None and lean < -max(_AGAINST_PRICE * moves**0.5, 0.05 * moves):
        raise PennantError(
            f"its sides run against the price: in {(moves - lean) / (2 * moves):.0%} of price "
            "moves, a buy lowers it or a sell lifts it. If it gives the maker's side, add "
            "--sides maker; if it really gives the taker's, add --sides taker"
        )


def _by_id(piece: Columns, report: SeriesReport) -> Columns:
    """Drop repeats, and break ties by id. Ids that do not count the trades are left out."""
    are_numbers = "id" in piece
    ids = piece["id"] = piece.pop("id" if are_numbers else "id_hash")
    times = piece["time"]
    if are_numbers and (ids[1:] > ids[:-1]).all():
        return piece
    order = np.lexsort((ids, times))
    ordered = take(piece, order)
    same_id = _same_as_previous(ordered, ["time", "id"]) & (ordered["id"] >= 0)
    repeats = same_id & _same_as_previous(ordered, ["price", "size"])
    if (same_id & ~repeats).sum() > 0.01 * len(ids):
        report.note("its ids are shared by different trades, so they are ignored")
        order, are_numbers = np.arange(len(ids)), False
    else:
        report.repeats += int(repeats.sum())
        order = order[~repeats]
    later = np.diff(times[order]) > 0
    if are_numbers and (np.diff(ids[order])[later] < 0).sum() <= 0.25 * later.sum():
        return take(piece, order)
    return take({name: piece[name] for name in piece if name != "id"}, np.sort(order))


def _same_as_previous(piece: Columns, names: list[str]) -> Bools:
    return np.append(False, np.all([piece[n][1:] == piece[n][:-1] for n in names], axis=0))


def _check_prices(prices: np.ndarray) -> None:
    steps = np.abs(np.diff(np.log(prices)))
    if len(steps) >= 20 and np.mean(steps > _WILDEST_USUAL_STEP) > 0.3 and not is_few_steps(prices):
        raise PennantError(
            f"its prices jump about ({', '.join(f'{price:g}' for price in prices[:4])}), so they "
            "are not one market's; name the columns, as in --column price=3 --column size=2 "
            "or --column symbol=NAME"
        )
