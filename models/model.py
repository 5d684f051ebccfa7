"""`Model`: the settings of what a planner believes."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np

from models.dynamics import Dynamics
from models.simulators.batched import BatchedDynamics
from tasks import InputError, Task
from tasks.settings import Array, Between, Settings
from tasks.task import reads_time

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
        task.require_plain_states(self.label)
        name = type(self).__name__

        def checked(x: Array, u: Array, w: Array, t: Array) -> Array:
            result = self.predict(x, u, w, t)
            if hasattr(result, "detach"):  # PyTorch's tensors do not leave a device by themselves
                result = result.detach().cpu()
            if (result := np.asarray(result)).shape != x.shape:
                raise InputError(
                    f"{name}.predict returns shape {result.shape}, but {task.label} needs "
                    f"{x.shape}: one next state for each row of x"
                )
            return result

        reason = f"{name}.predict is called from Python"
        dynamics = BatchedDynamics(task, checked, self.noise_size, self.particles, reason)
        dynamics.time_varying |= reads_time(self.predict)
        return dynamics


class Wrapper(Model):
    """A model that adds something to another, and passes on that one's settings and methods."""

    model: Any

    def replace(self, **changes: Any) -> Self:
        own = self.settings().keys() - {"particles"}
        if inner := {name: changes.pop(name) for name in changes.keys() - own}:
            changes["model"] = changes.get("model", self.model).replace(**inner)
        return super().replace(**changes)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "model" not in vars(self):  # as when it is being unpickled
            raise AttributeError(name)
        return getattr(self.model, name)


def innermost(model: Model) -> Model:
    """The model of the dynamics, without whatever wraps it."""
    return innermost(model.model) if isinstance(model, Wrapper) else model
