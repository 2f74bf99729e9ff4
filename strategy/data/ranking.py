"""The signals by which coins are ranked against each other, and their ranks.

The idea of carry, momentum and breakout on perpetuals is Robot Wealth's.
"""

from collections.abc import Sequence

import numpy as np

from pennant.strategy.arrays import Floats, mean_of_known, ratio, trailing, trailing_mean

CARRY_BARS, LOOKBACKS, HIGH_BARS, VOLATILITY_BARS = 7, (10, 20, 40, 80), 365, 30
SIGNALS = ("carry", "breakout", "nearness")
_DECIMALS = 10
"""Most contracts pay the same funding for days, and float noise must not break those ties."""


def signals(
    close: Floats,
    high: Floats,
    funding: Floats,
    carry_bars: int = CARRY_BARS,
    lookbacks: Sequence[int] = LOOKBACKS,
    high_bars: int = HIGH_BARS,
) -> dict[str, Floats]:
    """The three `SIGNALS` and a bar's `volatility`, in shape (bars, coins). Higher is better."""
    places = []
    for width in lookbacks:
        highest, lowest = (window(close, width, combine) for combine in (np.fmax, np.fmin))
        places.append(ratio(close - (highest + lowest) / 2, highest - lowest))
    squares = np.diff(np.log(close), axis=0, prepend=np.nan) ** 2
    return {
        "carry": carry(funding, carry_bars),
        "breakout": mean_of_known(places),
        "nearness": close / window(high, high_bars, np.fmax),
        "volatility": np.sqrt(trailing_mean(_padded(squares, VOLATILITY_BARS), VOLATILITY_BARS)),
    }


def carry(funding: Floats, bars: int) -> Floats:
    """What a long received over the last `bars`. NaN if any payment is unknown."""
    return -window(funding, bars).round(_DECIMALS)


def known_carry(funding: Floats, bars: int) -> Floats:
    """`carry` where just one bar's payments are unknown: an older bar takes its place."""
    unknown = window(np.isnan(funding) * 1.0, bars + 1)
    return np.where(unknown == 1, carry(np.nan_to_num(funding), bars + 1), np.nan)


def window(values: Floats, width: int, combine: np.ufunc = np.add) -> Floats:
    """`trailing`, with a row for each of the first rows too."""
    return trailing(_padded(values, width), width, combine)


def ranks(values: Floats) -> Floats:
    """Rank each row from -0.5 to 0.5, with a mean of 0. Ties share their rank, and NaN stays."""
    return ratio(centred_ranks(values.round(_DECIMALS)), (~np.isnan(values)).sum(axis=1)[:, None])


def centred_ranks(values: Floats) -> Floats:
    """Each value's rank in its row, less the row's mean rank. Ties share theirs, and NaN stays."""
    unknown, places, count = np.isnan(values), np.empty(values.shape), values.shape[1]
    cells = (values.argsort() + count * np.arange(len(values))[:, None]).ravel()
    ordered, is_first = values.ravel()[cells], np.ones(values.size + 1, bool)
    is_first[1:-1], is_first[:: count or 1] = ordered[1:] != ordered[:-1], True
    edges = is_first.nonzero()[0]
    firsts, ties = edges[:-1], edges[1:] - edges[:-1]
    places.ravel()[cells] = (2 * (firsts % (count or 1)) + ties).repeat(ties)
    return np.where(unknown, np.nan, (places - (~unknown).sum(axis=1)[:, None]) / 2)


def _padded(values: Floats, width: int) -> Floats:
    return np.vstack([np.full((width - 1, values.shape[1]), np.nan), values])
