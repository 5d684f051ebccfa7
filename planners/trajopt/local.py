"""What the planners that climb by derivatives share: starts, restarts and costs."""

from collections.abc import Iterable, Iterator
from math import isfinite, isnan
from typing import TypeVar

import numpy as np

from models.dynamics import Trajectory
from models.kernels.jit import compiled
from planners.lqr import regulate, regulation_cost
from planners.plan import Feedback, Plan
from planners.planner import Planner, needs_derivatives, too_small
from planners.problem import ALL_NAN, PlanningError, Problem
from planners.sampling.splines import resample
from planners.trajopt.lagrangian import constrained
from tasks.settings import Array, Count, NonNegative, Whole

Found = TypeVar("Found", bound=Plan)


class Derivative(Planner):
    """A planner that evaluates Jacobians."""

    iterations: Count | None = None  # from each start; by default, until converged or out of budget
    tolerance: NonNegative = (
        1e-8  # the least expected improvement, as a share of the rewards' spread
    )
    warm_start: bool = True

    def iteration_cost(self, problem: Problem) -> int:
        """The Jacobians along a path, and one try at a step."""
        return (problem.input_size + 1) * problem.path_cost

    def random_starts(
        self, problem: Problem, x: Array, rng: np.random.Generator, most: int
    ) -> Iterator[Trajectory]:
        """While affordable. The actions are smooth, since white noise cancels itself out."""
        for _ in range(most):
            if problem.remaining < problem.path_cost + self.iteration_cost(problem):
                return
            knots = problem.actions.sample(rng, 1, min(4, problem.horizon))[0]
            yield problem.simulate(x, resample(problem, knots, problem.horizon))

    @property
    def sized(self) -> bool:
        return self.iterations is not None

    def unsupported(self, problem: Problem) -> str | None:
        least = problem.path_cost + self.iteration_cost(problem)
        return needs_derivatives(problem) or too_small(problem, least)

    def candidate_cost(self, problem: Problem) -> int:
        return problem.path_cost

    def prepare(self, problem: Problem, x: Array) -> None:
        with problem.at_most(4 * (problem.path_cost + self.iteration_cost(problem))):
            self.plan(problem, x, None, np.random.default_rng(0))


class Local(Derivative):
    """A planner that improves one path at a time."""

    restarts: Whole = 1  # from random actions, while budget is left

    tuning = {"restarts": (0, 1, 2, 4)}

    def optimise(
        self, problem: Problem, path: Trajectory, previous: Plan | None = None
    ) -> Feedback:
        """Climb to a local optimum from this path, which may be what is left of a previous plan."""
        raise NotImplementedError

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        previous = previous if self.warm_start else None
        first = self.solve(problem, warm_start(problem, x, previous), previous)
        starts = self.random_starts(problem, x, rng, self.restarts)
        return best_of([first, *(self.solve(problem, path) for path in starts)])

    def solve(self, problem: Problem, path: Trajectory, previous: Plan | None = None) -> Feedback:
        if not problem.constraints:
            return self.optimise(problem, path, previous)
        return constrained(self.optimise, problem, path, previous, self.iteration_cost(problem))

    def while_affordable(
        self, problem: Problem, path: Trajectory, most: int = 10_000
    ) -> Iterator[int]:
        """Counts the iterations from this start."""
        problem.show(path)
        cost = self.iteration_cost(problem)
        for iteration in range((self.iterations or most) if isfinite(path.total) else 0):
            if problem.remaining < cost:
                return
            yield iteration


def best_of(plans: Iterable[Found]) -> Found:
    """The first of the plans with the least violation, and then the highest return."""
    best = max(
        plans, key=lambda plan: (not isnan(plan.path.total), getattr(plan, "rank", plan.path.total))
    )
    if isnan(best.path.total):
        raise PlanningError(ALL_NAN)
    return best


def step_lengths(problem: Problem, most: int = 8) -> Iterator[float]:
    """1, 1/2, 1/4 and so on, while another try is affordable."""
    for halvings in range(most):
        if problem.remaining >= problem.path_cost:
            yield 0.5**halvings


def warm_start(problem: Problem, x: Array, previous: Plan | None) -> Trajectory:
    """The previous plan from here, or rest.

    If that explodes, as an unstable system does, LQR about this state may hold it.
    """
    if isinstance(previous, Feedback):
        path = previous.followed(problem, x)
    else:
        path = problem.simulate(x, previous.shifted(problem) if previous else problem.rest())
    if isfinite(path.total) and (previous or not _explodes(path.states)):
        return path
    affordable = problem.remaining >= regulation_cost(problem) + problem.path_cost
    if affordable and (regulator := regulate(problem, x)):
        held = regulator.simulate(x)
        return path if isnan(held.total) or held.total < path.total else held
    return path


@compiled
def _explodes(states: Array) -> bool:
    """Whether some coordinate ends a thousand times as far off as it got in the first half."""
    for path in states.T:
        half_way = 0.0
        for value in path[: len(path) // 2 + 1]:
            half_way = max(half_way, abs(value - path[0]))
        if 0 < 1e3 * half_way < abs(path[-1] - path[0]):
            return True
    return False
