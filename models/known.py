"""The task's own equations as the model."""

import dataclasses
from numbers import Real
from typing import Any, Self, cast

import numpy as np

from models.dynamics import Dynamics
from models.kernels.build import task_kernel
from models.model import Model
from models.simulators.batched import BatchedDynamics
from models.simulators.compiled import CompiledDynamics
from tasks import InputError, Task
from tasks.gym import BlackBox, GymTask
from tasks.settings import Array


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
    """The task's own equations. A task's setting, as in known(mass=1.5), is believed wrongly.

    A range in place of a number, as in known(mass=(0.5, 2)), gives each particle its own value.
    """

    def bind(self, task: Task) -> Dynamics:
        settings = self.believed or {}
        ranges = {name: given for name, given in settings.items() if is_range(task, name, given)}
        if not ranges:
            return self._bind(task, settings)
        if any(not low < high for low, high in ranges.values()):
            raise InputError(f"{self.label}: a range is (low, high), with the lower number first")

        def at(fractions: float | Array) -> CompiledDynamics:
            low, high = np.array(list(ranges.values()), float).T
            values = dict(zip(ranges, (low + fractions * (high - low)).tolist(), strict=True))
            return cast(CompiledDynamics, self._bind(task, settings | values))

        mean, members = at(0.5), [at(row) for row in latin_hypercube(self.particles, len(ranges))]
        if any(member.noise_size != mean.noise_size for member in members):
            raise InputError(f"{self.label} gives particles different numbers of noise draws")
        mean.vary(members)
        return mean

    def _bind(self, task: Task, settings: dict[str, Any]) -> Dynamics:
        believed = task.replace(**settings) if settings else task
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


def is_range(task: Task, name: str, value: Any) -> bool:
    """Whether this is a pair of numbers, for a setting that takes one number and not a pair."""
    pair = isinstance(value, tuple | list) and [isinstance(v, Real) for v in value] == [True, True]
    return pair and not _takes(task, name, value) and _takes(task, name, value[1])


def _takes(task: Task, name: str, value: Any) -> bool:
    try:
        task.replace(**{name: value})
    except InputError:
        return False
    return True


def latin_hypercube(n: int, dimensions: int) -> Array:
    """[n, dimensions], evenly spaced. They include 0 and 1, as the worst is often at an end."""
    levels = np.linspace(0, 1, n) if n > 1 else np.array([0.5])
    return np.random.default_rng(0).permuted(np.tile(levels, (dimensions, 1)), axis=1).T
