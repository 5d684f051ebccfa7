"""Iterative LQR (Li and Todorov 2004). Equation numbers follow Tassa et al. (2012).

The backward pass is the Riccati step of `lqr.py`, with the action limits of Tassa et al. (2014).

Departures: mu and the tolerance are relative to the problem's own scales, so units do not matter.
Mu changes by fixed factors, and carries over from one decision to the next.
With budget to spare, the search starts again from random actions (`restarts`) and keeps the better
path. That gets it off a stationary start, like a hanging pole.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from models.dynamics import Derivatives, Trajectory
from planners.lqr import backward_pass
from planners.plan import Feedback, Plan
from planners.problem import Problem
from planners.trajopt.backward import Solution
from planners.trajopt.local import Local, step_lengths
from planners.trajopt.regularisation import Regularisation
from planners.trajopt.scales import negligible, unit_regularisation
from tasks.settings import Array, NonNegative

Backward = Callable[..., Solution | None]


class ILQR(Local):
    """Linearise along the path, solve that LQR problem, step towards its answer, and repeat."""

    step: Literal["line-search", "trust-region", "full"] = "line-search"  # "full" takes every step
    regularisation: NonNegative = 0.0  # the first mu, relative to the scale of the cost
    feedback: bool = True  # False plays the nominal actions

    tuning = Local.tuning | {
        "step": ("line-search", "trust-region"),
        "regularisation": (0.0, 1e-3, 0.1, 1.0),
    }

    def prepare(self, problem: Problem, x: Array) -> None:
        super().prepare(problem, x)
        states, actions, _ = problem.simulate(x, problem.rest())
        d = problem.differentiate(states[:-1], actions, states[1:])
        unit_regularisation(problem, d, states)  # which a search needs only once a step has failed

    def optimise(
        self, problem: Problem, path: Trajectory, previous: Plan | None = None
    ) -> Feedback:
        K, regularisation = None, Regularisation(getattr(previous, "mu", self.regularisation))
        if self.step == "trust-region":
            regularisation.radius = 1.0
        for _ in self.while_affordable(problem, path):  # at most `iterations` times
            d = problem.differentiate(path.states[:-1], path.actions, path.states[1:])
            better, K = self.improve(problem, path, d, regularisation, K)
            if better is None:
                break
            path = better
            problem.show(path)
        plan = Feedback(problem, path, K, self.feedback)
        plan.mu = min(regularisation.mu, 1.0)
        return plan

    def improve(
        self, problem: Problem, path: Trajectory, d: Derivatives, regularisation: Regularisation,
        K: Array | None = None,
    ) -> tuple[Trajectory | None, Array | None]:  # fmt: skip
        """Backward and forward passes, with a larger mu each time, until a step improves.

        Gives the better path, or None once converged, and the latest gains.
        """
        backward, space = self.backward(problem, path, d), problem.actions
        limits, raised = (path.actions, space.low, space.high), False
        while problem.remaining >= problem.path_cost and not problem.out_of_time:
            # mu is relative to the cost's curvature. No solution means Q_uu + mu was not definite.
            mu = regularisation.mu
            mu_I = mu * unit_regularisation(problem, d, path.states) if mu else None
            solution = backward(mu=mu_I, limits=limits, keep_Q=False)
            usable = solution and regularisation.within_region(solution.k, space)
            if solution and usable:
                K = solution.K
                if solution.expected_improvement(1.0) <= negligible(d, self.tolerance):
                    if raised or not mu:
                        break  # converged
                    regularisation.decrease()  # it may be mu alone that keeps the step short
                    continue
                if better := self.forward_pass(problem, path, solution, regularisation):
                    return better, K
            raised = True
            if not regularisation.increase(step_failed=bool(usable)):
                break
        return None, K

    def backward(self, problem: Problem, path: Trajectory, d: Derivatives) -> Backward:
        """iLQR leaves out the second derivatives of the dynamics."""
        return partial(backward_pass, d)

    def forward_pass(
        self, problem: Problem, path: Trajectory, solution: Solution, regularisation: Regularisation
    ) -> Trajectory | None:
        """The first of ever shorter steps that gains some of its expected improvement."""
        k, K = solution.k, solution.K
        for alpha in step_lengths(problem, 8 if self.step == "line-search" else 1):
            # u = u + alpha k - K (x_new - x)  (12)
            actions = problem.padded(path.actions + alpha * k)
            trial = problem.simulate(path.states[0], actions, path.states, K)
            z = (trial.total - path.total) / solution.expected_improvement(alpha)  # (13)
            regularisation.resize_region(k, problem.actions, z)
            if z > 0.01 or (self.step == "full" and np.isfinite(trial.total)):
                regularisation.after_step(alpha)
                return trial
        return None
