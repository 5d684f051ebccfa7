"""`optimal`: the true optimum over the whole episode, where it can be computed.

It is a reference and no competitor: it reads the task itself, unmetered, and has no horizon.
"""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from models import Dynamics
from planners.plan import Plan
from planners.planner import Planner
from planners.problem import Problem
from planners.reference import exact, grid
from planners.trajopt.riccati import solve_lqr
from tasks import Discrete, Linear, Task
from tasks.constraints import Constraints
from tasks.settings import Array

Policy = Callable[[int, Array], Array]
RICCATI = "exact, by the Riccati recursion"
FINITE = "exact, by dynamic programming"
GRID = "approximate, by value iteration on a grid"


def method(task: Task) -> str | None:
    """How the optimum of this task is found, if it can be."""
    if Constraints.of(task):
        return None
    if type(task) is Linear and task.limit is None:
        return RICCATI
    if task.states and isinstance(task.actions, Discrete):
        return FINITE if task.noise_size <= 1 and task.states * task.steps <= 10**6 else None
    small = task.size == 2 and task.actions.size <= 2 and task.steps <= 1000
    return GRID if small and task.bounds and not (task.noise_size or task.time_varying) else None


# A policy lasts as long as the bound model, so a sweep solves once and an edited task again.
_policies: WeakKeyDictionary[Dynamics, Policy] = WeakKeyDictionary()


def _policy(task: Task) -> Policy:
    steps = task.steps
    if isinstance(task, Linear) and method(task) == RICCATI:
        A, B, Q, R, Qf = task.system
        K = solve_lqr(A, B, Q, R, horizon=steps, Qf=Qf).K
        return lambda t, x: -K[t] @ x
    return exact.Solver(task).action if method(task) == FINITE else grid.Solver(task).action


class OptimalPlan(Plan):
    def __init__(self, problem: Problem, policy: Policy) -> None:
        super().__init__(problem)
        self.policy = policy

    def action(self, t: int, x: Array) -> Array:
        """A run without end always has the task's whole `steps` ahead."""
        return self.policy(t if self.problem.steps < np.inf else 0, x)


class Optimal(Planner):
    """The true optimum, unmetered: Riccati, exact dynamic programming, or a grid."""

    takes_proposals = False

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        if problem._model not in _policies:
            _policies[problem._model] = _policy(problem._task)
        return OptimalPlan(problem, _policies[problem._model])

    def unsupported(self, problem: Problem) -> str | None:
        if problem.time_varying and problem.steps == np.inf:
            return "needs an episode that ends, on a task that changes with t"
        if method(problem._task):
            return None
        if problem.constraints:
            return "cannot honour constraints"
        return "needs an unconstrained linear task, a finite one, or two states with `bounds`"
