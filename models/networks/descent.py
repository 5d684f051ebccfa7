"""The loss of one member, its gradient, and Adam (Kingma and Ba 2015)."""

import math

import numpy as np

from models.kernels.block import copy
from models.kernels.elementary import exp
from models.kernels.jit import called, compiled, inline
from models.networks.dense import padded, product
from models.networks.passes import (
    Shape,
    Work,
    bounded_variance,
    forward,
    offset,
    pull_back,
    transpose,
)
from tasks.settings import Array

BOUND_PENALTY = 0.01  # pulls the bounds on the log-variance together, as in PETS


@called
def _batch_loss(
    shape: Shape,
    weights: Array,
    data: tuple[Array, Array],
    batch: Array,
    likelihood: bool,
    work: Work,
    gradient: Array,
) -> float:
    """The mean loss of these rows; fills its gradient at the outputs and for the bounds."""
    (inputs, targets), layers = data, len(shape.sizes) - 1
    nx, stride, rows = targets.shape[1], padded(shape.sizes[-1]), len(batch)
    for i in range(rows):
        copy(work.values[0, i * inputs.shape[1] :], inputs[batch[i]], inputs.shape[1])
    out = work.values[forward(shape, weights, work.values[0], rows, work.values, work.slopes)]
    delta, at_bounds, loss = work.deltas[layers % 2], offset(shape.sizes, layers), 0.0
    delta[: rows * stride] = 0.0
    for j in range(nx):
        low, high = at_bounds + j, at_bounds + nx + j
        least, most = exp(weights[low]), exp(weights[high])
        gradient[low], gradient[high] = -BOUND_PENALTY * likelihood, BOUND_PENALTY * likelihood
        for i in range(rows):
            error, variance = out[i * stride + j] - targets[batch[i], j], 1.0
            if likelihood:
                variance = bounded_variance(out[i * stride + nx + j], least, most)
                by_variance, free = (1 - error**2 / variance) / variance / rows, variance - least
                delta[i * stride + nx + j] = by_variance * free * (1 - free / most)
                gradient[low] += by_variance * least
                gradient[high] += by_variance * free * free / most
            delta[i * stride + j] = 2 * error / variance / rows
            loss += error**2 / variance + math.log(variance)
    return loss / rows


@compiled
def held_out_loss(
    shape: Shape,
    weights: Array,
    data: tuple[Array, Array],
    rows: Array,
    batch: int,
    likelihood: bool,
    work: Work,
    gradient: Array,
) -> float:
    """Twice the negative log-likelihood less a constant, or else the squared error."""
    total = 0.0
    for first in range(0, len(rows), batch):
        part = rows[first : first + batch]
        total += len(part) * _batch_loss(shape, weights, data, part, likelihood, work, gradient)
    return total / len(rows)


@compiled
def descend(
    shape: Shape,
    weights: Array,
    data: tuple[Array, Array],  # inputs [N, padded] and targets [N, nx]
    batches: Array,  # [updates, batch] of rows
    likelihood: bool,
    work: Work,
    state: Array,  # [3, size]: the last gradient and Adam's two moments
    updates_before: int,
    rate: float,
    decay: float,
) -> None:
    sizes, gradient, rows = shape.sizes, state[0], batches.shape[1]
    for update in range(len(batches)):
        _batch_loss(shape, weights, data, batches[update], likelihood, work, gradient)
        transpose(sizes, weights, work, 1)
        for layer in range(len(sizes) - 2, -1, -1):
            inner, columns = sizes[layer], padded(sizes[layer + 1])
            delta, matrix = work.deltas[(layer + 1) % 2], gradient[offset(sizes, layer) :]
            product(
                work.values[layer],
                1,
                padded(inner),
                delta,
                work.zeros,
                matrix,
                (inner, rows, columns),
            )
            bias = matrix[inner * columns : (inner + 1) * columns]
            bias[:] = 0.0
            for i in range(rows):
                row = delta[i * columns :]
                for j in range(columns):
                    bias[j] += row[j]
            if layer:
                pull_back(sizes, work, layer, rows)
        _adam(weights, state, updates_before + update + 1, rate)
        shrink = np.float32(1 - rate * decay)
        for i in range(offset(sizes, len(sizes) - 1)):
            weights[i] *= shrink


@inline
def _adam(weights: Array, state: Array, count: int, rate: float) -> None:
    gradient, mean, square = state[0], state[1], state[2]
    size = np.float32(rate * math.sqrt(1 - 0.999 ** float(count)) / (1 - 0.9 ** float(count)))
    tiny = np.float32(1e-15)  # keeps the moments clear of the slow subnormal numbers
    for i in range(len(weights)):
        g = gradient[i] if abs(gradient[i]) > tiny else tiny * (weights[i] != 0)
        mean[i] += np.float32(0.1) * (g - mean[i])
        square[i] += np.float32(0.001) * (g * g - square[i])
        weights[i] -= size * mean[i] / (np.sqrt(square[i]) + np.float32(1e-8))
