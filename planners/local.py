"""What the planners that climb by derivatives share: starts, restarts and prices."""

from collections.abc import Iterator

import numpy as np

from models.rollouts import Trajectory
from planners.plan import Feedback, Plan
from planners.planner import Planner, needs_derivatives, too_small
from planners.problem import ALL_NAN, PlanningError, Problem
from planners.sampler import resample
from tasks.settings import Array, Count, NonNegative, Whole


class Derivative(Planner):
    """A planner that pays for Jacobians."""

    iterations: Count | None = None  # from each start; by default, until converged or out of budget
    tolerance: NonNegative = 1e-8  # the share of the return that a step must promise
    warm_start: bool = True

    def iteration_cost(self, problem: Problem) -> int:
        """The Jacobians along a path, and one try at a step."""
        return (problem.nx + problem.nu + 1) * problem.path_cost

    @property
    def sized(self) -> bool:
        return self.iterations is not None

    def unsupported(self, problem: Problem) -> str | None:
        least = problem.path_cost + self.iteration_cost(problem)
        return needs_derivatives(problem) or too_small(problem, least)

    def candidate_cost(self, problem: Problem) -> int:
        return problem.path_cost

    def memory(self, problem: Problem) -> float:
        return 80.0 * problem.horizon * (problem.nx + problem.nu) ** 2


class Local(Derivative):
    """A planner that improves one path at a time."""

    restarts: Whole = 2  # from random actions, while budget is left

    tuning = {"restarts": (0, 1, 2, 4)}

    def optimise(self, problem: Problem, path: Trajectory) -> Feedback:
        """Climb from this path to a local optimum."""
        raise NotImplementedError

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        best = self.optimise(problem, carried_on(problem, x, previous if self.warm_start else None))
        for _ in range(self.restarts):
            if problem.remaining < problem.path_cost + self.iteration_cost(problem):
                break
            other = self.optimise(problem, random_path(problem, x, rng))
            if other.path.total > best.path.total or np.isnan(best.path.total):
                best = other
        if np.isnan(best.path.total):
            raise PlanningError(ALL_NAN)
        return best

    def while_affordable(self, problem: Problem, path: Trajectory) -> Iterator[int]:
        """Counts the iterations from this start."""
        problem.show(path)
        for iteration in range((self.iterations or 10_000) if np.isfinite(path.total) else 0):
            if problem.remaining < self.iteration_cost(problem):
                return
            yield iteration


def random_path(problem: Problem, x: Array, rng: np.random.Generator) -> Trajectory:
    """Smooth random actions, since white noise cancels itself out and goes nowhere."""
    knots = problem.actions.sample(rng, 1, min(4, problem.horizon))[0]
    return problem.simulate(x, resample(problem, knots, problem.horizon))


def carried_on(problem: Problem, x: Array, previous: Plan | None) -> Trajectory:
    """The previous plan from here, with its feedback absorbing any surprise since; or rest."""
    if not isinstance(previous, Feedback):
        return problem.simulate(x, previous.shifted(problem) if previous else problem.rest())
    gone = problem.t - previous.start
    return problem.simulate(
        x, previous.shifted(problem), previous.states[gone:], previous.gains[gone:]
    )
