"""The three distributions over action sequences that CEM can fit."""

from typing import NamedTuple, Self

import numpy as np

from planners import noise
from planners.noise import blend
from tasks.settings import Array
from tasks.spaces import Space


class Diagonal(NamedTuple):
    """Independent Gaussians, clipped to the action limits."""

    mean: Array  # [H, nu]
    variance: Array  # [H, nu]

    def sample(self, rng: np.random.Generator, n: int, space: Space) -> Array:
        return noise.clipped_normal(
            rng, n, self.mean, np.sqrt(self.variance), space.low, space.high
        )

    def refit(self, samples: Array, elites: Array, inertia: float) -> Self:
        return type(self)(*noise.moments(samples, elites, self, inertia))


class Full(NamedTuple):
    """One Gaussian over the whole sequence, clipped to the action limits."""

    mean: Array  # [H, nu]
    covariance: Array  # [H nu, H nu]

    def sample(self, rng: np.random.Generator, n: int, space: Space) -> Array:
        # Fewer elites than variables make the covariance singular.
        jitter = (1e-12 * self.covariance.trace() + 1e-300) * np.eye(self.mean.size)
        root = np.linalg.cholesky(self.covariance + jitter)
        offsets = (root @ noise.standard_normal(rng, n, self.mean.size).T).T
        return space.clip(self.mean + offsets.reshape(n, *self.mean.shape))

    def refit(self, samples: Array, elites: Array, inertia: float) -> Self:
        mean = samples[elites].mean(axis=0)
        offsets = (samples[elites] - mean).reshape(len(elites), -1)
        covariance = offsets.T @ offsets / len(elites)
        return type(self)(
            blend(self.mean, mean, inertia), blend(self.covariance, covariance, inertia)
        )


class Categorical(NamedTuple):
    """A choice among the discrete actions at each step."""

    probabilities: Array  # [H, actions]

    @property
    def mean(self) -> Array:
        """The likeliest sequence stands in for the mean."""
        return self.probabilities.argmax(axis=1)[:, None].astype(float)

    def sample(self, rng: np.random.Generator, n: int, space: Space) -> Array:
        thresholds = self.probabilities.cumsum(axis=1)[:, :-1]
        draws = [row.searchsorted(rng.random(n), side="right") for row in thresholds]
        return np.array(draws, dtype=float).T[:, :, None]

    def refit(self, samples: Array, elites: Array, inertia: float) -> Self:
        counts = np.zeros_like(self.probabilities)
        np.add.at(counts, (np.arange(len(counts)), samples[elites, :, 0].astype(int)), 1)
        return type(self)(blend(self.probabilities, counts / len(elites), inertia))
