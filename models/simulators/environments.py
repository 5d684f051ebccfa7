"""The known models of Gymnasium environments that are not plain equations."""

from functools import cache
from typing import Any

import numba
import numpy as np

from models.dynamics import Dynamics, Window, cvar
from models.kernels.block import DONE, REWARD, SIGNATURE, Kernel, X
from models.kernels.jit import callback, inline
from models.simulators.batched import BatchedDynamics
from models.simulators.compiled import CompiledDynamics
from tasks import Task
from tasks.gym import GymTask, table
from tasks.gym.copies import Copies
from tasks.gym.table import Table
from tasks.settings import Array

draw = inline(table.draw)


def bind(task: Task, believed: GymTask, particles: int) -> Dynamics | None:
    """None for equations, which are compiled like any task's."""
    if isinstance(believed, Table):
        return TableDynamics(task, believed, particles)
    if isinstance(believed, Copies):
        return CopyDynamics(believed, particles)
    return None


def _look_up(data: Any, block: Any, width: int, n: int) -> int:
    """The data is the table's first three sizes, and then the table."""
    sizes = numba.carray(data, 3, np.float64)
    states, actions, most = int(sizes[0]), int(sizes[1]), int(sizes[2])
    flat = numba.carray(data, 3 + 4 * states * actions * most, np.float64)
    rows = numba.carray(block, (X + 4, width))  # the state, the action, the next state, the noise
    outcomes = flat[3:].reshape((states, actions, most, 4))
    for i in range(n):
        state, action = rows[X, i], rows[X + 1, i]
        if not (0 <= state < states and 0 <= action < actions):
            return 1
        listed = outcomes[int(state), int(action)]
        k = draw(listed, rows[X + 3, i]) if most > 1 else 0
        rows[X + 2, i] = listed[k, table.NEXT]
        rows[REWARD, i], rows[DONE, i] = listed[k, table.REWARD], listed[k, table.DONE]
    return 0


@cache
def _compiled_look_up() -> Any:
    return callback(_look_up, SIGNATURE)


class TableDynamics(CompiledDynamics):
    """The outcome that is drawn gives the reward and the end, as well as the next state."""

    scorers = ()

    def __init__(self, task: Task, believed: Table, particles: int) -> None:
        data = np.concatenate([believed.outcomes.shape[:3], believed.outcomes.ravel()])
        kernel = Kernel(_compiled_look_up().address, data.ctypes.data, data)
        super().__init__(task, kernel, believed.noise_size, particles)


class CopyDynamics(BatchedDynamics):
    """Steps a copy of the environment, in Python."""

    task: Copies
    no_derivatives = "needs derivatives, and copies of an environment have none"

    def __init__(self, task: Copies, particles: int) -> None:
        def advance(x: Array, u: Array, w: Array, t: Array) -> list[Any]:
            return [task.dynamics(*row) for row in zip(x, u, w, t, strict=True)]

        reason = f"the model is copies of {task.label}, stepped in Python, since {task.why}"
        super().__init__(task, advance, task.noise_size, particles, reason)

    def rollout(
        self, window: Window, x: Array, t: int, actions: Array, rng: np.random.Generator
    ) -> tuple[Array, int]:
        """One copy runs a whole sequence, so no snapshot is taken on the way."""
        rows = 1 if window.risk == 1 else self.particles  # a mean needs no particle's own return
        returns, steps = np.zeros((rows, actions.shape[2])), 0
        seeds = rng.integers(2**63, size=self.particles).tolist()  # shared by all sequences
        for p, seed in enumerate(seeds):
            for i, sequence in enumerate(actions.transpose(2, 0, 1)):
                with self.task.copy_at(x, seed) as copy:
                    for u in sequence:
                        _, reward, done = self.task.play(copy.env, u)
                        returns[p % rows, i] += reward / (self.particles // rows)
                        steps += 1
                        if done:
                            break
        return cvar(returns, window.risk), steps
