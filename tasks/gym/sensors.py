"""Sensors for what some rewards read from `MjData`, which `mujoco.rollout` does not return."""

import copy
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import mujoco
import numpy as np

from tasks.errors import InputError, explain
from tasks.mujoco.mjb import Mjb
from tasks.mujoco.physics import Physics
from tasks.settings import Array

SENSOR, OBJECT = mujoco.mjtSensor, mujoco.mjtObj
NET_CONTACT = 2 | 4 | 16, 3, 1  # data="force torque pos" reduce="netforce" num="1"


def with_sensors(inner: Any, add: Callable[[Any], None]) -> Any:
    """The environment's model with more sensors, for which its file must be compiled again."""
    try:
        add(spec := mujoco.MjSpec.from_file(inner.fullpath))
        model = spec.compile()
        _copy_parameters(model, inner.model)  # which may have been changed since it was loaded
        _copy_parameters(model.opt, inner.model.opt)
    except ValueError as error:
        raise InputError(f"sensors cannot be added to its model: {explain(error)}") from error
    return model


def _copy_parameters(target: Any, source: Any) -> None:
    for name in dir(source):
        if not name.startswith(("_", "name", "sensor")):
            with suppress(AttributeError, TypeError):  # a size, or a method
                setattr(target, name, getattr(source, name))


def add_offset_sensors(spec: Any, bodies: Iterable[str], origin: str) -> None:
    for body in bodies:
        spec.add_sensor(
            name=body, type=SENSOR.mjSENS_FRAMEPOS, objtype=OBJECT.mjOBJ_XBODY, objname=body,
            reftype=OBJECT.mjOBJ_XBODY, refname=origin,
        )  # fmt: skip


def add_contact_sensors(spec: Any) -> None:
    """The robot's centre of mass, and then the net contact on each body."""
    for i, body in enumerate(bodies := spec.bodies[1:]):
        body.name = body.name or f"body {i}"
    spec.add_sensor(
        type=SENSOR.mjSENS_SUBTREECOM, objtype=OBJECT.mjOBJ_BODY, objname=bodies[0].name
    )
    for body in bodies:
        spec.add_sensor(
            type=SENSOR.mjSENS_CONTACT, objtype=OBJECT.mjOBJ_BODY, objname=body.name,
            intprm=NET_CONTACT,
        )  # fmt: skip


class ContactPhysics(Physics):
    """Ends a state with the sum of the squares of `cfrc_ext`, under the action that led to it.

    That takes one more evaluation of the forces, where five steps of RK4 take twenty.
    """

    def __init__(
        self, mjb: Mjb, model: Any, substeps: int, *, with_centre: bool = False,
        force_range: tuple[float, float] = (-np.inf, np.inf),
    ) -> None:  # fmt: skip
        super().__init__(mjb, model, substeps)
        self.with_centre, self.force_range, self.euler = with_centre, force_range, copy.copy(model)
        self.size += 1 + with_centre
        self.euler.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
        self.euler.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP

    def paths(self, x: Array, actions: Array) -> Array:
        states, ctrl = (a.reshape(-1, a.shape[2]) for a in (super().paths(x, actions), actions))
        return self.sensed(states, ctrl).reshape(*actions.shape[:2], -1)

    def sensed(self, x: Array, ctrl: Array) -> Array:
        sensordata = self.roll(self.euler, x, ctrl[:, None], True)[1]
        added = 3 + 9 * (self.model.nbody - 1)  # by `add_contact_sensors`, after the file's own
        vectors = sensordata[:, 0, -added:].reshape(len(x), -1, 3)
        centre, force, torque, place = vectors[:, :1], *(vectors[:, i::3] for i in (1, 2, 3))
        # The sensor gives what the body exerts. `cfrc_ext` is what it receives, about the centre.
        cfrc_ext = -np.hstack([torque + np.cross(place - centre, force), force])
        squares = np.square(cfrc_ext.clip(*self.force_range)).sum(axis=(1, 2))
        forward = [centre[:, 0, 0]] if self.with_centre else []
        return np.column_stack([x[:, : self.first_sensor], *forward, squares])
