"""MACD and parabolic SAR with a finite memory.

The textbook forms are recursions from the first bar ever seen, so their values depend on uptime.
Here each bar's value comes from a fixed number of bars before it, enough for the start to fade.
"""

import numpy as np

from pennant.strategy.arrays import Floats

MACD_LOOKBACK = 256
SAR_LOOKBACK = 128

_SAR_STEP, _SAR_LIMIT = 0.02, 0.2


def macd(close: Floats) -> tuple[Floats, Floats]:
    """MACD (12, 26) and its signal (9). Both are `MACD_LOOKBACK` rows shorter than `close`."""
    rows = len(close) - MACD_LOOKBACK
    fast = slow = close[:rows]
    signal = line = np.zeros_like(fast)
    for step in range(1, MACD_LOOKBACK + 1):
        price = close[step : step + rows]
        fast, slow = _smooth(fast, price, 12), _smooth(slow, price, 26)
        line = fast - slow
        signal = _smooth(signal, line, 9)
    return line, signal


def parabolic_sar(high: Floats, low: Floats) -> Floats:
    """Wilder's stop and reverse. The result is `SAR_LOOKBACK` rows shorter than the inputs."""
    rows = len(high) - SAR_LOOKBACK
    rising = np.ones(high[:rows].shape, bool)
    sar, extreme = low[:rows], high[:rows]
    speed = np.full(rising.shape, _SAR_STEP)
    for step in range(1, SAR_LOOKBACK + 1):
        top, bottom = high[step : step + rows], low[step : step + rows]
        recent = [slice(back, back + rows) for back in (step - 1, max(step - 2, 0))]
        sar = sar + speed * (extreme - sar)
        sar = np.where(
            rising,
            np.fmin(sar, np.fmin(low[recent[0]], low[recent[1]])),
            np.fmax(sar, np.fmax(high[recent[0]], high[recent[1]])),
        )
        turns = np.where(rising, bottom < sar, top > sar)
        sar = np.where(
            turns, np.where(rising, np.fmax(extreme, top), np.fmin(extreme, bottom)), sar
        )
        rising ^= turns
        further = np.where(rising, top > extreme, bottom < extreme)
        restart = turns | np.isnan(extreme)
        speed = np.where(restart, _SAR_STEP, np.minimum(speed + further * _SAR_STEP, _SAR_LIMIT))
        extreme = np.where(restart | further, np.where(rising, top, bottom), extreme)
    return sar


def _smooth(average: Floats, value: Floats, span: int) -> Floats:
    """One step of an exponential average, which starts afresh after a gap."""
    return np.where(np.isnan(average), value, average + 2 / (span + 1) * (value - average))
