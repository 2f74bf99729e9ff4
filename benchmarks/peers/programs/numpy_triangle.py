"""The floor of `ticks.py`: only the search for each tick that leaves the triangle."""

import sys

import numpy as np
import pyarrow.parquet as pq

MINUTE, HOUR = 60 * 10**9, 3600 * 10**9

times, prices = map(np.asarray, pq.read_table(sys.argv[1], columns=["time", "price"]).columns)
entry = trades = 0
while entry < len(times):
    held = slice(entry, np.searchsorted(times, times[entry] + HOUR) + 1)
    left, gain = 1 - (times[held] - times[entry]) / HOUR, prices[held] / prices[entry] - 1
    outside = (gain >= 0.02 * left) | (gain <= -0.01 * left)
    if not outside.any():
        break
    trades += 1
    entry = np.searchsorted(times, (times[entry + outside.argmax()] // MINUTE + 1) * MINUTE)
print(trades)
