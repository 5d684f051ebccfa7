"""A model that is a Python function of many rows, where each call has a price."""

from collections.abc import Callable
from typing import Any

import numpy as np

from models.dynamics import MOST_ROWS, Dynamics, Window
from models.kernels.block import LIVE, TIME, X, python_kernel
from models.simulators.compiled import CompiledDynamics
from tasks import Discrete, Task
from tasks.settings import Array


class BatchedDynamics(CompiledDynamics):
    """Calls `predict(x, u, w, t)` once for a step of all candidates, or for a path's slopes."""

    def __init__(
        self,
        task: Task,
        predict: Callable[[Array, Array, Array, Array], Any],
        noise_size: int = 0,
        particles: int = 1,
        slow_because: str = "",
        believed: Task | None = None,
    ) -> None:
        u = X + task.size
        x_next = u + task.actions.size
        w, discrete = x_next + task.size, isinstance(task.actions, Discrete)

        def run(block: Array) -> None:
            live = block[LIVE].nonzero()[0]
            rows = block.T[live]
            action = rows[:, u].astype(int) if discrete else rows[:, u:x_next]
            result = np.asarray(
                predict(rows[:, X:u], action, rows[:, w:], rows[:, TIME].astype(int))
            )
            block.T[live, x_next:w] = result
            if result.dtype.kind == "f" and result.itemsize < 8:
                self.rounding = float(np.finfo(result.dtype).eps)

        kernel = python_kernel(run, w + noise_size)._replace(slow_because=slow_because)
        super().__init__(task, kernel, noise_size, particles, MOST_ROWS, believed)

    def rollout(
        self, window: Window, x: Array, t: int, actions: Array, rng: np.random.Generator
    ) -> tuple[Array, int]:
        """Compiled rollouts take one particle at a time, and would call `predict` for each."""
        kind = CompiledDynamics if self.particles == 1 else Dynamics
        return kind.rollout(self, window, x, t, actions, rng)
