"""Direct transcription: states and actions are both unknowns, and the dynamics are constraints.

Sequential quadratic programming with an exact penalty (Nocedal and Wright 2006, chapter 18). Each
step touches only its neighbours, so SciPy solves the optimality conditions as a banded system.
Departure: the Hessian is the cost's alone, with negative curvature mirrored (Gauss-Newton).
"""

from typing import Any, NamedTuple

import numpy as np

from models.rollouts import Trajectory
from planners.banded import newton_step
from planners.local import Derivative, carried_on, random_path
from planners.plan import OpenLoop, Plan
from planners.problem import ALL_NAN, PlanningError, Problem
from tasks import InputError
from tasks.linear import as_matrix
from tasks.settings import Array, Count, Whole


class Iterate(NamedTuple):
    """A path that need not obey the dynamics."""

    states: Array  # [T + 1, nx]
    actions: Array  # [T, nu]
    arrivals: Array  # [T, nx]: where each step really leads
    defects: Array  # [T, nx]: arrivals less the next states
    cost: float

    @classmethod
    def of(cls, path: Trajectory) -> "Iterate":
        return cls(path.states, path.actions, path.states[1:], 0 * path.states[1:], -path.total)

    @property
    def feasible(self) -> bool:
        return bool(np.abs(self.defects).max(initial=0) < 1e-3)

    def merit(self, penalty: Array) -> float:
        return self.cost + float((penalty * np.abs(self.defects)).sum())


class Transcribed(OpenLoop):
    def __init__(self, problem: Problem, iterate: Iterate) -> None:
        super().__init__(problem, problem.padded(iterate.actions))
        self.iterate = iterate


class Collocation(Derivative):
    """Optimise states and actions together, from a state path that need not be feasible."""

    guess: Any = "line"  # "line" to the equilibrium, "rollout", or the states at even times
    most_iterations: Count = 50  # unless `iterations` is given
    restarts: Whole = 0  # from random actions, once it has a feasible path

    tuning = {"guess": ("line", "rollout"), "most_iterations": (5, 10, 50), "restarts": (0, 1)}

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        best = self.solve(
            problem, self.first_iterate(problem, x, previous if self.warm_start else None)
        )
        for _ in range(self.restarts if best.feasible else 0):
            if problem.remaining < problem.path_cost + self.iteration_cost(problem):
                break
            other = self.solve(problem, Iterate.of(random_path(problem, x, rng)))
            best = other if other.feasible and other.cost < best.cost else best
        if np.isnan(best.cost):
            raise PlanningError(ALL_NAN)
        return Transcribed(problem, best)

    def solve(self, problem: Problem, now: Iterate) -> Iterate:
        penalty, mu = np.zeros(problem.nx), 0.0
        for _ in range(
            (self.iterations or self.most_iterations) if np.isfinite(now.merit(penalty)) else 0
        ):
            problem.show(Trajectory(now.states, now.actions, -now.cost))
            if problem.remaining < self.iteration_cost(problem) or mu > 1e8:
                break
            expansion = problem.expand(now.states[:-1], now.actions, now.arrivals)
            limits = problem.actions.low - now.actions, problem.actions.high - now.actions
            dx, du, multipliers = newton_step(expansion, now.defects, limits, mu)
            wanted = 1.5 * np.abs(multipliers).max(axis=0)
            penalty = np.maximum(wanted, (penalty + wanted) / 2)  # Powell's rule
            slope = np.vdot(expansion.g.T, np.hstack([dx[:-1], du]))
            promised = now.merit(penalty) - now.cost - slope
            if not promised > self.tolerance * abs(now.cost):
                break
            for alpha in 0.5 ** np.arange(min(8, problem.remaining / problem.path_cost // 1)):
                actions = problem.actions.clip(now.actions + alpha * du)
                trial = evaluate(problem, now.states + alpha * dx, actions)
                if now.merit(penalty) - trial.merit(penalty) > 1e-4 * alpha * promised:
                    now = trial
                    break
            mu = mu / 10 if alpha == 1 else max(mu / alpha, 1e-4)
        return now

    def first_iterate(self, problem: Problem, x: Array, previous: Plan | None) -> Iterate:
        H = problem.horizon
        given = not isinstance(self.guess, str)
        if isinstance(previous, Transcribed) and not problem.can_end:
            kept = np.minimum(np.arange(H) + problem.t - previous.start + 1, len(previous.actions))
            return evaluate(
                problem, np.vstack([x, previous.iterate.states[kept]]), previous.shifted(problem)
            )
        line = not given and self.guess == "line" and problem.equilibrium is not None
        if previous or not (given or (line and not problem.can_end)):
            return Iterate.of(carried_on(problem, x, previous))  # which finds any early end
        points = np.array(
            self.guess if given else [x, x + problem.difference(np.asarray(problem.equilibrium), x)]
        )
        times = np.linspace(0, H, len(points))
        states = np.column_stack([np.interp(range(1, H + 1), times, column) for column in points.T])
        return evaluate(problem, np.vstack([x, states]), problem.rest())

    def validate(self) -> None:
        named = isinstance(self.guess, str)
        if (
            self.guess not in ("line", "rollout")
            if named
            else as_matrix("guess", self.guess).ndim != 2
        ):
            raise InputError("collocation: guess must be 'line', 'rollout' or a list of states")

    def unsupported(self, problem: Problem) -> str | None:
        if not isinstance(self.guess, str) and np.shape(self.guess)[1] != problem.nx:
            return f"needs a guess whose states have {problem.nx} coordinates"
        return super().unsupported(problem)

    def memory(self, problem: Problem) -> float:
        return 4 * super().memory(problem)


def evaluate(problem: Problem, states: Array, actions: Array) -> Iterate:
    """All steps at once, each from its own guessed state."""
    arrivals, rewards, done = problem.step(
        states[:-1], actions, problem.t + np.arange(len(actions))
    )
    problem.meter.candidates += 1
    cost = np.inf if done[:-1].any() else -rewards.sum()
    return Iterate(states, actions, arrivals, problem.difference(arrivals, states[1:]), cost)
