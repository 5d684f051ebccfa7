"""A bootstrap ensemble of ridge regressions, on linear or random Fourier features.

Random Fourier features (Rahimi and Recht 2007) stand in for a Gaussian process with a squared
exponential kernel. A member is stored as a network with one hidden layer of sines.
"""

from math import pi, sqrt
from typing import Literal

import numpy as np

from models.data import Dataset
from models.ensemble import Ensemble, Normaliser, Propagation
from models.learner import Learner, Members, Width
from models.model import Particles
from models.networks.passes import layers_of, weight_count
from tasks import Task
from tasks.settings import Array, Positive

CHUNK = 20_000  # rows whose features are in memory at once


class Ridge(Learner):
    """A bootstrap ensemble of ridge regressions, with the residual variance as noise."""

    members: Members = 5
    features: Literal["fourier", "linear"] = "fourier"  # Fourier features join the linear ones
    frequencies: Width = 120
    length_scale: Positive = 2.0  # in standard deviations of the inputs
    penalty: Positive = 1e-4
    propagation: Propagation = "tsinf"
    particles: Particles = 5

    black_box = True

    def fit(self, data: Dataset, rng: np.random.Generator, task: Task | None = None) -> Ensemble:
        normaliser, nx = Normaliser.of(data), data.system.nx
        n = len(normaliser.features)
        inputs, targets = normaliser.inputs(data)[:, :n], normaliser.targets(data)
        waves = self.frequencies if self.features == "fourier" else 0
        sizes = (n, n + waves, 2 * nx)
        weights = np.zeros((self.members, weight_count(sizes)), np.float32)
        (hidden, output), bounds = layers_of(weights, sizes)
        hidden[:, :n, :n] = np.eye(n)
        hidden[:, :n, n:] = rng.normal(0, 1 / self.length_scale, (self.members, n, waves))
        hidden[:, n, n:] = rng.uniform(0, 2 * pi, (self.members, waves))
        bounds[:] = [[-40.0], [40.0]]
        # The waves share one unit of prior variance; the constant, which is last, is free.
        penalties = self.penalty * np.array([1.0] * n + [sqrt(waves)] * waves + [0.0])
        chunks = [slice(first, first + CHUNK) for first in range(0, len(data), CHUNK)]

        bootstrap = rng.integers(len(data), size=(self.members, len(data)))
        for member, sample in enumerate(bootstrap):
            counts = np.bincount(sample, minlength=len(data))
            gram, moment = np.diag(penalties), np.zeros((len(penalties), nx))
            for rows in chunks:
                phi = _features(inputs[rows], hidden[member])
                weighted = phi.T * counts[rows]
                gram, moment = gram + weighted @ phi, moment + weighted @ targets[rows]
            coefficients = np.linalg.solve(gram, moment)
            residuals = [
                _features(inputs[rows], hidden[member]) @ coefficients - targets[rows]
                for rows in chunks
            ]
            output[member, :, :nx] = coefficients
            output[member, -1, nx:] = np.log(np.mean(np.vstack(residuals) ** 2, axis=0) + 1e-16)
        return Ensemble(
            system=data.system, normaliser=normaliser, sizes=sizes, weights=weights, linear_units=n,
            probabilistic=True, propagation=self.propagation, particles=self.particles,
        )  # fmt: skip


def _features(inputs: Array, layer: Array) -> Array:
    """The inputs, the waves, and a constant."""
    n = inputs.shape[1]
    waves = np.sin(inputs @ layer[:n, n:] + layer[n, n:])
    return np.hstack([inputs, waves, np.ones((len(inputs), 1))])
