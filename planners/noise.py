"""Fast draws for search, and the moments of the best ones. The world's own noise stays exact.

Samples are [N, ...] with N contiguous in memory, which is how rollouts read them.
"""

import numpy as np
from scipy.special import ndtri

from models.kernels.jit import compiled
from tasks.settings import Array

# Sixteen random bits pick a quantile: several times faster than an exact normal draw.
QUANTILES = ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


@compiled
def _look_up(
    bits: Array, table: Array, mean: Array, sigma: Array, low: Array, high: Array, out: Array
) -> None:
    for h in range(out.shape[0]):
        for j in range(out.shape[1]):
            row, index = out[h, j], bits[(h * out.shape[1] + j) * out.shape[2] :]
            centre, spread, least, most = mean[h, j], sigma[h, j], low[j], high[j]
            for i in range(len(row)):
                row[i] = table[index[i]]
            for i in range(len(row)):
                u = centre + spread * row[i]
                row[i] = least if u < least else most if u > most else u


def clipped_normal(
    rng: np.random.Generator, n: int, mean: Array, sigma: Array, low: Array, high: Array
) -> Array:
    """[n, H, nu] independent normals about mean [H, nu], clipped to limits [nu]."""
    out = np.empty((*mean.shape, n))
    bits = rng.bit_generator.random_raw(out.size // 4 + 1).view(np.uint16)
    _look_up(bits, QUANTILES, mean, sigma, low, high, out)
    return out.transpose(2, 0, 1)


def standard_normal(rng: np.random.Generator, n: int, size: int) -> Array:
    """[n, size]"""
    no_limit = np.array([np.inf])
    return clipped_normal(rng, n, np.zeros((size, 1)), np.ones((size, 1)), -no_limit, no_limit)[
        ..., 0
    ]


@compiled
def _moments(samples: Array, chosen: Array, mean: Array, variance: Array) -> None:
    for h in range(samples.shape[0]):
        for j in range(samples.shape[1]):
            row, first, total, squares = samples[h, j], samples[h, j, chosen[0]], 0.0, 0.0
            for i in chosen:  # about one of them, so that equal samples give that very number
                total += row[np.uint64(i)] - first
                squares += (row[np.uint64(i)] - first) ** 2
            mean[h, j] = first + total / len(chosen)
            variance[h, j] = max(squares / len(chosen) - (total / len(chosen)) ** 2, 0.0)


def moments(samples: Array, chosen: Array) -> tuple[Array, Array]:
    """The mean and variance of samples[chosen], for samples [N, H, nu]."""
    mean, variance = np.empty(samples.shape[1:]), np.empty(samples.shape[1:])
    _moments(np.ascontiguousarray(samples.transpose(1, 2, 0)), chosen, mean, variance)
    return mean, variance
