"""A regressor in an installed module, for tests to which scikit-learn would add only time."""

import numpy as np


class Ridge:
    def __init__(self, alpha=1):
        self.alpha = alpha

    def fit(self, rows, targets):
        penalty = self.alpha * np.eye(rows.shape[1])
        self.mean = targets.mean()
        self.slopes = np.linalg.solve(rows.T @ rows + penalty, rows.T @ (targets - self.mean))

    def predict(self, rows):
        return self.mean + rows @ self.slopes
