"""`MujocoTask`: MuJoCo gives the dynamics, and a subclass the reward."""

import copy
import inspect
import sys
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from tasks.errors import InputError, explain, suggest
from tasks.mujoco.mjb import Mjb
from tasks.mujoco.physics import Physics, spare_data
from tasks.settings import Array, Count, NonNegative, Positive
from tasks.spaces import Box, Space
from tasks.task import Numbers, Task

FACTORS = "mass", "friction", "damping"
MOSTLY_LEVEL = np.array([1, 1, 1e-6])  # a push is vertical only where a body moves no other way


def _unknown(kind: str, name: Any, names: Any) -> InputError:
    return InputError(f"there is no {kind} {name!r}; {suggest(str(name), filter(None, names))}")


def _part(x: Array, parts: dict[Any, slice], kind: str, name: str | None) -> Array:
    if name not in parts:
        raise _unknown(kind, name, parts)
    return x[..., parts[name]]


@lru_cache(maxsize=16)
def _physics(mjb: Mjb, substeps: int, sensors: tuple[str, ...] | None) -> Physics:
    """By default with all the named sensors but clocks, since each rollout sets the time."""
    ids = np.flatnonzero(mjb.model.sensor_type != mujoco.mjtSensor.mjSENS_CLOCK)
    named = [name for i in ids if (name := mjb.model.sensor(i).name)]
    for name in {*(sensors or ())} - {*named}:
        raise _unknown("sensor", name, named)
    return Physics(mjb, mjb.model, substeps, named if sensors is None else sensors)


class MujocoTask(Task):
    """Subclass this with `xml` and `reward`. State: qpos, qvel, act, and the sensors' readings."""

    xml: str | Path = ""  # a path, from the folder of the class's file, or the XML itself
    substeps: Count = 1  # physics steps for each action
    scatter: NonNegative = 0.0  # the standard deviation of the noise on the start
    mass: Positive = 1.0  # a factor on every body's mass and inertia
    friction: NonNegative = 1.0  # a factor on the sliding friction of every contact
    damping: NonNegative = 1.0  # a factor on every joint's damping
    mjb: Any = None  # the compiled XML, which `replace` passes on

    kind = "mujoco"
    sensors: ClassVar[tuple[str, ...] | None] = None  # those in the state; by default, all
    pushed_body: ClassVar[str] = ""  # by default, the first that can move

    def __init_subclass__(cls) -> None:
        if "edit" in vars(cls) and (taken := {*FACTORS} & {*inspect.get_annotations(cls)}):
            raise InputError(
                f"`{min(taken)}` is already a factor on the whole robot; "
                f"give {cls.__name__}'s own setting another name"
            )
        super().__init_subclass__()

    def __post_init__(self) -> None:
        if not (isinstance(self.mjb, Mjb) and self.mjb.xml == str(self.xml)):
            object.__setattr__(self, "mjb", self._compiled())
        super().__post_init__()

    def _compiled(self) -> Mjb:
        if not (self.xml and isinstance(self.xml, str | Path)):
            raise InputError(f"{type(self).__name__} needs `xml`: a path, or the XML itself")
        owner: Any = next(base for base in type(self).__mro__ if "xml" in vars(base))
        file = getattr(sys.modules.get(owner.__module__), "__file__", None)
        folder = Path(file).parent if file and self.xml == owner.xml else Path()
        return Mjb.compile(str(self.xml), folder)

    def changed(self) -> dict[str, Any]:
        return {name: value for name, value in super().changed().items() if name != "mjb"}

    def __getstate__(self) -> dict[str, Any]:
        return self.settings()  # what is cached follows from them

    # The model

    def edit(self, model: Any) -> None:
        """Write this task's own settings into an `MjModel`."""

    def mj_model(self) -> Any:
        """A new `MjModel`, with this task's settings."""
        model = copy.copy(self.mjb.model)
        self.apply_settings(model, spare_data(self.mjb))
        return model

    @property
    def changes_model(self) -> bool:
        edits = type(self).edit is not MujocoTask.edit
        return edits or any(getattr(self, name) != 1 for name in FACTORS)

    def apply_settings(self, model: Any, data: Any) -> None:
        """To an `MjModel`. Its `MjData` is overwritten."""
        if not self.changes_model:
            return
        try:
            self.edit(model)
        except Exception as error:
            raise InputError(f"{type(self).__name__}.edit fails: {explain(error)}") from error
        model.body_mass *= self.mass
        model.body_inertia *= self.mass
        model.geom_friction[:, 0] *= self.friction
        model.pair_friction[:, :2] *= self.friction
        model.dof_damping *= self.damping
        mujoco.mj_resetData(model, data)
        mujoco.mj_setConst(model, data)

    @cached_property
    def physics(self) -> Physics:
        return self.physics_of(self.mj_model() if self.changes_model else self.mjb.model)

    def physics_of(self, model: Any) -> Physics:
        sensors = None if self.sensors is None else tuple(np.ravel(self.sensors).tolist())
        return _physics(self.mjb, self.substeps, sensors).with_model(model)

    @cached_property
    def size(self) -> int:
        return self.physics.size

    @property
    def dt(self) -> float:
        """The seconds that one step takes."""
        return float(self.substeps * self.physics.model.opt.timestep)

    # States

    def qpos(self, x: Array, joint: str | None = None) -> Array:
        """The positions of all the joints, or of one."""
        return _part(x, self.physics.qpos, "joint", joint)

    def qvel(self, x: Array, joint: str | None = None) -> Array:
        """The velocities of all the joints, or of one."""
        return _part(x, self.physics.qvel, "joint", joint)

    def act(self, x: Array) -> Array:
        """The activations of the actuators."""
        return x[..., self.physics.qvel[None].stop : self.physics.first_sensor]

    def sensor(self, x: Array, name: str) -> Array:
        """A sensor's reading, which is an array even if it has one number."""
        return _part(x, self.physics.sensors, "sensor", name)

    def state(self, qpos: Any, qvel: ArrayLike = 0.0, act: ArrayLike = 0.0) -> Array:
        """The state for an `MjData`, or for positions, velocities and activations."""
        model, ctrl = self.physics.model, self.actions.rest
        if isinstance(data := qpos, mujoco.MjData):
            qpos, qvel, act, ctrl = data.qpos, data.qvel, data.act, data.ctrl
        given = {"qpos": qpos, "qvel": qvel, "act": act, "ctrl": ctrl}
        parts: list[Array] = []
        for name, size in zip(given, (model.nq, model.nv, model.na, model.nu), strict=True):
            part = np.asarray(given[name])
            fits = part.dtype.kind in "biuf" and part.shape in ((), (size,))
            if not (fits and np.isfinite(part).all()):
                raise InputError(f"{name} must be {size} finite numbers, not {part.tolist()}")
            parts.append(np.broadcast_to(part, size))
        mujoco.mj_normalizeQuat(model, self.qpos(x := np.concatenate(parts[:3], dtype=float)))
        return self.physics.sensed(x[None], parts[3][None])[0]

    def aligned(self, x: Array, other: Array) -> Array:
        """x with each quaternion on the side of the other's, as q and -q are the same rotation."""
        x, other = np.broadcast_arrays(x, other)
        x, q = x.astype(float), self.physics.quaternions
        x[..., q] *= np.where(np.vecdot(x[..., q], other[..., q]) < 0, -1, 1)[..., None]
        return x

    def difference(self, a: Array, b: Array) -> Array:
        return super().difference(self.aligned(a, b), b)

    # The task

    @cached_property
    def actions(self) -> Space:
        """The control ranges. The first keyframe's controls, if it has any, are the rest action."""
        model = self.physics.model
        if not model.actuator_ctrllimited.all():
            raise InputError(
                f"control {model.actuator_ctrllimited.argmin()} of {type(self).__name__} has no "
                "range; give its actuator a ctrlrange, or set `actions`"
            )
        box = Box(*model.actuator_ctrlrange.T)
        if model.key_ctrl[:1].any():
            box.rest = box.clip(model.key_ctrl[0])
        return box

    def start(self, rng: np.random.Generator) -> Numbers:
        model = self.physics.model
        key = (model.key_qpos, model.key_qvel, model.key_act) if model.nkey else ([model.qpos0],)
        x = self.state(*(part[0] for part in key))
        return self.with_noise(x, self.scatter, rng) if self.scatter else x

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        return self.physics.paths(x[None], u[None, None])[0, 0]

    def with_noise(self, x: Array, deviation: float, rng: np.random.Generator) -> Array:
        """Noise on each degree of freedom, its velocity, and each activation."""
        model, moved = self.physics.model, np.array(x, float)
        mujoco.mj_integratePos(model, self.qpos(moved), rng.standard_normal(model.nv), deviation)
        for part in self.qvel(moved), self.act(moved):
            part += deviation * rng.standard_normal(len(part))
        return self._sensed_again(moved)

    def with_push(self, x: Array, size: float, rng: np.random.Generator) -> Array:
        """A level impulse on one body, which would give the whole robot this speed."""
        moved, direction = np.array(x, float), MOSTLY_LEVEL * rng.standard_normal(3)
        change = self.physics.velocity_after_push(self.qpos(x), self.pushed_body, direction)
        self.qvel(moved)[:] += size * change
        return self._sensed_again(moved)

    def _sensed_again(self, x: Array) -> Array:
        """Forces are those of the step that is over, so they stay."""
        sensed, physics = self.physics.sensed(x[None], self.actions.rest[None])[0], self.physics
        forces = physics.first_sensor + np.flatnonzero(physics.lags)
        sensed[forces] = x[forces]
        return sensed

    def verify(self) -> None:
        name, model = type(self).__name__, self.physics.model
        if not (isinstance(self.actions, Box) and self.actions.size == model.nu):
            raise InputError(
                f"{name}.actions must be a Box of size {model.nu}, one for each control"
            )
        bodies = [model.body(i).name for i in range(model.nbody)]
        if self.pushed_body and self.pushed_body not in bodies:
            raise _unknown("body", self.pushed_body, bodies)
        if len(self._tried("start", None, np.random.default_rng(0))) != self.size:
            raise InputError(f"{name}.start must return a whole state; use self.state(qpos, qvel)")
        super().verify()
