"""The task's own equations as the model."""

import dataclasses
from typing import Any, Self, cast

from models.dynamics import Dynamics
from models.kernels.build import task_kernel
from models.model import Model
from models.simulators.batched import BatchedDynamics
from models.simulators.compiled import CompiledDynamics
from tasks import InputError, Task
from tasks.gym import BlackBox, GymTask


class TakesTaskSettings(Model):
    """A model for which any keyword that is not its own names a setting of the task."""

    believed: Any = None  # those settings, by name

    def __new__(cls, **settings: Any) -> Self:
        return object.__new__(cls)

    def __init__(self, **settings: Any) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, settings.pop(field.name, field.default))
        object.__setattr__(self, "believed", {**(self.believed or {}), **settings} or None)
        self.__post_init__()

    def __init_subclass__(cls) -> None:
        cls.__init__ = TakesTaskSettings.__init__  # type: ignore[method-assign]
        super().__init_subclass__()

    def changed(self) -> dict[str, Any]:
        changed = super().changed()
        return changed.pop("believed", {}) | changed


class NoDynamics(BatchedDynamics):
    """What is known of a black box: enough to act at random, and a refusal to be stepped."""

    scorers = ()

    def __init__(self, task: BlackBox) -> None:
        super().__init__(task, task.dynamics)  # type: ignore[arg-type]


class Known(TakesTaskSettings):
    """The task's own equations. A task's setting, as in known(mass=1.5), is believed wrongly."""

    def bind(self, task: Task) -> Dynamics:
        believed = task.replace(**self.believed) if self.believed else task
        if (believed.size, believed.actions.size) != (task.size, task.actions.size):
            raise InputError(f"{self.label} changes the size of {task.label}'s state or action")
        if isinstance(task, BlackBox):
            return NoDynamics(task)
        if hasattr(type(task), "fitted_model"):  # by name, since `LearnedTask` imports this file
            return cast(Dynamics, believed.fitted_model.bind(task))  # type: ignore[attr-defined]
        dynamics: Dynamics | None = None
        if hasattr(type(believed), "physics_of"):  # by name, since `MujocoTask` needs MuJoCo
            from models.simulators.robots import MujocoDynamics

            dynamics = MujocoDynamics(task, believed)  # type: ignore[arg-type]
        elif isinstance(believed, GymTask):
            from models.simulators import environments  # which needs Gymnasium

            dynamics = environments.bind(task, believed, self.particles)
        dynamics = dynamics or CompiledDynamics(
            task, task_kernel(believed, "dynamics"), believed.noise_size, self.particles,
            believed=believed,
        )  # fmt: skip
        dynamics.keeps_states = True
        return dynamics
