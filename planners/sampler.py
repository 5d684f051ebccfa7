"""`Sampler`: the base of the planners that score populations of action sequences.

They search sequences of `length` points: one for each step of the horizon, or `knots` if fewer.
"""

from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from planners.plan import Plan
from planners.planner import Planner, needs_continuous, too_small
from planners.problem import Problem
from planners.sampling.splines import resample
from tasks.constraints import breaks_any, breaks_inequalities
from tasks.settings import Array, Count, Fraction

FEWEST_SAMPLES = 8  # with fewer in an iteration, fewer iterations do better
NEAREST = 7  # so many more near misses of the final constraints count as feasible, at first


class Generation(NamedTuple):
    """One iteration of a sampler, as it appears in a plan's trace."""

    candidates: Array  # [N, length, nu]
    scores: Array  # [N]
    elites: Array  # indices into candidates
    distribution: Any = None  # that they were drawn from, where there is one

    @property
    def returns(self) -> Array:
        return without_penalties(self.scores)


def without_penalties(scores: Array) -> Array:
    """The returns, with -inf for the candidates that are ranked by their violation."""
    return np.where(breaks_any(scores), -np.inf, scores)


class Sampler(Planner):
    """A planner that scores populations of action sequences."""

    samples: Count | None = None  # in one iteration; by default, what the budget allows
    knots: Count | None = None  # search this many points of a linear spline, not every step
    warm_start: bool = True
    risk: Literal["mean", "cvar", "worst"] = "mean"  # how the particles' returns make one score
    cvar_level: Fraction = 0.25  # alpha: the share of the particles that "cvar" averages

    tuning = {"knots": (None, 4, 6, 8, 12)}
    continuous_only: ClassVar[bool] = False
    averages: ClassVar[bool] = False  # whether it ends on a mean, and so by `follow_mean`

    @property
    def worst_share(self) -> float:
        return {"mean": 1.0, "cvar": self.cvar_level, "worst": 0.0}[self.risk]

    def most_iterations(self, problem: Problem) -> int:
        return getattr(self, "iterations", 1)

    def split(self, problem: Problem) -> tuple[int, int]:
        """The samples in an iteration, and the number of iterations."""
        iterations = self.most_iterations(problem)
        if self.samples:
            return self.samples, iterations
        rollouts = max(1, problem.affordable_rollouts - self.checks(problem))
        if problem.clock:
            iterations = min(iterations, problem.clock.calls(rollouts * problem.rollout_cost))
        iterations = max(1, min(iterations, rollouts // FEWEST_SAMPLES))
        return rollouts // iterations, iterations

    def rollouts(self, problem: Problem) -> int:
        """The number of sequences that a decision scores."""
        samples, iterations = self.split(problem)
        return samples * iterations + self.checks(problem)

    def checks(self, problem: Problem) -> int:
        """The rollouts that are set aside for `follow_mean`."""
        return 3 if self.averages and problem.constraints else 0

    def length(self, problem: Problem) -> int:
        return min(self.knots or problem.horizon, problem.horizon)

    def initial_mean(self, problem: Problem, previous: Plan | None) -> Array:
        """[length, nu]: what is left of the previous plan, or else the rest action."""
        actions = previous.shifted(problem) if previous and self.warm_start else problem.rest()
        return resample(problem, actions, self.length(problem))

    def initial_std(self, problem: Problem, sigma: float) -> Array:
        """[length, nu]: sigma times half the range of each action."""
        return (sigma * problem.actions.scale)[None].repeat(self.length(problem), 0)

    def score(self, problem: Problem, x: Array, candidates: Array, progress: float = 1.0) -> Array:
        """[N]: the return of each candidate from state x; see `Problem.scores` for constraints.

        No sample meets an equality exactly, so the few nearest count as feasible, and fewer as
        `progress` goes from 0 to 1: the epsilon-constrained method (Takahama and Sakai 2006).
        """
        actions = resample(problem, candidates, problem.horizon)
        if problem.constraints:
            return problem.scores(x, actions, 1 + int(NEAREST * (1 - progress)), self.worst_share)
        return problem.returns(x, actions, self.worst_share)

    def follow(self, problem: Problem, sequence: Array) -> Plan:
        """The plan that plays this sequence [length, nu]."""
        return problem.follow(resample(problem, problem.actions.clip(sequence), problem.horizon))

    def follow_mean(
        self, problem: Problem, x: Array, previous: Plan | None, mean: Array, best: Array
    ) -> Plan:
        """A mean of feasible samples can be infeasible; then play the best sample or warm start."""
        if not problem.constraints:
            return self.follow(problem, mean)
        options = problem.actions.clip(np.array([mean, best, self.initial_mean(problem, previous)]))
        scores = self.score(problem, x, options)
        # The warm start is a last resort: one that idles on a final equality would win for ever.
        if not breaks_inequalities(scores[:2].max()):
            scores = scores[:2]
        return self.follow(problem, options[scores.argmax() if breaks_any(scores[0]) else 0])

    @property
    def sized(self) -> bool:
        return self.samples is not None

    def unsupported(self, problem: Problem) -> str | None:
        if self.continuous_only and (reason := needs_continuous(problem)):
            return reason
        rollouts = self.rollouts(problem) if self.samples else 1 + self.checks(problem)
        return too_small(problem, rollouts * problem.rollout_cost)
