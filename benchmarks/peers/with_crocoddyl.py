"""Crocoddyl on its own C++ models, whose derivatives are written by hand."""

from typing import Any

import crocoddyl
import numpy as np
from serve import Work


def unicycle(x: Any, steps: int, solver: str, tolerance: float, threads: int) -> Work:
    model = crocoddyl.ActionModelUnicycle()
    problem = crocoddyl.ShootingProblem(x, [model] * steps, model)
    problem.nthreads = threads
    ddp = getattr(crocoddyl, solver)(problem)
    ddp.th_stop = tolerance
    actions = crocoddyl.StdVec_VectorXs()
    actions.extend([np.zeros(2)] * steps)
    states = problem.rollout(actions)

    def solve(seed: int) -> Any:
        ddp.solve(states, actions, 100, True)
        return ddp.cost

    return solve


def backward(A: Any, B: Any, Q: Any, R: Any, steps: int) -> Work:
    nx, nu = B.shape
    model = crocoddyl.ActionModelLQR(A, B, Q, R, *map(np.zeros, ((nx, nu), nx, nx, nu)))
    ddp = crocoddyl.SolverDDP(crocoddyl.ShootingProblem(np.zeros(nx), [model] * steps, model))
    ddp.solve([], [], 1)  # leaves the derivatives in place

    def sweep(seed: int) -> Any:
        ddp.backwardPass()
        return np.array(ddp.K[0])

    return sweep
