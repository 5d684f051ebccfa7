"""iCEM (Pinneri et al. 2020): CEM with coloured noise, a memory and a shrinking population.

Departures: with a small budget there are fewer elites, never more than a quarter of the samples.
The shifted elites and the mean replace samples, so that they cost nothing extra. What is shifted
is padded with the rest action. Under constraints a score holds only within its own population, so
the kept elites replace samples too.
"""

from typing import Annotated, Any

import numpy as np

from planners.plan import OpenLoop, Plan
from planners.problem import Problem
from planners.sampler import Generation, Sampler
from planners.sampling.draws import clipped_normal, power_law_factor
from planners.sampling.splines import resample
from planners.sampling.statistics import best, mean_and_variance
from tasks.settings import Array, Between, Count, Fraction, NonNegative, Positive


class ICEM(Sampler):
    """CEM with coloured noise, kept and shifted elites, and a shrinking population."""

    iterations: Count = 12
    elites: Count = 5  # K
    kept: Fraction = 0.3  # the share of elites carried to the next iteration and decision
    shrink: Annotated[float, Between(1, 10, "from 1 to 10")] = 1.25  # gamma
    beta: NonNegative = 3.0  # the noise's power falls as 1 / frequency ** beta
    sigma: Positive = 0.8  # the initial standard deviation, in half-ranges of the action
    inertia: Fraction = 0.1  # alpha: the weight of the old distribution in each refit

    continuous_only = True
    tuning = Sampler.tuning | {
        "iterations": (2, 3, 5, 8, 12),
        "elites": (3, 5, 10, 20),
        "beta": (0.25, 1.0, 2.0, 3.0),
        "sigma": (0.1, 0.2, 0.3, 0.5, 0.8),
        "inertia": (0.1, 0.3, 0.5),
    }

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        space, populations, alpha = problem.actions, self.populations(problem), self.inertia
        K = max(min(self.elites, populations[0] // 4), min(2, populations[0]))  # 2 to N / 4
        n_kept = max(1, round(self.kept * K)) if self.kept else 0
        mu, sigma = self.initial_mean(problem, previous), self.initial_std(problem, self.sigma)
        known: Any = []  # sequences to score in place of new samples
        if isinstance(previous, ElitePlan) and self.warm_start:
            mu = self.shift(problem, previous, previous.mean)
            known = [self.shift(problem, previous, elite) for elite in previous.elites[:n_kept]]
        colour = power_law_factor(len(mu), self.beta)
        kept, kept_returns = np.empty((0, *mu.shape)), np.empty(0)

        for i, N in enumerate(problem.in_time(populations, self.shrink)):
            # Sample coloured noise about the mean, and add the shifted elites or the mean itself.
            samples = clipped_normal(rng, N, mu, sigma, space.low, space.high, colour)
            for j, sequence in enumerate(known[: N - 1]):
                samples[j] = sequence
            if i == len(populations) - 1 and N > 2:
                samples[-1] = space.clip(mu)
            returns = self.score(problem, x, samples, progress=(i + 1) / len(populations))

            # The elites are the best K of these samples and of the elites that were kept.
            top = best(returns, min(K, N))
            problem.show(Generation(samples, returns, top))
            pool = np.concatenate([samples[top], kept])
            pool_returns = np.concatenate([returns[top], kept_returns])
            order = (-pool_returns).argsort()[:K]
            elites = pool[order]  # best first

            # Keep a few for the next iteration. Under constraints their scores would not carry.
            if problem.constraints:
                known = elites[:n_kept]
            else:
                known, kept, kept_returns = (), elites[:n_kept], pool_returns[order[:n_kept]]

            # Refit, with momentum.
            elite_mean, elite_variance = mean_and_variance(pool, order)
            mu = alpha * mu + (1 - alpha) * elite_mean
            sigma = alpha * sigma + (1 - alpha) * np.sqrt(elite_variance)
        return ElitePlan(problem, elites[: max(n_kept, 1)], mu)

    def populations(self, problem: Problem) -> list[int]:
        """N_i = max(N / gamma^i, 2 K), and all are then scaled so that they spend the budget."""
        N, iterations = self.split(problem)
        shares = [max(self.shrink**-i, min(2 * self.elites / N, 1)) for i in range(iterations)]
        first = self.samples or N * iterations / sum(shares)
        return [max(1, int(first * share)) for share in shares]

    def shift(self, problem: Problem, previous: Plan, sequence: Array) -> Array:
        """A sequence of the previous decision, moved on by the steps taken since."""
        ahead = problem.padded(sequence[problem.t - previous.start :])
        return resample(problem, ahead, self.length(problem))

    def rollouts(self, problem: Problem) -> int:
        return sum(self.populations(problem))


class ElitePlan(OpenLoop):
    """Plays the best elite, and carries the kept elites and the mean to the next decision."""

    def __init__(self, problem: Problem, elites: Array, mean: Array) -> None:
        self.elites = resample(problem, elites, problem.horizon)  # [kept, H, nu]
        self.mean = resample(problem, mean, problem.horizon)  # [H, nu]
        super().__init__(problem, self.elites[0])
