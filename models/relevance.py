"""Find coordinates, such as a runner's position, that are better left out of a network's inputs.

Such a coordinate keeps drifting beyond the data, where the network must guess. One is left out only
if a quick fit that cannot see it does as well as one that can, and its errors show no trace of it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from models.data import Dataset
from models.ensemble import Ensemble
from tasks.settings import Array

FEWEST_ROWS = 300  # to show that a coordinate does not matter
DRIFT = 25  # a drifting coordinate's spread is at least this many of its steps


def irrelevant(
    data: Dataset, fit: Callable[[Dataset], Ensemble], rng: np.random.Generator
) -> list[int]:
    """The state's drifting coordinates on which neither the change nor its noise depends."""
    if len(data) < FEWEST_ROWS or not (candidates := _drifting(data)):
        return []
    trained = rng.random(len(data)) < 0.5

    def errors_and_scores(data: Dataset) -> tuple[Array, Array]:
        (mean,), (variance,) = fit(data[trained]).gaussians(data.x, data.u)
        errors, deviation = data.error(mean), np.sqrt(variance + 1e-300)
        return errors, (errors**2 / deviation + deviation)[~trained].mean(axis=0)

    _, scores = errors_and_scores(data)
    found = []
    for i in candidates:
        errors, blind_scores = errors_and_scores(_shuffled(data, i, rng))
        if (blind_scores < 1.25 * scores).all() and not _depend_on(data.x[:, i], errors):
            found.append(i)
    return found


def _drifting(data: Dataset) -> list[int]:
    """Less those that the other inputs give away, since hiding one of those would test nothing."""
    z = np.hstack([data.x, data.u])
    z = (z - z.mean(axis=0)) / np.maximum(z.std(axis=0), 1e-300)
    # The diagonal of the inverse correlation is 1 / (1 - R²), for a regression on the others.
    own = np.diag(np.linalg.inv(z.T @ z / len(z) + 1e-9 * np.eye(z.shape[1]))) < 10
    steps = np.sqrt(np.mean(data.change**2, axis=0))
    drifts = (data.x.std(axis=0) > DRIFT * steps) & (steps > 0) & own[: data.system.nx]
    return [i for i in np.flatnonzero(drifts).tolist() if i not in data.system.angles]


def _shuffled(data: Dataset, i: int, rng: np.random.Generator) -> Dataset:
    """The same changes, from states whose coordinate i is that of another row."""
    shift = np.zeros_like(data.x)
    shift[:, i] = rng.permutation(data.x[:, i]) - data.x[:, i]
    return replace(data, x=data.x + shift, x_next=data.x_next + shift)


def _depend_on(coordinate: Array, errors: Array) -> bool:
    """Whether errors gather at some value, as those of a few meetings with a wall do."""
    order, edge = np.argsort(coordinate), len(errors) // 100
    errors = errors - errors.mean(axis=0)
    squares = errors[order] ** 2
    at_edges = np.maximum(squares[:edge].mean(axis=0), squares[-edge:].mean(axis=0))
    # Rolled in time, the errors keep their outliers and their runs, but lose their places.
    rolled = [np.roll(errors, k * len(errors) // 7, axis=0) for k in range(7)]
    found, *by_chance = (_scan(each[order]) for each in rolled)
    return bool(
        (at_edges > 15 * squares.mean(axis=0)).any() or (found > 3 * np.max(by_chance, 0)).any()
    )


def _scan(errors: Array) -> Array:
    """For each column, the most squared error that the mean of one run of rows explains."""
    sums, runs = (
        np.cumsum(errors, axis=0),
        4 ** np.arange(1, int(np.log2(len(errors) / 2)) // 2 + 1),
    )
    explained = [((sums[n :: n // 4] - sums[: -n : n // 4]) ** 2).max(axis=0) / n for n in runs]
    return np.asarray(np.max(explained, axis=0))
