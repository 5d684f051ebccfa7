"""The forward and backward passes of one member, on a batch of rows.

A member's weights are one flat array. Layer l is a matrix [sizes[l] + 1, padded(sizes[l + 1])]
whose last row is the bias. The bounds on the log-variance follow the last layer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from models.kernels.elementary import cos, exp, sigmoid, sin
from models.kernels.jit import called, inline
from models.networks.dense import aligned_zeros, padded, product, transpose
from tasks.settings import Array

SWISH = -1  # for `linear_units`


class Shape(NamedTuple):
    sizes: Array  # inputs, hidden layers, then a mean and a raw log-variance for each output
    linear_units: (
        int  # SWISH, or else a hidden layer passes this many on and takes sines of the rest
    )


class Work(NamedTuple):
    """Flat room for one batch at each layer."""

    values: Array  # [layers + 1, room]
    slopes: Array  # [layers + 1, room]: of the activations
    deltas: Array  # [2, room]
    transposed: Array  # room for one matrix
    zeros: Array
    one: Array

    @classmethod
    def of(cls, shape: Shape, rows: int) -> "Work":
        width, depth = padded(int(shape.sizes.max())), len(shape.sizes)
        room = [(depth, rows * width)] * 2 + [(2, rows * width), (width**2,), (width,)]
        return cls._make([*(aligned_zeros(*part) for part in room), np.ones(1, np.float32)])


@inline
def offset(sizes: Array, layer: int) -> int:
    """Where a layer starts; one past the last layer is where the bounds do."""
    start = 0
    for earlier in range(layer):
        start += (sizes[earlier] + 1) * padded(sizes[earlier + 1])
    return start


def layers_of(weights: Array, sizes: Sequence[int] | Array) -> tuple[list[Array], Array]:
    """Views of weights [M, size]: each layer [M, inputs + 1, outputs], and bounds [M, 2, nx]."""
    sizes, members = np.asarray(sizes), len(weights)
    *parts, bounds = np.split(weights, [offset(sizes, i) for i in range(1, len(sizes))], axis=1)
    layers = [
        p.reshape(members, n + 1, -1)[..., :m]
        for p, n, m in zip(parts, sizes, sizes[1:], strict=False)
    ]
    return layers, bounds[:, : sizes[-1]].reshape(members, 2, -1)


def weight_count(sizes: Sequence[int] | Array) -> int:
    return int(offset(np.asarray(sizes), len(sizes) - 1) + padded(sizes[-1]))


@called
def forward(
    shape: Shape, weights: Array, inputs: Array, rows: int, values: Array, slopes: Array
) -> int:
    """Gives the row of `values` that holds the output. Slopes are kept only if there is room."""
    sizes, below, at = shape.sizes, inputs, 0
    for layer in range(len(sizes) - 1):
        inner, columns, at = sizes[layer], padded(sizes[layer + 1]), (layer + 1) % len(values)
        matrix, out = weights[offset(sizes, layer) :], values[at, : rows * columns]
        product(
            below, padded(inner), 1, matrix, matrix[inner * columns :], out, (rows, inner, columns)
        )
        if layer < len(sizes) - 2:
            slope = slopes[at] if len(slopes) else out[:0]
            if shape.linear_units == SWISH:
                _swish(out, slope)
            else:
                for i in range(rows):
                    first, stop = i * columns + shape.linear_units, (i + 1) * columns
                    slope[i * columns : first] = 1.0
                    _sines(out[first:stop], slope[first:stop])
        below = out
    return at


@inline
def _swish(z: Array, slope: Array) -> None:
    if len(slope):
        for i in range(len(z)):
            gate = sigmoid(z[i])
            z[i] *= gate
            slope[i] = gate + z[i] * (np.float32(1) - gate)
    else:
        for i in range(len(z)):
            z[i] *= sigmoid(z[i])


@inline
def _sines(z: Array, slope: Array) -> None:
    for i in range(len(slope)):
        slope[i] = cos(z[i])
    for i in range(len(z)):
        z[i] = sin(z[i])


@called
def pull_back(sizes: Array, weights: Array, work: Work, layer: int, rows: int) -> None:
    """From the gradient at a layer's output, in deltas[(layer + 1) % 2], to that at its input."""
    inner, columns = sizes[layer + 1], padded(sizes[layer])
    above, below, slope = work.deltas[(layer + 1) % 2], work.deltas[layer % 2], work.slopes[layer]
    transpose(weights[offset(sizes, layer) :], sizes[layer], padded(inner), work.transposed)
    product(above, padded(inner), 1, work.transposed, work.zeros, below, (rows, inner, columns))
    for i in range(rows * columns if layer else 0):
        below[i] *= slope[i]


@inline
def bounded_variance(raw: float, least: float, most: float) -> float:
    """PETS bounds the log-variance by two softplus steps; this is their exponential."""
    return least + 1 / (1 / most + exp(-raw))
