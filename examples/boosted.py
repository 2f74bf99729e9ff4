"""A forecaster: LightGBM on the built-in features, with labels in units of volatility."""

import lightgbm
import numpy as np

import pennant


class Boosted(pennant.Forecaster):
    trees: int = 60

    def build(self, history, time):
        known = history.known_at(time)
        if known.history < history.settings.model.min_history:
            return None
        rows, labels, weights = known.table(history.settings)
        terms = {"num_leaves": 8, "seed": 1, "deterministic": True, "num_threads": 1, "verbose": -1}
        tables = (lightgbm.Dataset(rows, label, weight=weights) for label in labels.T.copy())
        return Fitted([lightgbm.train(terms, table, self.trees) for table in tables])


class Fitted:
    def __init__(self, boosters):
        self.boosters, self.importance = boosters, {}

    def predict(self, features):
        rows = features.values.reshape(-1, len(features.names))
        found = [one.predict(rows).reshape(features.sigma.shape) for one in self.boosters]
        return np.stack(found, axis=-1) * features.sigma[..., None]
