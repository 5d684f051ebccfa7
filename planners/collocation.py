"""Direct transcription: states and actions are both unknowns, and the dynamics are constraints.

Sequential quadratic programming with elastic constraints and a line search (Nocedal and Wright
2006, algorithms 18.3 and 18.5). `trajopt/subproblem.py` poses each quadratic program, and
`trajopt/interior.py` solves it by an interior-point method on the Riccati recursion.

Departures: the Hessian is the cost's alone (Gauss-Newton) until that has proved slow. The merit
function treats the defects by an augmented Lagrangian, which does not suffer the Maratos effect.
The last step is simulated with feedback, so a plan is judged by what it would really do. On a small
budget every step is, as there would be no time to close the defects.
"""

from typing import Any

import numpy as np

from models.dynamics import Trajectory
from planners.plan import Feedback, Plan
from planners.problem import Problem
from planners.trajopt.iterate import Iterate
from planners.trajopt.lagrangian import Ranked, judged
from planners.trajopt.local import Derivative, best_of, step_lengths, warm_start
from planners.trajopt.subproblem import Subproblem
from tasks import InputError
from tasks.linear import as_matrix
from tasks.settings import Array, Count, Whole

TIME_TO_CLOSE = 30  # iterations; a budget with room for fewer opens no defects


class Transcribed(Ranked):
    """A simulated path, and what the next decision carries on from."""

    subproblem: Subproblem
    unfinished: Feedback | None = None  # where the search stands, if that is not this path

    def __init__(self, problem: Problem, path: Trajectory, gains: Array | None = None) -> None:
        super().__init__(problem, path, gains)
        self.rank = judged(problem, path).rank if problem.constraints else (0, 0, path.total)


class Collocation(Derivative):
    """Optimise states and actions together, from a state path that need not be feasible."""

    guess: Any = "rollout"  # of rest; or "line" to the equilibrium, or the states at even times
    most_iterations: Count = 100  # unless `iterations` is given
    restarts: Whole = 2  # from random actions, while budget is left
    hessians: bool = True  # of the dynamics, once convergence is slow and if the budget is ample

    tuning = {"guess": ("line", "rollout"), "most_iterations": (5, 10, 100), "restarts": (0, 1, 2)}

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        previous = previous if self.warm_start else None
        start, earlier, first = Transcribed(problem, warm_start(problem, x, previous)), None, None
        affordable = problem.remaining >= problem.path_cost + self.iteration_cost(problem)
        if isinstance(previous, Transcribed):
            start.gains, earlier = previous.gains[problem.t - previous.start :], previous.subproblem
            if previous.unfinished and affordable:
                first = Iterate.of(problem, previous.unfinished.followed(problem, x))
        elif not previous and affordable:
            first = Iterate.guessed(problem, x, self.guess)
        plans = [self.solve(start, first, earlier)]
        for path in self.random_starts(problem, x, rng, self.restarts):
            plans.append(self.solve(Transcribed(problem, path)))
        return best_of(plans)

    def prepare(self, problem: Problem, x: Array) -> None:
        super().prepare(problem, x)
        if self.hessians:
            problem.hessians(x[None], problem.rest()[:1])

    def solve(
        self, start: Transcribed, first: Iterate | None = None, earlier: Subproblem | None = None
    ) -> Transcribed:
        """The best of the start and of the paths that are simulated on the way from `first`."""
        problem, plans, cost = start.problem, [start], self.iteration_cost(start.problem)
        now = first if first and first.finite else Iterate.of(problem, start.path)
        subproblem, step = Subproblem(problem, earlier), None
        hurried = problem.remaining < TIME_TO_CLOSE * cost

        def simulated(states: Array, actions: Array, K: Array | None) -> Iterate:
            path = problem.simulate(start.states[0], problem.padded(actions), states, K)
            plans.append(Transcribed(problem, path, K))
            return Iterate.of(problem, path)

        problem.show(now.path)
        for _ in range((self.iterations or self.most_iterations) if now.finite else 0):
            if problem.remaining < cost or (step and step.converged):
                break
            # Solve the quadratic program (18.12).
            exact = self.hessians and subproblem.needs_hessians(now, cost)
            step = subproblem.solve(now, exact, self.tolerance)

            # Backtrack until the merit falls (18.28).
            merit, alpha = step.merit(now), 0.0
            for alpha in step_lengths(problem, 1 if step.converged else 8):
                states = now.states[:-1] + alpha * step.dx
                actions = problem.actions.clip(now.actions + alpha * step.du)
                last = step.converged or problem.remaining < 2 * problem.path_cost
                if last or (hurried and now.closed):
                    trial = simulated(states, actions, step.K)
                else:
                    trial = Iterate.evaluated(problem, states, actions)
                if (lower := step.merit(trial)) < merit - 1e-4 * alpha * max(step.decrease, 0):
                    now, merit = trial, lower
                    problem.show(now.path)
                    break
            subproblem.adapt(alpha, abs(merit - step.expected))

        # A search that was cut short is judged where it stands, and the next decision goes on.
        unfinished = Feedback(problem, now.path, step.K) if step and not step.converged else None
        unseen = all(plan.states is not now.states for plan in plans)
        if unfinished and unseen and problem.remaining >= problem.path_cost:
            simulated(now.states, now.actions, unfinished.gains)
        best = best_of(plans) if len(plans) > 1 else start
        best.subproblem = subproblem
        best.unfinished = None if now.states is best.states else unfinished
        return best

    def validate(self) -> None:
        if isinstance(self.guess, str):
            understood = self.guess in ("line", "rollout")
        else:
            understood = as_matrix("guess", self.guess).ndim == 2
        if not understood:
            raise InputError("collocation: guess must be 'line', 'rollout' or a list of states")

    def unsupported(self, problem: Problem) -> str | None:
        if not isinstance(self.guess, str) and np.shape(self.guess)[1] != problem.nx:
            return f"needs a guess whose states have {problem.nx} coordinates"
        return super().unsupported(problem)
