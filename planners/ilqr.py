"""Iterative LQR (Li and Todorov 2004), with the limits and regularisation of Tassa et al. (2014).

Departure: when the search converges with budget to spare, it starts again from random actions
(`restarts`) and keeps the better path. That gets it off a stationary start, like a hanging pole.
"""

from dataclasses import dataclass

import numpy as np

from models.rollouts import Trajectory
from planners.backward import Law, backward_pass
from planners.plan import Feedback, Plan
from planners.planner import Planner, needs_continuous, too_small
from planners.problem import PlanningError, Problem
from planners.sampler import resample
from tasks.settings import Array, Count, NonNegative, Whole

STEP_LENGTHS = 0.5 ** np.arange(8)


@dataclass
class Damping:
    """Tassa's schedule for mu: it moves faster the longer it keeps going one way."""

    mu: float = 0.0
    rate: float = 1.0

    def increase(self) -> bool:
        """False once it is so large that no step is left to take."""
        self.rate = max(1.6 * self.rate, 1.6)
        self.mu = max(self.mu * self.rate, 1e-6)
        return self.mu < 1e10

    def decrease(self) -> None:
        self.rate = min(self.rate / 1.6, 1 / 1.6)
        self.mu = self.mu * self.rate if self.mu > 1e-6 else 0.0


class ILQR(Planner):
    """Linearise along the path, solve that LQR problem, step towards its answer, and repeat."""

    iterations: Count | None = None  # from each start; by default until converged or out of budget
    tolerance: NonNegative = (
        1e-8  # converged when a step promises less than this share of the return
    )
    regularisation: NonNegative = 0.0  # the first mu
    line_search: bool = True  # False takes every full step, for better or worse
    feedback: bool = True  # False plays the nominal actions
    restarts: Whole = 2
    warm_start: bool = True

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        best = self.optimise(problem, self.first_path(problem, x, previous))
        for _ in range(self.restarts):
            if problem.remaining < problem.path_cost + self.iteration_cost(problem):
                break
            knots = problem.actions.sample(rng, 1, min(4, problem.horizon))[0]
            start = problem.simulate(x, resample(problem, knots, problem.horizon))
            other = self.optimise(problem, start)
            if other.path.total > best.path.total or np.isnan(best.path.total):
                best = other
        if np.isnan(best.path.total):
            raise PlanningError("every rollout gave NaN; look at the dynamics and the reward")
        return best if self.feedback else Feedback(problem, best.path)

    def first_path(self, problem: Problem, x: Array, previous: Plan | None) -> Trajectory:
        """The previous plan moved on, with its feedback absorbing any surprise since."""
        if not (previous and self.warm_start):
            return problem.simulate(x, problem.rest())
        if not isinstance(previous, Feedback):
            return problem.simulate(x, previous.shifted(problem))
        gone = problem.t - previous.start
        ahead = previous.states[gone:], previous.gains[gone:]
        return problem.simulate(x, previous.shifted(problem), *ahead)

    def optimise(self, problem: Problem, path: Trajectory) -> Feedback:
        """Climb from this path to a local optimum."""
        plan, damping = Feedback(problem, path), Damping(self.regularisation)
        for _ in range(self.iterations or 10_000):
            problem.show(path)
            if problem.remaining < self.iteration_cost(problem) or not np.isfinite(path.total):
                break
            expansion = problem.expand(path.states[:-1], path.actions, path.states[1:])
            limits = problem.actions.low - path.actions, problem.actions.high - path.actions
            while True:
                if law := backward_pass(expansion, mu=damping.mu, limits=limits):
                    promised = -law.change.sum()
                    if promised <= self.tolerance * abs(path.total):
                        return Feedback(problem, path, law.K)
                    if better := self.forward_pass(problem, path, law):
                        break
                    plan = Feedback(problem, path, law.K)
                if problem.remaining < problem.path_cost or not damping.increase():
                    return plan
            damping.decrease()
            path, plan = better, Feedback(problem, better, law.K)
        return plan

    def forward_pass(self, problem: Problem, path: Trajectory, law: Law) -> Trajectory | None:
        """The first of ever shorter steps that gains a fair part of what it promised."""
        for alpha in STEP_LENGTHS:
            if problem.remaining < problem.path_cost:
                break
            actions = problem.padded(path.actions + alpha * law.k)
            trial = problem.simulate(path.states[0], actions, path.states, law.K)
            promised = -alpha * (law.change[0] + alpha * law.change[1])
            if trial.total - path.total > 0.01 * promised or not self.line_search:
                return trial
        return None

    def iteration_cost(self, problem: Problem) -> int:
        """The Jacobians along a path, and one try at a step."""
        return (problem.nx + problem.nu + 1) * problem.path_cost

    @property
    def sized(self) -> bool:
        return self.iterations is not None

    def unsupported(self, problem: Problem) -> str | None:
        least = problem.path_cost + self.iteration_cost(problem)
        return needs_continuous(problem) or too_small(problem, least)

    def candidate_cost(self, problem: Problem) -> int:
        return problem.path_cost

    def memory(self, problem: Problem) -> float:
        return 80.0 * problem.horizon * (problem.nx + problem.nu) ** 2
