"""The cross-entropy method (Rubinstein 1999), as PETS uses it for control (Chua et al. 2018).

Departures: samples are clipped to the limits, where PETS truncates them and narrows the variance
near a limit. A discrete warm start leans half way to the previous plan.
"""

from typing import Literal

import numpy as np

from planners.distributions import Categorical, Diagonal, Full
from planners.plan import Plan
from planners.problem import Problem
from planners.sampler import Generation, Sampler, best
from tasks import Discrete, InputError
from tasks.settings import Array, Count, Fraction, Positive


class CEM(Sampler):
    """Sample, keep the elites, refit a distribution to them, and repeat."""

    iterations: Count = 5
    elites: Count | None = None  # by default `elite_share` of the samples, and at least 2
    elite_share: Fraction = 0.1
    inertia: Fraction = 0.1  # the weight of the old distribution in each refit
    sigma: Positive = 0.5  # the first deviation, in half-ranges of the action
    covariance: Literal["diagonal", "full"] = "diagonal"
    execute: Literal["mean", "best"] = "mean"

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
        samples, iterations = self.split(problem)
        keep = min(self.elites or max(2, round(self.elite_share * samples)), samples)
        belief = self.first_belief(problem, previous)
        for _ in range(iterations):
            candidates = belief.sample(rng, samples, problem.actions)
            returns = self.score(problem, x, candidates)
            elites = best(returns, keep)
            problem.show(Generation(candidates, returns, elites, belief))
            belief = belief.refit(candidates, elites, self.inertia)
        choice = belief.mean if self.execute == "mean" else candidates[returns.argmax()]
        return self.follow(problem, choice)

    def first_belief(
        self, problem: Problem, previous: Plan | None
    ) -> Diagonal | Full | Categorical:
        mean, space = self.first_guess(problem, previous), problem.actions
        if isinstance(space, Discrete):
            lean = 0.5 if previous and self.warm_start else 0.0
            return Categorical((1 - lean) / space.n + lean * (mean == np.arange(space.n)))
        variance = self.deviations(problem, self.sigma) ** 2
        if self.covariance == "full":
            return Full(mean, np.diag(variance.ravel()))
        return Diagonal(mean, variance)

    def most_iterations(self, problem: Problem) -> int:
        return self.iterations

    def validate(self) -> None:
        if self.samples and self.elites and self.elites > self.samples:
            raise InputError(f"cem: elites ({self.elites}) cannot exceed samples ({self.samples})")

    def memory(self, problem: Problem) -> float:
        variables = self.length(problem) * problem.nu if self.covariance == "full" else 0
        return super().memory(problem) + 40.0 * variables**2
