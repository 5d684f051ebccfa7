"""Fast draws for search, and the moments of the best ones. The world's own noise stays exact.

Samples are [N, ...] with N contiguous in memory, which is how rollouts read them.
"""

from typing import Any

import numpy as np

from models.kernels.elementary import box_muller
from models.kernels.jit import allocating, compiled, inline
from tasks.settings import Array

STRIDE = np.uint64(0x9E3779B97F4A7C15)


@inline
def scramble(z: np.uint64) -> np.uint64:
    """SplitMix64 (Steele et al. 2014): draw i is scramble(seed + i STRIDE), so draws vectorise."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@allocating
def _normals(seed: int, count: int) -> Array:
    """At least so many. z holds random bits first, since separate loops vectorise best."""
    z = np.empty(count + -count % 32, np.float32)
    words, half = z.view(np.uint64), len(z) // 2
    for i in range(half):
        words[i] = scramble(np.uint64(seed) + np.uint64(i) * STRIDE)
    first, second = z[:half], z[half:]
    for i in range(half):
        first[i], second[i] = box_muller(first[i], second[i])
    return z


@compiled
def _place(z: Array, mean: Array, sigma: Array, low: Array, high: Array, out: Array) -> None:
    for h in range(out.shape[0]):
        for j in range(out.shape[1]):
            row, normal = out[h, j], z[(h * out.shape[1] + j) * out.shape[2] :]
            centre, spread, least, most = mean[h, j], sigma[h, j], low[j], high[j]
            for i in range(len(row)):
                u = centre + spread * normal[i]
                row[i] = least if u < least else most if u > most else u


@allocating
def _draw(seed: int, mean: Array, sigma: Array, low: Array, high: Array, out: Array) -> None:
    _place(_normals(seed, out.size), mean, sigma, low, high, out)


def clipped_normal(
    rng: np.random.Generator, n: int, mean: Array, sigma: Array, low: Array, high: Array,
    root: Array | None = None,
) -> Array:  # fmt: skip
    """[n, H, nu] draws of mean + sigma root z, clipped to limits [nu]; mean and sigma are [H, nu].

    A `root` is [H, H] to correlate the steps, or [H nu, H nu] to correlate everything.
    """
    seed, out = rng.bit_generator.random_raw() >> 1, np.empty((*mean.shape, n))
    if root is None:
        _draw(seed, mean, sigma, low, high, out)
    else:
        z = _normals(seed, out.size)[: out.size].reshape(len(root), -1)
        _place(root.dot(z).ravel(), mean, sigma, low, high, out)
    return out.transpose(2, 0, 1)


@compiled
def _moments(
    samples: Array, chosen: Array, mean: Array, variance: Array, inertia: float, out: Array
) -> None:
    for h in range(samples.shape[1]):
        for j in range(samples.shape[2]):
            row, first, total, squares = samples[:, h, j], samples[chosen[0], h, j], 0.0, 0.0
            for i in chosen:  # about one of them, so that equal samples give that very number
                total += row[np.uint64(i)] - first
                squares += (row[np.uint64(i)] - first) ** 2
            offset = total / len(chosen)
            spread = max(squares / len(chosen) - offset**2, 0.0)
            out[0, h, j] = blend(mean[h, j], first + offset, inertia)
            out[1, h, j] = blend(variance[h, j], spread, inertia)


@inline
def blend(old: Any, new: Any, inertia: float) -> Any:
    return new + inertia * (old - new)


def moments(
    samples: Array, chosen: Array, mean: Array, variance: Array, inertia: float
) -> tuple[Array, Array]:
    """The mean and variance of samples[chosen], for samples [N, H, nu], blended with old ones."""
    out = np.empty((2, *mean.shape))
    _moments(samples, chosen, mean, variance, inertia, out)
    return out[0], out[1]
