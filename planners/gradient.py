"""First-order shooting: projected gradient descent on the actions, by the adjoint method.

An early action moves every later state and a late one hardly any, so one step size suits none of
them. This planner is here to show that; iLQR's backward pass is the cure.
"""

import numpy as np

from models.dynamics import Expansion
from models.rollouts import Trajectory
from planners.local import Local
from planners.plan import Feedback
from planners.problem import Problem
from tasks.settings import Array, Count, Positive


def adjoint(expansion: Expansion) -> Array:
    """The gradient of the total cost with respect to each action, [T, nu]."""
    F, g, _ = expansion
    nx, n, T = F.shape
    slopes = np.zeros((T + 1, n))  # the first nx of a row are that step's costate
    for t in reversed(range(T)):
        slopes[t] = g[:, t] + slopes[t + 1, :nx] @ F[:, :, t]
    return slopes[:T, nx:]


class Gradient(Local):
    """Gradient descent on the actions, with a backtracking line search."""

    first_step: Positive = 0.25  # the largest change to an action, in half-ranges
    most_iterations: Count = 30  # from each start, unless `iterations` is given

    tuning = Local.tuning | {"first_step": (0.03, 0.1, 0.25, 0.5, 1.0, 2.0)}

    def optimise(self, problem: Problem, path: Trajectory) -> Feedback:
        space, rate = problem.actions, 0.0
        for iteration in self.while_affordable(problem, path):
            slope = adjoint(problem.expand(path.states[:-1], path.actions, path.states[1:]))
            if not 0 < np.abs(slope * space.scale).max() < np.inf:
                break
            rate = 2 * rate or self.first_step / np.abs(slope * space.scale).max()
            while True:
                actions = space.clip(path.actions - rate * space.scale**2 * slope)
                promised = np.vdot(slope, path.actions - actions)
                if (
                    promised <= self.tolerance * abs(path.total)
                    or problem.remaining < problem.path_cost
                ):
                    return Feedback(problem, path)
                trial = problem.simulate(path.states[0], problem.padded(actions))
                if trial.total - path.total > 1e-4 * promised:  # Armijo's condition
                    break
                rate /= 3
            path = trial
            problem.show(path)
            if iteration + 1 == (self.iterations or self.most_iterations):
                break
        return Feedback(problem, path)
