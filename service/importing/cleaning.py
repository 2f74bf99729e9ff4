"""Puts one symbol's rows in their true order, drops the repeats, and checks them for sense."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pennant.service.importing.options import Options
from pennant.service.importing.reading import Load
from pennant.service.importing.report import SeriesReport
from pennant.service.importing.scratch import Columns
from pennant.service.importing.shapes import is_few_steps
from pennant.service.store.agreement import is_start_of
from pennant.strategy.arrays import Bools, Ints
from pennant.strategy.data.bars import take, traded
from pennant.strategy.data.funding import FUNDING, LONGEST_INTERVAL, check_payments, payment_times
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, format_duration, iso

OFF_THE_CLOCK = "off the candles' clock"
NO_TRADE = "with no prices (no trade)"

_LENGTHS = [seconds * SECOND for seconds in range(86_400, 0, -1) if 86_400 % seconds == 0]
_JUST_SHORT = [1, 1000, MILLISECOND, SECOND]
_FEW_ROWS = 20
_ZONE_STEP = 15 * MINUTE
_OTHER_TIMES = "if another column holds the candles' opens, name it with --column time=NAME"
# Takers' buys lift the price. This many standard errors the other way is not chance.
_AGAINST_PRICE = 3.5
_WILDEST_USUAL_STEP = 0.2


def clean(load: Load, options: Options) -> Iterator[Columns]:
    """Give a load's sound rows a piece at a time, and note in its report what became of others."""
    if options.series == FUNDING:
        return _payments(load)
    if load.layout.kind == "side series":
        load.report.kind = "values"
        return (_each_time_once(piece, load.report) for piece in load.scratch.pieces())
    return (_candles if load.layout.kind == "candles" else _ticks)(load, options)


def _payments(load: Load) -> Iterator[Columns]:
    load.report.kind, load.report.quiet = "payments", LONGEST_INTERVAL
    for piece in load.scratch.pieces():
        rows = _each_time_once(piece | {"time": payment_times(piece["time"])}, load.report)
        check_payments(rows["time"], rows["value"])
        yield rows


def _candles(load: Load, options: Options) -> Iterator[Columns]:
    report, by_close = load.report, load.layout.by_close
    for piece in load.scratch.pieces():
        if not report.step:
            if not options.keeps_untraded:
                _check_traded(piece, load.is_named_index, report)
            report.step = options.candle_length or _length(piece["time"], load.candle_length)
            if options.bar and options.bar % report.step:
                report.note(f"to use them, add --set data.bar={format_duration(report.step)}")
        length, times = report.step, piece["time"]
        # A stamp just short of the turn, such as 59.999, can only be a close.
        is_close = times[0] % length and np.isin(-times % length, _JUST_SHORT).all()
        if by_close or is_close:
            times = (-(-times // length) * length if is_close else times) - length
            report.note("its times are closes")
        priced, on_clock = ~np.isnan(piece["close"]), _on_clock(times, length)
        report.set_aside[NO_TRADE] += int((~priced).sum())
        report.set_aside[OFF_THE_CLOCK] += int((priced & ~on_clock).sum())
        if (kept := priced & on_clock).any():
            timed = take(piece | {"time": times}, slice(None) if kept.all() else kept)
            yield _each_time_once(_finished(_bounded(timed, by_close, report), report), report)


def _check_traded(piece: Columns, is_named_index: bool, report: SeriesReport) -> None:
    if len(piece["time"]) < 3 or np.nan_to_num(piece["volume"]).any():
        return
    candles = pd.DataFrame(piece).dropna(subset=["close", "volume"])
    # A mark price counts its samples where a market counts its trades.
    is_index = is_named_index or ("trades" in candles and (candles["trades"] > 0).all())
    if len(candles) > 2 and (is_index or not traded(candles).any()):
        raise PennantError(
            "every volume is zero, so these are not trades. For a mark price, an index or a rate, "
            "add --series NAME --delay DURATION --column NAME; to take them as prices anyway, "
            "add --column volume=none"
        )
    if len(candles):
        report.note("every volume is zero; a candle whose price moved counts as traded")


def _length(times: Ints, named: int | None) -> int:
    """Find the longest length that divides nearly every step. Files leave out empty candles."""
    steps, counts = np.unique(np.diff(times)[np.diff(times) > 0], return_counts=True)
    if not len(steps) and named:
        return named
    total, longest = counts.sum(), int(steps.max(initial=0))
    possible = (n for n in _LENGTHS if n <= longest)
    length = next((n for n in possible if counts[steps % n == 0].sum() >= 0.95 * total), 0)
    usual = int(steps[counts.argmax()]) if total else 0
    # A stretch of candles that slipped off the clock makes an odd step at each of its ends.
    has_slipped = usual in _LENGTHS and counts[steps % usual != 0].sum() <= min(4, 0.4 * total)
    is_sure = usual == named or length < MINUTE <= usual or usual >= max(HOUR, 5 * length)
    if has_slipped and (is_sure or not length) and counts.max() >= 0.6 * total:
        length = max(length, usual)
    if not length:
        raise PennantError(
            f"its times, such as {iso(times[0])}, do not show how long its candles are; "
            f"{_OTHER_TIMES}, or else add --candle-length, as in --candle-length 1min"
        )
    if named and length % named == 0 and total < _FEW_ROWS:
        return named
    is_regular = total >= 4 and counts.max() >= 0.9 * total
    if usual > length and (is_regular or (length == DAY and steps[0] > DAY)):
        raise PennantError(
            f"its candles are {format_duration(usual)} apart, and data.bar must divide a day; "
            "import finer candles, or add --candle-length if they are shorter than they look"
        )
    is_sparse = total >= 4 and counts[steps > 20 * length].sum() > 0.9 * total
    if is_sparse and length < MINUTE and length != named:
        raise PennantError(
            f"its times, such as {iso(times[0])}, keep to no clock; {_OTHER_TIMES}. If its "
            f"candles really are so short, add --candle-length {format_duration(length)}"
        )
    return length


def _on_clock(times: Ints, length: int) -> Bools:
    """Say which candles open on the clock. One can slip, but a wrong zone or column is refused."""
    offsets = times % length
    off = offsets[offsets != 0]
    if len(off) > 0.1 * len(times):
        is_zone = (off % _ZONE_STEP == 0).mean() > 0.5
        if is_zone or len(np.unique(off)) > max(2, 0.1 * len(off)):
            way_out = "check --timezone, or import finer candles" if is_zone else _OTHER_TIMES
            raise PennantError(
                f"its {format_duration(length)} candles open at times like "
                f"{iso(times[offsets != 0][0])}, off the UTC clock; {way_out}"
            )
    return np.asarray(offsets == 0)


def _bounded(piece: Columns, by_close: bool, report: SeriesReport) -> Columns:
    """Drop the candles whose high and low do not bound them. Many mean the wrong columns."""
    opens, close = piece["open"], piece["close"]
    high, low = piece["high"] * (1 + 1e-9), piece["low"] * (1 - 1e-9)
    is_outside = (opens > high) | (opens < low)
    if is_outside.any():
        # BitMEX and others give the last close as the open, though no trade was made there.
        carried = opens[1:] == close[:-1]
        is_mended = is_outside & (by_close or carried.sum() > 0.9 * len(carried))
        is_mended[1:] &= carried | (np.diff(piece["time"]) > report.step)
        if is_mended.any():
            nearest = opens.clip(piece["low"], piece["high"])
            piece = piece | {"open": np.where(is_mended, nearest, opens)}
            is_outside &= ~is_mended
            report.note("where an open is the last close, out of range, it is the nearest in range")
            if not by_close:
                report.note("BitMEX does that, and stamps the close: see --column close_time=NAME")
    misshapen = is_outside | (close > high) | (close < low)
    reason, count = "whose high and low do not bound the open and close", int(misshapen.sum())
    if count > max(2, 0.1 * (len(opens) - count)) or 2 * count > len(opens):
        raise PennantError(
            f"it has {count:,} rows {reason}, so the columns are not what they seem; name them "
            "with --column open=NAME --column high=NAME --column low=NAME --column close=NAME"
        )
    report.set_aside[reason] += count
    return take(piece, ~misshapen) if count else piece


def _finished(piece: Columns, report: SeriesReport) -> Columns:
    """Drop a forming candle that is also there closed, as happens where downloads were joined."""
    twins = np.flatnonzero(np.diff(piece["time"]) == 0)
    if not len(twins):
        return piece
    first, second = take(piece, twins), take(piece, twins + 1)
    forming = np.union1d(twins[is_start_of(first, second)], twins[is_start_of(second, first)] + 1)
    report.set_aside["of a candle that was still forming"] += len(forming)
    return take(piece, np.delete(np.arange(len(piece["time"])), forming))


def _each_time_once(piece: Columns, report: SeriesReport) -> Columns:
    """Keep the first row for each time, and refuse a file in which many others differ from it."""
    if not (is_first := np.diff(piece["time"], prepend=-1) != 0).all():
        first = np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
        same = np.all([np.isclose(v, v[first], 0, 0, equal_nan=True) for v in piece.values()], 0)
        if clashes := int((~same).sum()):
            when = iso(piece["time"][~same][0])
            if clashes > max(2, 0.02 * len(same)):
                raise PennantError(
                    f"{clashes:,} rows differ from another with the same time, such as {when}. "
                    "If it holds several markets, add --column symbol=NAME; if the time is "
                    "elsewhere, --column time=NAME; if it is local time, --timezone"
                )
            reason = f"at odds with an earlier row for the same time, first at {when}"
            report.set_aside[reason] += clashes
        report.repeats += int((same & ~is_first).sum())
        piece = take(piece, is_first)
    report.count(piece["time"])
    return piece


def _ticks(load: Load, options: Options) -> Iterator[Columns]:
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
        yield piece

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
