"""Find coordinates, such as a runner's position, that are better left out of a network's inputs.

Such a coordinate keeps drifting beyond the data, where the network must guess. It is left out only
if the errors of a quick fit that cannot see it are alike at all its values.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from models.data import Dataset
from models.ensemble import Ensemble
from tasks.settings import Array

FEWEST_ROWS = 300  # to show that a coordinate does not matter
BY_CHANCE = 25  # what `_scan` rarely exceeds on independent ranks
OUTLIERS = 200  # and on errors, whose tails are heavy where there are contacts
NEGLIGIBLE = 0.02  # a share of the ranks' variance


def irrelevant(
    data: Dataset, fit: Callable[[Dataset], Ensemble], rng: np.random.Generator
) -> list[int]:
    """The state's drifting coordinates on which neither the change nor its noise depends."""
    found = []
    for i in _drifting(data) if len(data) >= FEWEST_ROWS else ():
        blind = _shuffled(data, i, rng)
        half = blind[rng.random(len(data)) < 0.5]  # so that it cannot learn every event by heart
        (mean,), (variance,) = fit(half).gaussians(blind.x, blind.u)
        order = np.argsort(data.x[:, i])
        if _alike_throughout(blind.error(mean)[order], np.sqrt(variance[order] + 1e-300)):
            found.append(i)
    return found


def _drifting(data: Dataset) -> list[int]:
    """The coordinates that travel one way, and far, and that the others do not give away."""
    change, values, quarter = data.change, np.sort(data.x, axis=0), len(data) // 4
    step = np.sqrt(np.mean(change**2, axis=0))
    one_way = np.abs(change.mean(axis=0)) > step / 4
    far = (values[quarter:] - values[:-quarter]).min(axis=0) > 20 * step  # even where it lingers
    z = _standardised(np.hstack([data.x, data.u]))
    # The diagonal of the inverse correlation is 1 / (1 - R²), for a regression on the others.
    own = np.diag(np.linalg.inv(z.T @ z / len(z) + 1e-9 * np.eye(z.shape[1]))) < 10
    found = np.flatnonzero(one_way & far & own[: len(step)]).tolist()
    # A network needs at least one input.
    return [i for i in found if i not in data.system.angles][: z.shape[1] - 1]


def _shuffled(data: Dataset, i: int, rng: np.random.Generator) -> Dataset:
    """The same changes, from states whose coordinate i is that of another row."""
    shift = np.zeros_like(data.x)
    shift[:, i] = rng.permutation(data.x[:, i]) - data.x[:, i]
    return replace(data, x=data.x + shift, x_next=data.x_next + shift)


def _alike_throughout(errors: Array, deviations: Array) -> bool:
    """Whether no stretch of the rows stands out, in any column."""
    z = errors / deviations
    # A few meetings with a wall show in the values. A slope or rough ground shows in the ranks.
    ranks = np.hstack([z, np.abs(z)]).argsort(axis=0).argsort(axis=0)
    calm = _scan(np.hstack([errors, z])) < OUTLIERS
    return calm and _scan(ranks) < BY_CHANCE + NEGLIGIBLE * len(z)


def _scan(values: Array) -> float:
    """The largest χ² for the mean of a column over 4, 16, 64, … consecutive rows."""
    sums = np.cumsum(np.pad(_standardised(values), ((1, 0), (0, 0))), axis=0)
    lengths = 4 ** np.arange(1, int(math.log(len(values) / 2, 4)) + 1)
    return float(max(((sums[n :: n // 4] - sums[: -n : n // 4]) ** 2).max() / n for n in lengths))


def _standardised(values: Array) -> Array:
    return np.asarray((values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-300))
