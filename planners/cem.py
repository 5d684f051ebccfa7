"""The cross-entropy method (Rubinstein 1999), as PETS uses it for control (Chua et al. 2018).

Departures: samples are clipped to the limits, where PETS truncates them and narrows the variance
near a limit. A discrete warm start gives half of the probability to the previous plan.
"""

from typing import Literal, NamedTuple

import numpy as np

from planners.plan import Plan
from planners.problem import Problem
from planners.sampler import Generation, Sampler
from planners.sampling.draws import categorical, cholesky, clipped_normal
from planners.sampling.statistics import action_frequencies, best, mean_and_variance
from tasks import Discrete, InputError
from tasks.settings import Array, Count, Fraction, Positive
from tasks.spaces import Space


class CEM(Sampler):
    """Sample, keep the elites, refit a distribution to them, and repeat."""

    iterations: Count = 5
    elites: Count | None = None  # by default `elite_share` of the samples, and at least 2
    elite_share: Fraction = 0.1
    inertia: Fraction = 0.1  # alpha: the weight of the old distribution in each refit
    sigma: Positive = 0.5  # the initial standard deviation, in half-ranges of the action
    covariance: Literal["diagonal", "full"] = "diagonal"
    execute: Literal["mean", "best"] = "mean"  # with discrete actions, the mode for the mean

    averages = True
    tuning = Sampler.tuning | {
        "iterations": (2, 3, 5, 8, 12),
        "elite_share": (0.03, 0.05, 0.1, 0.2),
        "inertia": (0.0, 0.1, 0.3, 0.5),
        "sigma": (0.1, 0.2, 0.3, 0.5, 0.8),
        "execute": ("mean", "best"),
    }

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        N, iterations = self.split(problem)
        K = min(self.elites or max(2, round(self.elite_share * N)), N)
        distribution = self.initial_distribution(problem, previous)
        for i in problem.in_time(range(1, iterations + 1)):
            samples = distribution.sample(rng, N, problem.actions)  # [N, H, nu]
            returns = self.score(problem, x, samples, progress=i / iterations)  # [N]
            elites = best(returns, K)  # [K] indices
            problem.show(Generation(samples, returns, elites, distribution))
            distribution = distribution.refit(samples, elites, self.inertia)
        top = samples[returns.argmax()]
        choice = distribution.mode() if self.execute == "mean" else top
        return self.follow_mean(problem, x, previous, choice, top)

    def initial_distribution(
        self, problem: Problem, previous: Plan | None
    ) -> "DiagonalGaussian | Gaussian | Categorical":
        mean, space = self.initial_mean(problem, previous), problem.actions
        if isinstance(space, Discrete):
            weight = 0.5 if previous and self.warm_start else 0.0
            return Categorical((1 - weight) / space.n + weight * (mean == np.arange(space.n)))
        variance = self.initial_std(problem, self.sigma) ** 2
        if self.covariance == "full":
            return Gaussian(mean, np.diag(variance.ravel()))
        return DiagonalGaussian(mean, variance)

    def validate(self) -> None:
        if self.samples and self.elites and self.elites > self.samples:
            raise InputError(f"cem: elites ({self.elites}) cannot exceed samples ({self.samples})")


class DiagonalGaussian(NamedTuple):
    """An independent Gaussian for each action at each step."""

    mean: Array  # [H, nu]
    variance: Array  # [H, nu]

    def mode(self) -> Array:
        return self.mean

    def sample(self, rng: np.random.Generator, N: int, space: Space) -> Array:
        return clipped_normal(rng, N, self.mean, np.sqrt(self.variance), space.low, space.high)

    def refit(self, samples: Array, elites: Array, alpha: float) -> "DiagonalGaussian":
        elite_mean, elite_variance = mean_and_variance(samples, elites)
        mean = alpha * self.mean + (1 - alpha) * elite_mean
        variance = alpha * self.variance + (1 - alpha) * elite_variance
        return DiagonalGaussian(mean, variance)


class Gaussian(NamedTuple):
    """One Gaussian over the whole sequence."""

    mean: Array  # [H, nu]
    covariance: Array  # [H nu, H nu]

    def mode(self) -> Array:
        return self.mean

    def sample(self, rng: np.random.Generator, N: int, space: Space) -> Array:
        L, ones = cholesky(self.covariance), np.ones_like(self.mean)  # L holds the scale
        return clipped_normal(rng, N, self.mean, ones, space.low, space.high, L)

    def refit(self, samples: Array, elites: Array, alpha: float) -> "Gaussian":
        elite_mean = samples[elites].mean(axis=0)
        offsets = (samples[elites] - elite_mean).reshape(len(elites), -1)  # [K, H nu]
        mean = alpha * self.mean + (1 - alpha) * elite_mean
        covariance = alpha * self.covariance + (1 - alpha) / len(elites) * (offsets.T @ offsets)
        return Gaussian(mean, covariance)


class Categorical(NamedTuple):
    """An independent choice among the discrete actions at each step."""

    probabilities: Array  # [H, actions]

    def mode(self) -> Array:
        return self.probabilities.argmax(axis=1, keepdims=True)

    def sample(self, rng: np.random.Generator, N: int, space: Space) -> Array:
        return categorical(rng, N, self.probabilities)

    def refit(self, samples: Array, elites: Array, alpha: float) -> "Categorical":
        frequencies = action_frequencies(samples[elites], self.probabilities.shape[1])
        return Categorical(alpha * self.probabilities + (1 - alpha) * frequencies)
