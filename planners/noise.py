"""Fast draws for search, and the moments of the best ones. The world's own noise stays exact.

Samples are [N, ...] with N contiguous in memory, which is how rollouts read them.
"""

from typing import Any

import numpy as np

from models.kernels.elementary import box_muller
from models.kernels.jit import compiled, inline
from tasks.settings import Array

STRIDE = np.uint64(0x9E3779B97F4A7C15)


@inline
def scramble(z: np.uint64) -> np.uint64:
    """SplitMix64 (Steele et al. 2014): draw i is scramble(seed + i STRIDE), so draws vectorise."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@compiled
def _draw(
    seed: int, z: Array, mean: Array, sigma: Array, low: Array, high: Array, out: Array
) -> None:
    """z is scratch: it holds random bits, then standard normals. Separate loops vectorise best."""
    words, half = z.view(np.uint64), len(z) // 2
    for i in range(half):
        words[i] = scramble(np.uint64(seed) + np.uint64(i) * STRIDE)
    first, second = z[:half], z[half:]
    for i in range(half):
        first[i], second[i] = box_muller(first[i], second[i])
    for h in range(out.shape[0]):
        for j in range(out.shape[1]):
            row, normal = out[h, j], z[(h * out.shape[1] + j) * out.shape[2] :]
            centre, spread, least, most = mean[h, j], sigma[h, j], low[j], high[j]
            for i in range(len(row)):
                u = centre + spread * normal[i]
                row[i] = least if u < least else most if u > most else u


def clipped_normal(
    rng: np.random.Generator, n: int, mean: Array, sigma: Array, low: Array, high: Array
) -> Array:
    """[n, H, nu] independent normals about mean [H, nu], clipped to limits [nu]."""
    out = np.empty((*mean.shape, n))
    z = np.empty(out.size + -out.size % 32, np.float32)
    _draw(rng.bit_generator.random_raw() >> 1, z, mean, sigma, low, high, out)
    return out.transpose(2, 0, 1)


def standard_normal(rng: np.random.Generator, n: int, size: int) -> Array:
    """[n, size]"""
    no_limit = np.array([np.inf])
    return clipped_normal(rng, n, np.zeros((size, 1)), np.ones((size, 1)), -no_limit, no_limit)[
        ..., 0
    ]


@compiled
def _moments(samples: Array, chosen: Array, inertia: float, mean: Array, variance: Array) -> None:
    for h in range(samples.shape[0]):
        for j in range(samples.shape[1]):
            row, first, total, squares = samples[h, j], samples[h, j, chosen[0]], 0.0, 0.0
            for i in chosen:  # about one of them, so that equal samples give that very number
                total += row[np.uint64(i)] - first
                squares += (row[np.uint64(i)] - first) ** 2
            offset = total / len(chosen)
            mean[h, j] = blend(mean[h, j], first + offset, inertia)
            spread = max(squares / len(chosen) - offset**2, 0.0)
            variance[h, j] = blend(variance[h, j], spread, inertia)


@inline
def blend(old: Any, new: Any, inertia: float) -> Any:
    return new + inertia * (old - new)


def moments(
    samples: Array, chosen: Array, old: tuple[Array, Array] | None = None, inertia: float = 0.0
) -> tuple[Array, Array]:
    """The mean and variance of samples[chosen], for samples [N, H, nu], blended with old ones."""
    mean, variance = (old[0].copy(), old[1].copy()) if old else np.zeros((2, *samples.shape[1:]))
    by_time = np.ascontiguousarray(samples.transpose(1, 2, 0))
    _moments(by_time, chosen, float(inertia), mean, variance)
    return mean, variance
