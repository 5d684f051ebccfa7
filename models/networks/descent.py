"""The loss of one member, its gradient, and Adam (Kingma and Ba 2015)."""

import math
from typing import NamedTuple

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
)
from tasks.settings import Array

BOUND_PENALTY = 0.01  # pulls the bounds on the log-variance together, as in PETS


class Loss(NamedTuple):
    """The squared error e², or the β-NLL of Seitzer et al. (2022).

    The likelihood, e² / v + log v, gives up on a row by raising its variance v. So β-NLL weighs
    each row's gradient by v^β. That is least where e² v^(β - 1) + v^β (1 - β) / β is: a proper
    score, which runs from the likelihood at β = 0 to the squared error at β = 1.
    """

    likelihood: bool
    beta: float


@called
def _batch_loss(
    shape: Shape,
    weights: Array,
    data: tuple[Array, Array],
    batch: Array,
    loss: Loss,
    work: Work,
    gradient: Array,
) -> float:
    """The mean loss of these rows; fills its gradient at the outputs and for the bounds."""
    (inputs, targets), layers, (likelihood, beta) = data, len(shape.sizes) - 1, loss
    nx, stride, rows = targets.shape[1], padded(shape.sizes[-1]), len(batch)
    for i in range(rows):
        copy(work.values[0, i * inputs.shape[1] :], inputs[batch[i]], inputs.shape[1])
    out = work.values[forward(shape, weights, work.values[0], rows, work.values, work.slopes)]
    delta, at_bounds, total = work.deltas[layers % 2], offset(shape.sizes, layers), 0.0
    delta[: rows * stride] = 0.0
    for j in range(nx):
        low, high = at_bounds + j, at_bounds + nx + j
        least, most = exp(weights[low]), exp(weights[high])
        gradient[low] = -BOUND_PENALTY * likelihood * least**beta
        gradient[high] = BOUND_PENALTY * likelihood * most**beta
        for i in range(rows):
            error, precision = out[i * stride + j] - targets[batch[i], j], 1.0
            if likelihood:
                variance = bounded_variance(out[i * stride + nx + j], least, most)
                log_variance, free = math.log(variance), variance - least
                weight = exp(beta * log_variance)
                precision = weight / variance
                by_variance = precision * (1 - error**2 / variance) / rows
                delta[i * stride + nx + j] = by_variance * free * (1 - free / most)
                gradient[low] += by_variance * least
                gradient[high] += by_variance * free * free / most
                total += (1 - beta) / beta * weight if beta else log_variance
            delta[i * stride + j] = 2 * error * precision / rows
            total += error**2 * precision
    return total / rows


@compiled
def held_out_loss(
    shape: Shape,
    weights: Array,
    data: tuple[Array, Array],
    rows: Array,
    batch: int,
    loss: Loss,
    work: Work,
    gradient: Array,
) -> float:
    total = 0.0
    for first in range(0, len(rows), batch):
        part = rows[first : first + batch]
        total += len(part) * _batch_loss(shape, weights, data, part, loss, work, gradient)
    return total / len(rows)


@compiled
def descend(
    shape: Shape,
    weights: Array,
    data: tuple[Array, Array],  # inputs [N, padded] and targets [N, nx]
    batches: Array,  # [updates, batch] of rows
    loss: Loss,
    work: Work,
    state: Array,  # [3, size]: the last gradient and Adam's two moments
    updates_before: int,
    rates: Array,  # [updates]
    decay: float,
    average: Array,  # becomes the mean of the weights on the way, with the later ones counting more
) -> None:
    for i, batch in enumerate(batches):
        _batch_loss(shape, weights, data, batch, loss, work, state[0])
        before = updates_before + i
        adam_step(shape.sizes, weights, work, state, len(batch), before, rates[i], decay)
        share = np.float32(2 / (i + 2))
        for k in range(len(weights)):
            average[k] += share * (weights[k] - average[k])


@called
def adam_step(
    sizes: Array, weights: Array, work: Work, state: Array, rows: int, updates_before: int,
    rate: float, decay: float,
) -> None:  # fmt: skip
    """Backpropagate the gradient at the outputs, which is in `work`, and update the weights."""
    # β₂ is 0.99, so that the large gradients of a few surprising rows are soon forgotten.
    count = float(updates_before + 1)
    size = rate * math.sqrt(1 - 0.99**count) / (1 - 0.9**count)
    stop = offset(sizes, len(sizes) - 1)
    _adam(weights, state, stop, len(weights), size, 1.0)  # the bounds do not decay
    for layer in range(len(sizes) - 2, -1, -1):  # each is updated while it is in cache
        if layer:
            pull_back(sizes, weights, work, layer, rows)
        start = offset(sizes, layer)
        _layer_gradient(sizes, work, layer, rows, state[0, start:stop])
        _adam(weights, state, start, stop, size, 1 - rate * decay)
        stop = start


@inline
def _layer_gradient(sizes: Array, work: Work, layer: int, rows: int, gradient: Array) -> None:
    inner, columns = sizes[layer], padded(sizes[layer + 1])
    inputs, delta = work.values[layer], work.deltas[(layer + 1) % 2]
    product(inputs, 1, padded(inner), delta, work.zeros, gradient, (inner, rows, columns))
    # The bias is a weight on an input that is always 1.
    product(work.one, 0, 0, delta, work.zeros, gradient[inner * columns :], (1, rows, columns))


@called
def _adam(weights: Array, state: Array, start: int, stop: int, size: float, kept: float) -> None:
    weights, gradient = weights[start:stop], state[0, start:]
    mean, square = state[1, start:], state[2, start:]
    step, shrink = np.float32(size), np.float32(kept)
    tiny = np.float32(1e-15)  # keeps the moments clear of the slow subnormal numbers
    for i in range(len(weights)):
        w, g = weights[i], gradient[i]
        g = g if abs(g) > tiny or w == 0 else tiny
        m = mean[i] = mean[i] + np.float32(0.1) * (g - mean[i])
        v = square[i] = square[i] + np.float32(0.01) * (g * g - square[i])
        weights[i] = shrink * (w - step * m / (np.sqrt(v) + np.float32(1e-8)))
