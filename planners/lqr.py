"""The linear-quadratic regulator. Symbols and equation numbers follow Tassa et al. (2012).

A step has dynamics x' = A x + B u + c, and a cost l with gradient (l_x, l_u) and Hessian
(l_xx, l_ux, l_uu). V is the cost-to-go, and the policy is u = k - K x, so K has the textbook's sign
and not the paper's. iLQR and DDP use the same Riccati step.

Departure: the cost-to-go ignores the action limits, but the action that is played is the best one
within them, rather than the free one clipped.
"""

import numpy as np
from numpy.linalg import solve

from models.dynamics import Trajectory
from planners.plan import Plan
from planners.planner import Planner, needs_derivatives, too_small
from planners.problem import PlanningError, Problem
from planners.trajopt.backward import BackwardPass, Solution
from planners.trajopt.boxqp import box_qp
from planners.trajopt.scales import unit_regularisation
from tasks.settings import Array

Arrays = tuple[Array, ...]


def riccati_step(
    F: Array, g: Array, H: Array, c: Array, V_x: Array, V_xx: Array, mu: Array
) -> Arrays:
    """From the cost-to-go after a step to the gains and the cost-to-go before it."""
    A, B, l_x, l_u, l_xx, l_ux, l_uu = blocks(F, g, H)
    V_x = V_x + V_xx @ c  # the slope of V at x' = c
    VA, VB = V_xx @ A, V_xx @ B

    Q_x = l_x + A.T @ V_x  # (5a)
    Q_u = l_u + B.T @ V_x  # (5b)
    Q_xx = l_xx + A.T @ VA  # (5c)
    Q_uu = l_uu + B.T @ VB  # (5d)
    Q_ux = l_ux + B.T @ VA  # (5e)

    k = -solve(Q_uu + np.diag(mu), Q_u)  # (6), regularised as in (9)
    K = solve(Q_uu + np.diag(mu), Q_ux)

    V_x, V_xx, *dV = cost_to_go(Q_x, Q_u, Q_xx, Q_ux, Q_uu, k, K)
    return k, K, V_x, V_xx, *dV, Q_x, Q_u, Q_xx, Q_ux, Q_uu


def cost_to_go(
    Q_x: Array, Q_u: Array, Q_xx: Array, Q_ux: Array, Q_uu: Array, k: Array, K: Array
) -> Arrays:
    """Put u = k - K x into Q. This holds for any gains, such as those that respect limits."""
    dV = k @ Q_u, k @ Q_uu @ k / 2  # (11a), in its two parts
    V_x = Q_x + Q_ux.T @ k - K.T @ (Q_u + Q_uu @ k)  # (11b)
    V_xx = Q_xx + K.T @ (Q_uu @ K - 2 * Q_ux)  # (11c), once it is made symmetric
    return V_x, (V_xx + V_xx.T) / 2, *dV


def blocks(F: Array, g: Array, H: Array) -> Arrays:
    """F = [A B], and the cost's gradient g and Hessian H, are in z = (x, u)."""
    x, u = slice(None, len(F)), slice(len(F), None)
    return F[:, x], F[:, u], g[x], g[u], H[x, x], H[u, x], H[u, u]


# The step for t = T - 1 down to 0. It gives None if Q_uu + mu is not positive definite.
backward_pass = BackwardPass(riccati_step, cost_to_go)


class LQR(Planner):
    """Linearise once about the equilibrium, and solve the Riccati recursion."""

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        if plan := regulate(problem, np.asarray(problem.equilibrium, dtype=float), previous):
            return plan
        raise PlanningError("the model has no finite quadratic expansion at the equilibrium")

    def unsupported(self, problem: Problem) -> str | None:
        if reason := needs_derivatives(problem):
            return reason
        if problem.constraints:
            return "cannot honour constraints"
        if problem.equilibrium is None:
            return "needs a task with an equilibrium"
        return too_small(problem, regulation_cost(problem))

    def candidate_cost(self, problem: Problem) -> int:
        return problem.path_cost


def regulate(problem: Problem, point: Array, previous: Plan | None = None) -> "Regulator | None":
    """The regulator about this state and the rest action; None if it is not finite."""
    if isinstance(previous, Regulator) and problem.same_as(previous.problem):
        return Regulator(problem, point, previous.solution, previous.mu)

    # Where time does not matter, one step stands for all but the last, which may earn more.
    times = np.arange(problem.horizon)
    if not problem.time_varying:
        times[:-1] = 0
    times, of_step = np.unique(problem.t + times, return_inverse=True)
    x, u = np.tile(point, (len(times), 1)), problem.rest()[: len(times)]
    x_next = problem.step(x, u, times).x_next
    d = problem.differentiate(x, u, x_next, times)
    d = d._replace(F=d.F[of_step], g=d.g[of_step], H=d.H[of_step])
    c = problem.difference(x_next, x)[of_step]
    if not np.isfinite(d.cost).all():
        return None

    unit = unit_regularisation(problem, d, x)
    for mu in 0.0, *10.0 ** np.arange(-7, 9):  # only a cost that is not convex needs any
        if solution := backward_pass(d, c=c, mu=mu * unit):
            return Regulator(problem, point, solution, mu * unit)
    return None


def regulation_cost(problem: Problem) -> int:
    points = problem.horizon if problem.time_varying else min(2, problem.horizon)
    return points * problem.path_cost // problem.horizon * (1 + problem.input_size)


class Regulator(Plan):
    """Picks the action with the least cost-to-go, wherever the state is."""

    def __init__(self, problem: Problem, point: Array, solution: Solution, mu: Array) -> None:
        super().__init__(problem)
        self.point, self.solution, self.mu = point, solution, mu

    def action(self, t: int, x: Array) -> Array:
        h, s, space = t - self.start, self.solution, self.problem.actions
        slope = s.Q_u[h] + s.Q_ux[h] @ self.problem.difference(x, self.point)
        limits = space.low - space.rest, space.high - space.rest
        return space.clip(space.rest + box_qp(s.Q_uu[h] + np.diag(self.mu), slope, *limits))

    def simulate(self, x: Array) -> Trajectory:
        """Nearly its path, and quickly: the free policy, clipped."""
        problem, nominal = self.problem, np.tile(self.point, (self.problem.horizon, 1))
        return problem.simulate(x, problem.rest() + self.solution.k, nominal, self.solution.K)
