"""Model-predictive path integral control. Symbols follow Algorithm 2 of Williams et al. (2017).

Departures: the task's reward is the whole objective, with no extra cost on the controls. Samples
are clipped to the limits. Unless a `temperature` is given, it follows the spread of the returns, so
rewards need no units. A sample that breaks a constraint has no weight, unless all do.
"""

from math import isfinite

import numpy as np

from planners.plan import Plan
from planners.problem import Problem
from planners.sampler import Generation, Sampler, without_penalties
from planners.sampling.draws import clipped_normal
from planners.sampling.statistics import best, gap_to_median, normalise
from tasks.settings import Array, Count, Positive


class MPPI(Sampler):
    """Perturb the plan, and average the perturbations by the exponential of their return."""

    iterations: Count = 8  # the paper has 1
    sigma: Positive = 0.1  # the noise's standard deviation, in half-ranges of the action
    temperature: Positive | None = None  # lambda, in units of return
    softness: Positive = 0.1  # or else this share of the gap from the best return to the median

    continuous_only = averages = True
    tuning = Sampler.tuning | {
        "iterations": (1, 2, 3, 5, 8),
        "sigma": (0.05, 0.1, 0.2, 0.3, 0.5),
        "softness": (0.03, 0.1, 0.2, 0.4),
    }

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        K, iterations = self.split(problem)
        U, space = self.initial_mean(problem, previous), problem.actions  # U is [H, nu]
        std = self.initial_std(problem, self.sigma)
        for i in problem.in_time(range(1, iterations + 1)):
            V = clipped_normal(rng, K, U, std, space.low, space.high)  # [K, H, nu]: U + epsilon
            returns = self.score(problem, x, V, progress=i / iterations)  # [K]: minus the costs S
            if problem.constraints:
                returns = without_penalties(returns)  # -inf, and so no weight, if infeasible
            lambda_ = self.temperature or self.softness * gap_to_median(returns)
            w = weights(returns, lambda_)
            U = w.dot(V.reshape(K, -1)).reshape(U.shape)  # U + sum of w epsilon, as w sums to 1
            if problem.trace is not None:
                problem.show(Generation(V, returns, best(returns, K // 10 + 1)))
        return self.follow_mean(problem, x, previous, U, V[w.argmax()])


def weights(returns: Array, temperature: float) -> Array:
    """w = exp(-(S - beta) / lambda) / eta, where beta is the least cost S and eta is the sum."""
    highest = returns.item(returns.argmax())  # -beta
    if temperature > 0 and isfinite(highest):
        w = np.exp((returns - highest) / temperature)
    else:  # in the limit, the best samples share all of the weight
        w = np.where(returns == highest, 1.0, 0.0)
    normalise(w)
    return w
