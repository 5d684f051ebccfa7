"""The three distributions over action sequences that CEM can fit."""

from typing import NamedTuple, Self

import numpy as np

from models.kernels.jit import compiled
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
        return type(self)(*noise.moments(samples, elites, self.mean, self.variance, inertia))


class Full(NamedTuple):
    """One Gaussian over the whole sequence, clipped to the action limits."""

    mean: Array  # [H, nu]
    covariance: Array  # [H nu, H nu]

    @classmethod
    def of(cls, mean: Array, sigma: Array, root: Array) -> Self:
        """The distribution of mean + sigma root z."""
        scaled = sigma.reshape(-1, 1) * root
        return cls(mean, scaled @ scaled.T)

    def sample(self, rng: np.random.Generator, n: int, space: Space) -> Array:
        # Fewer elites than variables make the covariance singular.
        jitter = (1e-12 * self.covariance.trace() + 1e-300) * np.eye(self.mean.size)
        root, ones = np.linalg.cholesky(self.covariance + jitter), np.ones_like(self.mean)
        return noise.clipped_normal(rng, n, self.mean, ones, space.low, space.high, root)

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
        draws = rng.random((len(self.probabilities), n))
        _look_up(self.probabilities.cumsum(axis=1), draws)
        return draws.T[:, :, None]

    def refit(self, samples: Array, elites: Array, inertia: float) -> Self:
        steps, actions = self.probabilities.shape
        cells = samples[elites, :, 0].astype(int) + actions * np.arange(steps)
        counts = np.bincount(cells.ravel(), minlength=steps * actions).reshape(steps, actions)
        return type(self)(blend(self.probabilities, counts / len(elites), inertia))


@compiled
def _look_up(cumulative: Array, draws: Array) -> None:
    """Replace each uniform draw by its action, by a bisection that has no branch to mispredict."""
    for h in range(len(draws)):
        for i in range(draws.shape[1]):
            action, left = 0, cumulative.shape[1]
            while left > 1:
                half = left // 2
                action += half * (cumulative[h, action + half - 1] <= draws[h, i])
                left -= half
            draws[h, i] = action
