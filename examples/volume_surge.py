"""A feature: how the last few bars' volume compares with the usual."""

import numpy as np

import pennant


class VolumeSurge(pennant.Feature):
    recent: int = 5
    lookback: int = 240

    def compute(self, bars):
        volume = bars.volume
        return np.log1p(volume.rolling(self.recent).mean() / volume.rolling(self.lookback).mean())
