"""Noise that is correlated in time."""

from functools import lru_cache

import numpy as np
from scipy.fft import irfft
from scipy.linalg import toeplitz

from tasks.settings import Array


@lru_cache(maxsize=64)
def colouring(length: int, beta: float) -> Array:
    """Turns white noise into unit-variance noise whose power falls as 1 / frequency ** beta.

    Beta is 0 for white noise and 2 for a random walk.
    """
    # Over twice the length, so that the end of a sequence is not tied to its start.
    frequencies = np.maximum(np.arange(length + 1) / 2, 1)
    correlation = irfft(frequencies ** -float(beta), 2 * length)[:length]
    covariance = toeplitz(correlation / correlation[0]) + 1e-10 * np.eye(length)
    return np.linalg.cholesky(covariance).astype(np.float32)
