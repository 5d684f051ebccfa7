"""CMA-ES's covariance matrix, with its Cholesky factor."""

import numpy as np
from scipy.linalg.blas import dtrsv

from tasks.settings import Array


class Covariance:
    """C = L L', at first the identity."""

    def __init__(self, n: int, rate: float) -> None:
        """Where C changes at a slow `rate`, L is renewed rarely, as that costs n times more."""
        self.C, self.L = np.eye(n), np.eye(n)
        self.diagonal = self.C.reshape(-1)[:: n + 1]
        self.period, self.updates = max(1, round(1 / (10 * n * rate))), 0

    def whiten(self, y: Array) -> Array:
        """L^-1 y, which is standard normal if y is a draw from N(0, C)."""
        return dtrsv(self.L.T, y, trans=1)

    def update(self, keep: float, c_1: float, p: Array, weights: Array, y: Array) -> None:
        """C <- keep C + c_1 p p' + the sum of weights[i] y[i] y[i]'."""
        rows = np.concatenate([y, p[None]])
        self.C *= keep
        self.C += (rows.T * np.concatenate([weights, [c_1]])).dot(rows)
        self.updates += 1
        if self.updates % self.period == 0:
            self.diagonal *= 1 + 1e-10  # against rounding
            self.diagonal += 1e-200
            # Not SciPy's, whose threads would spin against NumPy's.
            self.L[:] = np.linalg.cholesky(self.C)
