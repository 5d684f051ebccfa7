"""CMA-ES, with the symbols and equation numbers of Hansen's tutorial (arXiv:1604.00772).

The weights are the positive ones only. Departures, for the few generations of a control step:
- c_1 and c_mu are scaled up until a decision renews C `renewal` times over; 0 is the tutorial.
- A warm start begins with a smaller step size, since there is little time to shrink it.
- A Cholesky factor L stands in for the square root of C (Krause et al. 2016).
- A sample is scored clipped to the limits. The update clips it a little beyond them, so that the
  mean can rest on a limit but not drift off. Sigma grows by at most a factor e in a generation.
"""

from math import exp, inf, log, sqrt
from typing import Any

import numpy as np

from planners.cem import Gaussian
from planners.plan import Plan
from planners.problem import Problem
from planners.sampler import Generation, Sampler
from planners.sampling.draws import cholesky, clipped_normal, whiten
from tasks.settings import Array, Count, Fraction, NonNegative, Positive

SLACK = 0.3  # how far beyond the limits a sample may lie, in half-ranges of the action


class CMAES(Sampler):
    """CEM with momentum: evolution paths shape the covariance and set the step size."""

    iterations: Count | None = None  # generations; by default they grow with the budget
    parents: Fraction = 0.5  # mu / lambda: the share of samples with any weight
    sigma: Positive = 0.5  # the initial step size, in half-ranges of the action
    warm_sigma: Positive = 0.05  # the least that it is about a previous plan
    renewal: NonNegative = 1.5  # the least that c_1 + c_mu add up to over a decision

    continuous_only = averages = True
    tuning = Sampler.tuning | {
        "parents": (0.1, 0.25, 0.5),
        "warm_sigma": (0.05, 0.1, 0.2, 0.3, 0.5),
        "renewal": (0.0, 0.75, 1.5, 3.0),
    }

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        lambda_, generations = self.split(problem)
        m, sigma = self.initial_mean(problem, previous), self.initial_sigma(previous, generations)
        n, mu, space = m.size, max(1, int(self.parents * lambda_)), problem.actions
        w, mu_eff, c_sigma, d_sigma, c_c, c_1, c_mu = parameters(n, mu, self.renewal / generations)
        chi_n = sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n**2))  # E ||N(0, I)||
        p_sigma, p_c, C, L = np.zeros(n), np.zeros(n), np.eye(n), np.eye(n)
        unit = np.where(space.scale > 0, self.initial_std(problem, 1.0), 1.0)  # half-ranges
        low, high = space.low - SLACK * unit[0], space.high + SLACK * unit[0]

        for g in problem.in_time(range(1, generations + 1)):
            # Sample a population: m + sigma y, where y = L z ~ N(0, C).
            std = sigma * unit
            samples = clipped_normal(rng, lambda_, m, std, low, high, L)  # (38) to (40)
            candidates = space.clip(samples)
            returns = self.score(problem, x, candidates, progress=g / generations)

            # Selection and recombination
            parents = (-returns).argsort()[:mu]
            if returns[parents[-1]] == -inf:  # the best stands in for rollouts that failed
                parents[returns[parents] == -inf] = parents[0]
            if problem.trace is not None:
                root = std.reshape(n, 1) * L
                problem.show(Generation(candidates, returns, parents, Gaussian(m, root @ root.T)))
            y = ((samples[parents] - m) / std).reshape(mu, n)
            y_w = w.dot(y)  # (41)
            m = m + std * y_w.reshape(m.shape)  # (42)
            if g == generations:  # nothing would use the last sigma and C
                break

            # Step-size control
            z_w = whiten(L, y_w)  # C^(-1/2) y_w
            p_sigma = (1 - c_sigma) * p_sigma + sqrt(c_sigma * (2 - c_sigma) * mu_eff) * z_w  # (43)
            norm = sqrt(p_sigma.dot(p_sigma))
            sigma *= exp(min(1, c_sigma / d_sigma * (norm / chi_n - 1)))  # (44)
            sigma = min(max(sigma, 1e-100), 1e100)

            # Covariance matrix adaptation
            h_sigma = norm / sqrt(1 - (1 - c_sigma) ** (2 * g)) < (1.4 + 2 / (n + 1)) * chi_n
            delta = (1 - h_sigma) * c_c * (2 - c_c)
            p_c = (1 - c_c) * p_c + h_sigma * sqrt(c_c * (2 - c_c) * mu_eff) * y_w  # (45)
            C *= 1 + c_1 * delta - c_1 - c_mu  # (47), in three terms
            C += (c_1 * p_c[:, None]).dot(p_c[None])  # the rank-one update
            C += (c_mu * w * y.T).dot(y)  # the rank-mu update
            if g % max(1, round(1 / (10 * n * (c_1 + c_mu)))) == 0:  # factoring costs n^3
                L = cholesky(C)
        return self.follow_mean(problem, x, previous, m, candidates[parents[0]])

    def initial_sigma(self, previous: Plan | None, generations: int) -> float:
        """Few generations need long steps to get anywhere, even from a warm start."""
        warm = previous and self.warm_start
        return max(self.warm_sigma, self.sigma / generations) if warm else self.sigma

    def most_iterations(self, problem: Problem) -> int:
        if self.iterations or self.samples:
            return self.iterations or 10
        return int(1.5 * sqrt(problem.affordable_rollouts))


def parameters(n: int, mu: int, least_rate: float) -> tuple[Any, ...]:
    """Table 1, for n variables and mu parents, with c_1 + c_mu raised to `least_rate`."""
    w = log(mu + 0.5) - np.log(np.arange(1, mu + 1))  # (49), with lambda = 2 mu
    w /= w.sum()  # (53)
    mu_eff = float(1 / (w @ w))
    c_sigma = (mu_eff + 2) / (n + mu_eff + 5)  # (55)
    d_sigma = 1 + 2 * max(0, sqrt((mu_eff - 1) / (n + 1)) - 1) + c_sigma  # (55)
    c_c = (4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n)  # (56)
    c_1 = 2 / ((n + 1.3) ** 2 + mu_eff)  # (57)
    # The tutorial has 1 for 0.99, which would let C become singular.
    c_mu = min(0.99 - c_1, 2 * (mu_eff - 2 + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff))  # (58)
    factor = max(1.0, min(least_rate, 0.5) / (c_1 + c_mu))
    return w, mu_eff, c_sigma, d_sigma, c_c, factor * c_1, factor * c_mu
