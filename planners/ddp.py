"""Differential dynamic programming (Mayne 1966): iLQR, plus the curvature of the dynamics.

That makes it Newton's method, which converges quadratically, at a higher cost an iteration.
"""

from functools import partial

import numpy as np

from models.dynamics import Derivatives, Trajectory
from planners.ilqr import ILQR, Backward
from planners.lqr import cost_to_go, riccati_step
from planners.problem import Problem
from planners.trajopt.backward import BackwardPass
from tasks.settings import Array


def second_order(l_zz: Array, V_x: Array, f_zz: Array) -> tuple[Array]:
    """Q_xx, Q_uu and Q_ux gain V_x . f_xx, V_x . f_uu and V_x . f_ux (Tassa et al. 2012, 5c-e).

    With z = (x, u), Q_zz = l_zz + F' V_xx F, so adding the term to l_zz adds it to all three.
    """
    return (l_zz + (V_x @ f_zz).reshape(l_zz.shape),)  # f_zz is [nx, n n] here


# At each step going backward: `second_order`, and then LQR's Riccati step on its result.
second_order_pass = BackwardPass(riccati_step, cost_to_go, second_order)


class DDP(ILQR):
    """iLQR with second derivatives of the dynamics."""

    restarts = 4

    def backward(self, problem: Problem, path: Trajectory, d: Derivatives) -> Backward:
        f_zz = problem.hessians(path.states[:-1], path.actions)  # [T, nx, n, n]
        # A step's own cost l may read its next state x', which adds dl/dx' . f_zz likewise.
        H = d.H + np.einsum("tm,tmij->tij", d.g_next, f_zz)
        return partial(second_order_pass, d._replace(H=H), f_zz=f_zz)

    def iteration_cost(self, problem: Problem) -> int:
        n = problem.input_size
        return super().iteration_cost(problem) + n * (n + 1) // 2 * problem.path_cost
