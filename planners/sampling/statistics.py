"""Statistics of a population. Two are compiled, since NumPy is slow on arrays this small."""

from math import inf, isfinite

import numpy as np

from models.kernels.jit import compiled
from tasks.settings import Array


def best(returns: Array, n: int) -> Array:
    """The indices of the n highest returns, in no order. A -inf counts only if all are -inf."""
    chosen = returns.argpartition(-n)[-n:]
    if returns.item(chosen.item(0)) == -inf < returns.max():
        return chosen[returns[chosen] > -inf]
    return chosen


def gap_to_median(returns: Array) -> float:
    """The best return less the median one; 0 if the best is infinite."""
    better_half = returns[best(returns, len(returns) // 2 + 1)]
    highest: float = better_half.item(better_half.argmax())
    return highest - better_half.item(better_half.argmin()) if isfinite(highest) else 0.0


@compiled
def normalise(weights: Array) -> None:
    """Divide the weights by their sum, in place."""
    total = weights.sum()
    for i in range(len(weights)):
        weights[i] /= total


def action_frequencies(sequences: Array, actions: int) -> Array:
    """[H, actions]: the share of the sequences [K, H, 1] that take each action at each step."""
    K, H, _ = sequences.shape
    cells = sequences[:, :, 0].astype(int) + actions * np.arange(H)
    return np.bincount(cells.ravel(), minlength=H * actions).reshape(H, actions) / K


def mean_and_variance(samples: Array, elites: Array) -> tuple[Array, Array]:
    """Of samples[elites], over the first axis."""
    mean, variance = np.empty(samples.shape[1:]), np.empty(samples.shape[1:])
    # Numba would compile again for the layout that a horizon or a population of 1 has.
    _moments(np.ascontiguousarray(samples.transpose(1, 2, 0)), elites, mean, variance)
    return mean, variance


@compiled
def _moments(samples: Array, elites: Array, mean: Array, variance: Array) -> None:
    for h in range(samples.shape[0]):
        for j in range(samples.shape[1]):
            row, first, total, squares = samples[h, j], samples[h, j, elites[0]], 0.0, 0.0
            for i in elites:  # about one of them, so that equal samples give that very number
                total += row[np.uint64(i)] - first
                squares += (row[np.uint64(i)] - first) ** 2
            offset = total / len(elites)
            mean[h, j] = first + offset
            variance[h, j] = max(squares / len(elites) - offset**2, 0.0)
