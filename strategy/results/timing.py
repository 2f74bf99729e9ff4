"""Whether a table of weights was timed better than luck."""

import numpy as np
from numpy.fft import irfft, rfft

from pennant.strategy.arrays import Floats


def shifted_gains(weights: Floats, returns: Floats) -> Floats:
    """One coin's summed return, with its weights moved 0, 1, 2... bars round the range.

    A shift keeps the coin, the exposure and the length of every hold, and loses only the timing. So
    a few long holds count as a few bets, however many bars they span.
    """
    return np.asarray(irfft(rfft(weights).conj() * rfft(returns), len(weights)))


def share_as_good(gains: Floats) -> float:
    """Of all the shifts, the first included: a p-value. Weights that never change get 1."""
    return float(np.mean(gains >= gains[0] - 1e-9))
