"""Noise that is correlated in time."""

from functools import lru_cache

import numpy as np
from scipy.fft import irfft

from planners.noise import standard_normal
from tasks.settings import Array


@lru_cache(maxsize=64)
def _filter(length: int, beta: float) -> Array:
    """Turns white noise into unit-variance noise whose power falls as 1 / frequency ** beta."""
    # Over twice the length, so that the end of a sequence is not tied to its start.
    frequencies = np.maximum(np.arange(length + 1), 2)
    correlation = irfft(frequencies ** -float(beta), 2 * length)[:length]
    lags = np.abs(np.arange(length)[:, None] - np.arange(length))
    powers, shapes = np.linalg.eigh(correlation[lags] / correlation[0])
    return np.asarray(shapes * np.sqrt(np.maximum(powers, 0)))


def coloured(rng: np.random.Generator, n: int, length: int, size: int, beta: float) -> Array:
    """[n, length, size]. Beta is 0 for white noise and 2 for a random walk."""
    white = standard_normal(rng, n * size, length).T
    return (_filter(length, beta) @ white).reshape(length, size, n).transpose(2, 0, 1)
