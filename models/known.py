"""The task's own equations as the model."""

from typing import Any, Self

from models.dynamics import Dynamics
from models.kernels.build import Kernels
from models.model import Model
from tasks import InputError, Task


class Known(Model):
    """The task's own equations. A task's setting, as in known(mass=1.5), is believed wrongly."""

    believed: Any = None  # the task's settings that the planner has wrong, by name

    def __new__(cls, **settings: Any) -> Self:
        return object.__new__(cls)

    def __init__(self, *, particles: int = Model.particles, believed: Any = None, **wrong: Any):
        object.__setattr__(self, "believed", {**(believed or {}), **wrong} or None)
        super().__init__(particles=particles)

    def changed(self) -> dict[str, Any]:
        changed = super().changed()
        return changed.pop("believed", {}) | changed

    def bind(self, task: Task) -> Dynamics:
        believed = task.replace(**self.believed) if self.believed else task
        if (believed.size, believed.actions.size) != (task.size, task.actions.size):
            raise InputError(f"{self.label} changes the size of {task.label}'s state or action")
        dynamics = Dynamics(task, Kernels(believed)["dynamics"], believed.noise_size, self.particles)
        dynamics.keeps_states = True
        return dynamics
