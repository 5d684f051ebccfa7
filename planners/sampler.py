"""What the sampling planners share: splitting a budget, spline knots and the warm start."""

from functools import lru_cache
from math import inf
from typing import Any, ClassVar, NamedTuple

import numpy as np

from planners.plan import Plan
from planners.planner import Planner, too_small
from planners.problem import Problem
from tasks.settings import Array, Count


class Generation(NamedTuple):
    """One iteration of a sampler, as it appears in a plan's trace."""

    candidates: Array  # [N, H, nu]
    returns: Array  # [N]
    elites: Array  # indices into candidates
    belief: Any = None  # the distribution that they were drawn from, where there is one


@lru_cache(maxsize=64)
def _interpolation(given: int, wanted: int, discrete: bool) -> Array:
    """[wanted, given]: from evenly spaced points to others, by lines, or by steps if discrete."""
    if discrete:
        return np.eye(given)[(2 * np.arange(wanted) + 1) * given // (2 * wanted)]
    distance = np.linspace(0, given - 1, wanted)[:, None] - np.arange(given)
    return np.maximum(1 - np.abs(distance), 0.0)


def resample(problem: Problem, sequences: Array, length: int) -> Array:
    """A sequence [K, nu], or several, at another length: knots to actions, or the reverse."""
    if sequences.shape[-2] == length:
        return sequences
    weights = _interpolation(sequences.shape[-2], length, problem.discrete)
    if sequences.ndim == 2:
        return problem.actions.clip(weights.dot(sequences))
    by_time = weights.dot(sequences.transpose(1, 2, 0).reshape(weights.shape[1], -1))
    return problem.actions.clip(by_time.reshape(length, problem.nu, -1).transpose(2, 0, 1))


class Sampler(Planner):
    """A planner that scores populations of action sequences."""

    samples: Count | None = None  # in one iteration; by default, what the budget allows
    knots: Count | None = None  # search this many points of a linear spline, not every step
    warm_start: bool = True

    tuning = {"knots": (None, 4, 6, 8, 12)}
    fewest_samples: ClassVar[int] = 8  # with less in an iteration, fewer iterations do better

    def most_iterations(self, problem: Problem) -> int:
        return 1

    def split(self, problem: Problem) -> tuple[int, int]:
        """Samples and iterations."""
        iterations = self.most_iterations(problem)
        if self.samples:
            return self.samples, iterations
        rollouts = problem.affordable_rollouts
        iterations = max(1, min(iterations, rollouts // self.fewest_samples))
        return rollouts // iterations, iterations

    def length(self, problem: Problem) -> int:
        """The number of points in time that are searched."""
        return min(self.knots or problem.horizon, problem.horizon)

    def first_guess(self, problem: Problem, previous: Plan | None) -> Array:
        """[length, nu]"""
        actions = previous.shifted(problem) if previous and self.warm_start else problem.rest()
        return resample(problem, actions, self.length(problem))

    def deviations(self, problem: Problem, sigma: float) -> Array:
        """[length, nu], for a sigma in half-ranges of the action."""
        return (sigma * problem.actions.scale)[None].repeat(self.length(problem), 0)

    def score(self, problem: Problem, x: Array, candidates: Array) -> Array:
        return problem.returns(x, resample(problem, candidates, problem.horizon))

    def follow(self, problem: Problem, choice: Array) -> Plan:
        return problem.follow(resample(problem, problem.actions.clip(choice), problem.horizon))

    @property
    def sized(self) -> bool:
        return self.samples is not None

    def unsupported(self, problem: Problem) -> str | None:
        samples, iterations = self.split(problem)
        return too_small(problem, max(samples, 1) * iterations * problem.rollout_cost)

    def memory(self, problem: Problem) -> float:
        return 40.0 * self.split(problem)[0] * (problem.horizon * problem.nu + 1)


def best(returns: Array, n: int) -> Array:
    """The indices of the n highest returns, in no order; a NaN rollout only if nothing else."""
    chosen = returns.argpartition(-n)[-n:]
    if returns.item(chosen.item(0)) == -inf < returns.max():
        return chosen[returns[chosen] > -inf]
    return chosen


def ranked(returns: Array, n: int) -> Array:
    """The indices of the n highest returns, best first; the best stands in for a NaN rollout."""
    chosen = (-returns).argsort()[:n]
    if returns.item(chosen.item(-1)) == -inf:
        chosen[returns[chosen] == -inf] = chosen[0]
    return chosen
