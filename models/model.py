"""`Model`: the settings of what a planner believes."""

from typing import Annotated, Any, ClassVar

import numpy as np

from models.dynamics import Dynamics
from models.kernels.block import LIVE, TIME, X, python_kernel
from tasks import Discrete, InputError, Task
from tasks.settings import Array, Between, Settings

Particles = Annotated[int, Between(1, 10**4, "from 1 to 10,000")]


class Model(Settings):
    """Subclass this with a batched `predict` to plan on a function of your own."""

    particles: Particles = 8  # rollouts that score one candidate, where the model has noise

    noise_size: ClassVar[int] = 0

    def predict(self, x: Array, u: Array, w: Array, t: Array) -> Any:
        """Next states [N, nx] from x [N, nx], u [N, nu] (or [N] ints), w [N, noise_size], t [N]."""
        raise InputError(f"{type(self).__name__} needs a `predict(self, x, u, w, t)` method")

    def bind(self, task: Task) -> Dynamics:
        """Join this model to a task's reward and termination."""
        nx, nu = task.size, task.actions.size
        u, x_next, w = X + nx, X + nx + nu, X + 2 * nx + nu

        def run(block: Array) -> None:
            live = np.flatnonzero(block[LIVE])
            rows = block[:, live].T
            action = (
                rows[:, u].astype(int) if isinstance(task.actions, Discrete) else rows[:, u:x_next]
            )
            result = np.asarray(
                self.predict(rows[:, X:u], action, rows[:, w:], rows[:, TIME].astype(int))
            )
            if result.shape != (len(live), nx):
                raise InputError(
                    f"{type(self).__name__}.predict returns shape {result.shape}, but "
                    f"{task.label} needs {(len(live), nx)}: one next state for each row of x"
                )
            block[x_next:w, live] = result.T

        kernel = python_kernel(run, w + self.noise_size)
        kernel = kernel._replace(
            slow_because=f"{type(self).__name__}.predict is called from Python"
        )
        return Dynamics(task, kernel, self.noise_size, self.particles, width=2**16)
