"""The plain network, against the same arithmetic in NumPy."""

import numpy as np
import pytest

from models.kernels.block import VALUE, Callback, X
from models.networks.kernel import COSINE, PLAIN
from models.networks.network import LARGEST, NUMBERS, POSITIVE, Adam, Network

FEATURES = [(0, PLAIN), (2, COSINE), (3, PLAIN)]


def made(outputs):
    rng = np.random.default_rng(0)
    network = Network.new(rng, FEATURES, [20, 9], outputs)
    network.layers()[-1][:] = rng.normal(size=(10, outputs))
    network.input_scale[:], network.output_scale[:] = [[0.5], [2.0]], [[-1.0], [3.0]]
    return network, rng.normal(size=(101, 4))


def by_numpy(network, z):
    h = (np.column_stack([z[:, 0], np.cos(z[:, 2]), z[:, 3]]) - 0.5) / 2
    for layer in network.layers()[:-1]:
        h = h @ layer[:-1] + layer[-1]
        h = h / (1 + np.exp(-h))
    return -1 + 3 * (h @ network.layers()[-1][:-1] + network.layers()[-1][-1])


@pytest.mark.parametrize("writes", [NUMBERS, POSITIVE, LARGEST])
def test_a_network_and_its_kernel_compute_what_numpy_does(writes):
    network, z = made(3)
    wanted, calls = by_numpy(network, z), np.zeros(1, np.int64)
    np.testing.assert_allclose(network(z), wanted, atol=1e-4)
    kernel, block = network.kernel(VALUE - 2, writes, calls), np.zeros((X + 4, 104))
    block[X:, :101] = z.T
    Callback(kernel.function)(kernel.data, block.ctypes.data, 104, 101)
    wanted = {NUMBERS: wanted, POSITIVE: wanted > 0, LARGEST: wanted.argmax(axis=1)[:, None]}[
        writes
    ]
    np.testing.assert_allclose(block[VALUE - 2 :][: wanted.shape[1], :101].T, wanted, atol=1e-4)
    assert calls == 101


def test_adam_fits_a_function():
    network, z = made(1)
    adam, inputs, targets = Adam(network, len(z)), network.inputs(z), z[:, :1] * np.cos(z[:, 2:3])
    for _ in range(600):
        adam.step(2 * (adam.outputs(inputs) - targets) / len(z), 0.01)
    assert np.std(network.outputs(inputs) - targets) < 0.05 * targets.std()
