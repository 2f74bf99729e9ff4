"""Whether a table of weights was timed better than luck, or so well that it must know the future.

Weights that are made from candles and keep their index are stamped with each candle's open, so
they change just before the move that caused the change. Honest weights follow past moves, which
may echo in the next one. So only the part of a return that the coin's own past does not explain
is compared with the changes.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.fft import irfft, rfft

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.times import DAY, HOUR, format_duration

_PROOF = 0.15, 4.0
"""A correlation, and standard errors. On real prices, simple honest rules stay far below 0.15."""
_PROOF_FROM_FEW = 0.5, 3.0
"""The same for the very next return, since a few changes cannot reach four standard errors."""
_PAST = np.array([1, 2, 3, 8, 32])
"""A return may fairly be foretold from those over so many bars, days and periods before it."""
_LAGS, _FEWEST_PERIODS, _WILDEST = 3, 20, 3.0


def shifted_gains(weights: Floats, returns: Floats) -> Floats:
    """One coin's summed return, with its weights moved 0, 1, 2... bars round the range.

    A shift keeps the coin, the exposure and the length of every hold, and loses only the timing. So
    a few long holds count as a few bets, however many bars they span.
    """
    return np.asarray(irfft(rfft(weights).conj() * rfft(returns), len(weights)))


def share_as_good(gains: Floats) -> float:
    """Of all the shifts, the first included: a p-value. Weights that never change get 1."""
    return float(np.mean(gains >= gains[0] - 1e-9))


@dataclass
class _Sums:
    """Of the changes of weight, and of the returns over one period that came after them."""

    products: Floats | float = 0.0
    """For each close. Coins move together, so the coins at one close count as one observation."""
    changes: float = 0.0
    returns: float = 0.0

    @property
    def correlation(self) -> float:
        """Its size, between a change's direction and the news. Larger changes weigh more."""
        return float(abs(np.sum(self.products)) / (np.sqrt(self.changes * self.returns) or np.inf))

    @property
    def standard_errors(self) -> float:
        return float(abs(np.sum(self.products)) / (np.linalg.norm(self.products) or np.inf))

    def exceeds(self, correlation: float, standard_errors: float) -> bool:
        return self.correlation > correlation and self.standard_errors > standard_errors


class ForesightTest:
    """Tests whether weights know the future. Add one coin at a time, over the same closes."""

    def __init__(self, row_times: Ints, bar: int) -> None:
        """Look ahead by a bar, by the gap between rows, and by a day, a week and a month."""
        gaps = np.diff(np.unique(-(-row_times // bar) * bar))
        usual = int(np.sort(gaps)[len(gaps) // 2]) if len(gaps) else bar
        lengths = {bar, int(np.gcd.reduce(gaps)), usual, DAY, 7 * DAY, 30 * DAY}
        self._bar, self._periods = bar, sorted({length // bar for length in lengths} - {0})
        self._sums = defaultdict[tuple[int, int], _Sums](_Sums)

    def add(self, weights: Floats, returns: Floats) -> None:
        """The coin's weight at each close, and its return over the bar that follows."""
        changes = np.diff(weights, prepend=weights[:1])
        levels = np.append(0, np.cumsum(np.log1p(returns)))
        for period in self._periods if changes.any() else ():
            if len(returns) < _FEWEST_PERIODS * period or not levels.any():
                continue
            spans = np.unique(np.outer([1, min(DAY // self._bar, period), period], _PAST))
            moves, news = _moves_and_news(levels, period, spans)
            for lag in range(_LAGS):
                ahead, sums = (0, lag * period), self._sums[lag, period]
                later_moves, later_news = (np.pad(x, ahead)[ahead[1] :] for x in (moves, news))
                sums.products = sums.products + changes * later_news
                sums.changes += float(np.abs(changes).sum())
                sums.returns += float(np.abs(changes) @ later_moves**2)

    def no_verdict(self) -> str | None:
        """What stands in place of a verdict, if the weights know the future."""
        leaks = [
            (sums.standard_errors, sums.correlation, lag, period * self._bar)
            for (lag, period), sums in self._sums.items()
            if sums.exceeds(*_PROOF) or (not lag and sums.exceeds(*_PROOF_FROM_FEW))
        ]
        if not leaks:
            return None
        _, correlation, lag, length = max(leaks)
        when = f"{format_duration(lag * length)} later" if lag else "that follows"
        hours = f"{(lag + 1) * length / HOUR:g}h"
        return (
            f"No verdict: the weights know the future (their changes track the "
            f"{format_duration(length)} return {when}, with a correlation of {correlation:.2f}), "
            "so these figures could not be earned. A candle is stamped with its open, and a row "
            "must be stamped with the close of the last candle that it was made from: try "
            f'weights.shift(freq="{hours}").'
        )


def _moves_and_news(levels: Floats, period: int, spans: Ints) -> tuple[Floats, Floats]:
    """From each close: the next period's return, and the part of it that is news.

    News is what the returns over `spans` bars back do not explain. Both are in standard
    deviations, and capped, so that no coin or crash outweighs the rest.
    """
    rows = np.arange(len(levels) - 1)
    moves = levels[np.minimum(rows + period, len(rows))] - levels[rows]
    past = levels[rows, None] - levels[np.maximum(rows[:, None] - spans, 0)]
    known = np.column_stack([np.ones(len(rows)), past])
    traded = moves != 0
    used = known[traded]
    fit = np.linalg.lstsq(used.T @ used, used.T @ moves[traded], rcond=None)[0]
    both = np.stack([moves, (moves - known @ fit) * traded]) / np.sqrt(np.mean(moves[traded] ** 2))
    moves, news = np.clip(both, -_WILDEST, _WILDEST)
    return moves, news
