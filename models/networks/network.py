"""`Network`: one multilayer perceptron, for a learned reward, end, value or policy.

It reads coordinates of a transition z = (x, u, x_next). The loss is the caller's, in plain NumPy:

    adam = Adam(network, batch)
    outputs = adam.outputs(network.inputs(z))
    adam.step(2 * (outputs - targets) / len(z), rate)    # the gradient of the squared error
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from math import sqrt
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from models.kernels.block import SIGNATURE, Kernel, X, copy
from models.kernels.jit import callback, compiled
from models.networks.dense import aligned_zeros, padded
from models.networks.descent import adam_step
from models.networks.kernel import PLAIN, ROWS, _encode, _pointer, encode
from models.networks.passes import SWISH, Shape, Work, forward, offset
from tasks.settings import Array

NUMBERS, POSITIVE, LARGEST = range(3)  # a kernel writes the outputs, output > 0, or the argmax


class Network(NamedTuple):
    weights: Array  # flat; see `passes.py`
    sizes: Array  # the inputs, each hidden layer, and the outputs
    features: Array  # [inputs, 2]: a coordinate of z, and the kind, as in `kernel.Net`
    input_scale: Array  # [2, inputs]: centres and spreads
    output_scale: Array  # [2, outputs]

    @classmethod
    def new(
        cls, rng: np.random.Generator, features: Any, hidden: Sequence[int], outputs: int = 1
    ) -> "Network":
        """It starts close to 0 everywhere, and with scales that change nothing."""
        features = np.array(features, np.int64).reshape(-1, 2)
        sizes = np.array([len(features), *hidden, outputs], np.int64)
        scales = (np.array([[0.0], [1.0]]).repeat(n, axis=1) for n in sizes[[0, -1]])
        network = cls(aligned_zeros(offset(sizes, len(sizes) - 1)), sizes, features, *scales)
        for layer, gain in zip(network.layers(), [sqrt(2)] * len(hidden) + [0.01], strict=True):
            layer[:-1] = rng.normal(0, gain / sqrt(max(len(layer) - 1, 1)), layer[:-1].shape)
        return network

    def layers(self) -> list[Array]:
        """Views of the weights, each [inputs + 1, outputs] with the bias last."""
        sizes = self.sizes
        return [
            self.weights[offset(sizes, i) : offset(sizes, i + 1)].reshape(n + 1, -1)[:, :m]
            for i, (n, m) in enumerate(pairwise(sizes))
        ]

    def copy(self) -> "Network":
        weights = aligned_zeros(len(self.weights))
        weights[:] = self.weights
        return Network(weights, *(np.array(part, order="C") for part in self[1:]))

    def standardise_inputs(self, z: Array, weight: float = 1.0) -> None:
        """Move `input_scale` so far towards that of these rows."""
        plain = self.features[:, 1] == PLAIN
        values = z[:, self.features[plain, 0]]
        self.input_scale[:, plain] = _blended(self.input_scale[:, plain], values, weight)

    def standardise_outputs(self, targets: Array, weight: float = 1.0) -> None:
        self.output_scale[:] = _blended(self.output_scale, targets, weight)

    def inputs(self, z: Array) -> Array:
        """Rows of z [N, any] as the first layer takes them, standardised: [N, padded inputs]."""
        inputs = np.zeros((len(z), padded(len(self.features))), np.float32)
        encode(self.features, self.input_scale, np.ascontiguousarray(z.T, float), inputs.ravel())
        return inputs

    def outputs(self, inputs: Array) -> Array:
        """[N, outputs], before `output_scale` is applied."""
        outputs = np.empty((len(inputs), padded(self.sizes[-1])), np.float32)
        values = aligned_zeros(2, ROWS * padded(self.sizes.max()))
        _outputs(self.sizes, self.weights, inputs, values, outputs)
        return outputs[:, : self.sizes[-1]]

    def __call__(self, z: Array) -> Array:
        return self.output_scale[0] + self.output_scale[1] * self.outputs(self.inputs(z))

    def kernel(
        self, row: int, writes: int = NUMBERS, calls: Array | None = None, reads: Any = None
    ) -> Kernel:
        """It writes a block from `row` on, and adds the number of columns to calls [1].

        `reads` is the block's row for each coordinate of z; by default they follow from X.
        """
        network = self.copy()
        sources = network.features[:, 0]
        sources[:] = X + sources if reads is None else np.asarray(reads)[sources]
        arrays = *network, np.zeros(1, np.int64) if calls is None else calls
        numbers = len(self.weights), len(self.sizes), row, writes
        header = np.array([*(array.ctypes.data for array in arrays), *numbers], np.int64)
        function, owner = _compiled_kernel().address, (header, arrays)
        return Kernel(function, header.ctypes.data, owner, compiled=True, single_precision=True)


def _blended(scale: Array, values: Array, weight: float) -> Array:
    """The spread moves by a factor, so that it can shrink as fast as it grows."""
    centre = scale[0] + weight * (values.mean(axis=0) - scale[0])
    spread = np.sqrt(np.mean((values - centre) ** 2, axis=0))
    varies = values.std(axis=0) > 1e-9 * np.abs(values[0])
    return np.array([centre, scale[1] * np.where(varies, spread / scale[1], 1) ** weight])


class Adam:
    """Trains a network in place, on batches of at most so many rows."""

    def __init__(self, network: Network, batch: int) -> None:
        self.network, self.updates = network, 0
        self.work = Work.of(Shape(network.sizes, SWISH), batch)
        self.state = aligned_zeros(3, len(network.weights))

    def outputs(self, inputs: Array) -> Array:
        """Like `Network.outputs`, but it keeps what the next `step` needs."""
        sizes, work = self.network.sizes, self.work
        work.values[0, : inputs.size] = inputs.ravel()
        _remember(sizes, self.network.weights, work, len(inputs))
        return self._rows(work.values[-1], len(inputs))

    def step(self, gradient: Array, rate: float, decay: float = 0.0) -> None:
        """Descend, given the gradient [N, outputs] of the loss at those outputs."""
        sizes, delta = self.network.sizes, self.work.deltas[(len(self.network.sizes) - 1) % 2]
        delta[: len(gradient) * padded(sizes[-1])] = 0.0
        self._rows(delta, len(gradient))[:] = gradient
        job = self.network.weights, self.work, self.state, len(gradient), self.updates
        _descend(sizes, *job, float(rate), float(decay))
        self.updates += 1

    def _rows(self, flat: Array, rows: int) -> Array:
        outputs = int(self.network.sizes[-1])
        return flat[: rows * padded(outputs)].reshape(rows, -1)[:, :outputs]


@compiled
def _outputs(sizes: Array, weights: Array, inputs: Array, values: Array, outputs: Array) -> None:
    for first in range(0, len(inputs), ROWS):
        rows = min(ROWS, len(inputs) - first)
        below = inputs.reshape(-1)[first * inputs.shape[1] :]
        out = values[forward(Shape(sizes, SWISH), weights, below, rows, values, values[:0])]
        copy(outputs.reshape(-1)[first * outputs.shape[1] :], out, rows * outputs.shape[1])


@compiled
def _remember(sizes: Array, weights: Array, work: Work, rows: int) -> None:
    forward(Shape(sizes, SWISH), weights, work.values[0], rows, work.values, work.slopes)


@compiled
def _descend(
    sizes: Array, weights: Array, work: Work, state: Array, rows: int, updates: int, rate: float,
    decay: float,
) -> None:  # fmt: skip
    adam_step(sizes, weights, work, state, rows, updates, rate, decay)


@intrinsic
def _add_atomically(typing: Any, address: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], arguments[1].type.as_pointer())
        return builder.atomic_rmw("add", pointer, arguments[1], "monotonic")

    return types.int64(types.int64, types.int64), emit


def _kernel(data: Any, memory: Any, width: int, n: int) -> int:
    h = numba.carray(data, 10, np.int64)  # as `Network.kernel` lays it out
    weights = numba.carray(_pointer(h[0]), h[6], np.float32)
    sizes = numba.carray(_pointer(h[1]), h[7], np.int64)
    features = numba.carray(_pointer(h[2]), (sizes[0], 2), np.int64)
    input_scale = numba.carray(_pointer(h[3]), (2, sizes[0]), np.float64)
    scale = numba.carray(_pointer(h[4]), (2, sizes[-1]), np.float64)
    row, writes, stride = h[8], h[9], padded(sizes[-1])
    _add_atomically(h[5], n)

    block = numba.carray(memory, (2**20, width))  # only the rows that exist are touched
    room = min(n, ROWS) * padded(sizes.max())
    singles = np.empty(3 * room + 16, np.float32)
    singles = singles[-np.int64(singles.ctypes.data) % 64 // 4 :]
    inputs, values = singles[:room], singles[room : 3 * room].reshape(2, room)
    for first in range(0, n, ROWS):
        rows = min(ROWS, n - first)
        _encode(features, input_scale, block, first, rows, inputs)
        out = values[forward(Shape(sizes, SWISH), weights, inputs, rows, values, values[:0])]
        for i in range(rows):
            largest = -np.inf
            for j in range(sizes[-1]):
                value = scale[0, j] + scale[1, j] * out[i * stride + j]
                if writes != LARGEST:
                    block[row + j, first + i] = value if writes == NUMBERS else value > 0
                elif j == 0 or value > largest:
                    block[row, first + i], largest = j, value
    return 0


@cache
def _compiled_kernel() -> Any:
    return callback(_kernel, SIGNATURE)
