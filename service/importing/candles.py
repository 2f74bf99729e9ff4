"""A file's candles: how long they are, and one for each time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pennant.service.importing.options import Options
from pennant.service.importing.repeats import each_time_once
from pennant.service.importing.report import SeriesReport
from pennant.service.importing.scratch import Scratch, take
from pennant.strategy.arrays import Ints
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, MILLISECOND, SECOND, format_duration, iso

_LENGTHS = [seconds * SECOND for seconds in range(86_400, 0, -1) if 86_400 % seconds == 0]
_FEW_ROWS = 20


def clean_candles(
    scratch: Scratch,
    by_close: bool,
    named_length: int | None,
    options: Options,
    report: SeriesReport,
) -> Iterator[pd.DataFrame]:
    """`by_close` if the times are closes. `named_length` is what the file's name says."""
    for piece in scratch.pieces():
        priced = ~np.isnan(piece["close"])
        if not report.step:
            _check_traded(piece["volume"][priced])
            report.step = options.candle_length or _length(piece["time"], named_length)
            _check_length(report.step, options.bar)
        length, times = report.step, piece["time"]
        # A stamp just short of the turn, such as 59.999, can only be a close.
        is_close = np.isin(-times % length, [1, 1000, MILLISECOND, SECOND]).all()
        if by_close or is_close:
            times = (-(-times // length) * length if is_close else times) - length
            report.notes += ["its times are closes"] * (not report.rows)
        on_clock = times % length == 0
        if on_clock.mean() < 0.9:
            raise PennantError(
                f"its {format_duration(length)} candles open at times like "
                f"{iso(times[~on_clock][0])}, off the UTC clock; check --timezone, or import "
                "finer candles"
            )
        report.set_aside["with no prices (no trade)"] += int((~priced).sum())
        report.set_aside["off the candles' clock"] += int((priced & ~on_clock).sum())
        if (kept := priced & on_clock).any():
            piece = each_time_once(take(piece | {"time": times}, kept), report)
            report.count(piece["time"])
            yield pd.DataFrame(piece, copy=False)
    if not report.rows:
        raise PennantError("none of its candles has a price; export or download it again")


def _check_traded(volumes: np.ndarray) -> None:
    if len(volumes) > 2 and not volumes.any():
        raise PennantError(
            "every volume is zero, so these are not trades. For a mark price, an index or a rate, "
            "add --series NAME --delay DURATION --column NAME; to take them as prices anyway, "
            "add --column volume=none"
        )


def _length(times: Ints, named: int | None) -> int:
    """The longest that nearly every step is a multiple of. Files leave out empty candles."""
    distinct = np.unique(times)
    steps, counts = np.unique(distinct[1:] - distinct[:-1], return_counts=True)
    if not len(steps) and named:
        return named
    fitting = (n for n in _LENGTHS if counts[steps % n == 0].sum() >= 0.95 * counts.sum() > 0)
    if (length := next(fitting, None)) is None:
        raise PennantError(
            "cannot tell how long its candles are; add --candle-length, as in --candle-length 1min"
        )
    if named and length % named == 0 and counts.sum() < _FEW_ROWS:
        return named
    usual = int(steps[counts.argmax()])
    is_regular = counts.sum() >= 4 and counts.max() >= 0.9 * counts.sum()
    if usual > length and (is_regular or (length == DAY and steps[0] > DAY)):
        raise PennantError(
            f"its candles are {format_duration(usual)} apart, and data.bar must divide a day; "
            "import finer candles, or add --candle-length if they are shorter than they look"
        )
    return length


def _check_length(length: int, bar: int) -> None:
    if bar % length:
        text = format_duration(length)
        raise PennantError(
            f"it holds {text} candles, which cannot make bars of data.bar = "
            f"{format_duration(bar)}; add --set data.bar={text} here and wherever you use them, "
            "or import finer data. If they are shorter than they look, add --candle-length"
        )
