"""CMA-ES. Symbols follow Hansen's tutorial (arXiv:1604.00772), with positive weights only.

Departures, for the few generations that a control step affords:
- c1 and cmu are scaled up until a decision renews C `renewal` times over; 0 is the tutorial.
- A warm start begins with a smaller step size, since there is little time to shrink it.
- A Cholesky factor L stands in for the square root of C (Krause et al. 2016).
- A sample is scored clipped to the limits. The update clips it a little beyond them, so that the
  mean can rest on a limit but not drift off. Sigma grows by at most a factor e in a generation.
"""

from functools import lru_cache
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from planners import noise
from planners.covariance import Covariance
from planners.distributions import Full
from planners.plan import Plan
from planners.planner import needs_continuous
from planners.problem import Problem
from planners.sampler import Generation, Sampler, ranked
from tasks.settings import Array, Count, Fraction, NonNegative, Positive

SLACK = 0.3  # in half-ranges of the action


class CMAES(Sampler):
    """CEM with momentum: evolution paths shape the covariance and set the step size."""

    iterations: Count | None = None  # generations; by default they grow with the budget
    parents: Fraction = 0.5  # the share of samples with any weight
    sigma: Positive = 0.5  # the first step size, in half-ranges of the action
    warm_sigma: Positive = 0.05  # the least that it is about a previous plan
    renewal: NonNegative = 1.5  # the least that c1 + cmu add up to over a decision's generations

    tuning = Sampler.tuning | {
        "parents": (0.1, 0.25, 0.5),
        "warm_sigma": (0.05, 0.1, 0.2, 0.3, 0.5),
        "renewal": (0.0, 0.75, 1.5, 3.0),
    }

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        samples, generations = self.split(problem)
        m, space = self.first_guess(problem, previous), problem.actions
        unit = np.where(space.scale > 0, self.deviations(problem, 1.0), 1.0)
        limits = space.low - SLACK * unit[0], space.high + SLACK * unit[0]
        r = rates(m.size, samples, self.parents, self.renewal / generations)
        e = Evolution(m.size, self.first_sigma(previous, generations), r)
        for g in range(1, generations + 1):
            sigma = e.sigma * unit
            drawn = noise.clipped_normal(rng, samples, m, sigma, *limits, e.C.L)  # m + sigma y
            candidates = space.clip(drawn)
            returns = self.score(problem, x, candidates)
            parents = ranked(returns, len(r.w))
            if problem.trace is not None:
                problem.show(Generation(candidates, returns, parents, Full.of(m, sigma, e.C.L)))
            y = ((drawn[parents] - m) / sigma).reshape(len(parents), -1)
            y_w = r.w.dot(y)
            m = m + sigma * y_w.reshape(m.shape)
            if g < generations:
                e.adapt(y, y_w, g)
        return self.follow(problem, m)

    def first_sigma(self, previous: Plan | None, generations: int) -> float:
        """Few generations need long steps to get anywhere, even from a warm start."""
        warm = previous and self.warm_start
        return max(self.warm_sigma, self.sigma / generations) if warm else self.sigma

    def most_iterations(self, problem: Problem) -> int:
        if self.iterations or self.samples:
            return self.iterations or 10
        return int(1.5 * sqrt(problem.affordable_rollouts))

    def unsupported(self, problem: Problem) -> str | None:
        return needs_continuous(problem) or super().unsupported(problem)

    def memory(self, problem: Problem) -> float:
        return super().memory(problem) + 40.0 * (self.length(problem) * problem.nu) ** 2


class Evolution:
    """The shape and the size of the search, and the two paths that they learn from."""

    def __init__(self, n: int, sigma: float, rates: "Rates") -> None:
        self.sigma, self.C, self.rates = sigma, Covariance(n, rates.c_1 + rates.c_mu), rates
        self.p_sigma, self.p_c = np.zeros(n), np.zeros(n)

    def adapt(self, y: Array, y_w: Array, g: int) -> None:
        """From the parents' steps y [mu, n], and their weighted mean, in generation g."""
        w, mu_eff, c_sigma, d_sigma, c_c, c_1, c_mu, chi_n = self.rates
        z_w = self.C.whiten(y_w)
        self.p_sigma = (1 - c_sigma) * self.p_sigma + sqrt(c_sigma * (2 - c_sigma) * mu_eff) * z_w
        length = sqrt(self.p_sigma.dot(self.p_sigma)) / chi_n
        h_sigma = length / sqrt(1 - (1 - c_sigma) ** (2 * g)) < 1.4 + 2 / (len(y_w) + 1)
        self.p_c = (1 - c_c) * self.p_c + h_sigma * sqrt(c_c * (2 - c_c) * mu_eff) * y_w

        keep = 1 - c_1 - c_mu + (1 - h_sigma) * c_1 * c_c * (2 - c_c)
        self.C.update(keep, c_1, self.p_c, c_mu * w, y)  # rank one, and rank mu
        self.sigma *= exp(min(1, c_sigma / d_sigma * (length - 1)))
        self.sigma = min(max(self.sigma, 1e-100), 1e100)


class Rates(NamedTuple):
    w: Array  # recombination weights, best first
    mu_eff: float
    c_sigma: float
    d_sigma: float
    c_c: float
    c_1: float
    c_mu: float
    chi_n: float  # the mean length of a draw from N(0, I)


@lru_cache(maxsize=64)
def rates(n: int, samples: int, parents: float, pace: float) -> Rates:
    """The tutorial's defaults for n variables, with c1 + cmu raised to `pace`."""
    mu = max(1, int(parents * samples))
    w = log(mu + 0.5) - np.log(np.arange(1, mu + 1))
    w /= w.sum()
    mu_eff = float(1 / (w @ w))
    c_sigma = (mu_eff + 2) / (n + mu_eff + 5)
    d_sigma = 1 + 2 * max(0, sqrt((mu_eff - 1) / (n + 1)) - 1) + c_sigma
    c_c = (4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n)
    c_1 = 2 / ((n + 1.3) ** 2 + mu_eff)
    c_mu = min(0.99 - c_1, 2 * (mu_eff - 2 + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff))
    boost = max(1.0, min(pace, 0.5) / (c_1 + c_mu))
    chi_n = sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n**2))
    return Rates(w, mu_eff, c_sigma, d_sigma, c_c, boost * c_1, boost * c_mu, chi_n)
