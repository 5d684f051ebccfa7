"""Step many MuJoCo states at once, on as many threads as this process may use.

A state is qpos, qvel and act, and then the readings of some sensors, which move nothing.
"""

import copy
import os
import threading
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, Self

import mujoco
import numpy as np
from mujoco.rollout import Rollout

from tasks.mujoco.mjb import Mjb
from tasks.settings import Array
from tasks.threads import threads

FEWEST_TO_SHARE = 4  # states; for fewer, waking the threads costs more than it saves
START_TIME = 1.0  # not 0, so that a reset shows on the clock
FREE, BALL = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_BALL)


@lru_cache(maxsize=4)
def _pool(size: int, process: int, caller: int) -> Rollout:
    """Threads do not survive a fork, and a pool serves one caller at a time."""
    return Rollout(nthread=size if size > 1 else 0)


@lru_cache(maxsize=16)
def _scratch(mjb: Mjb, size: int, caller: int) -> list[Any]:
    return [mujoco.MjData(mjb.model) for _ in range(size)]


def spare_data(mjb: Mjb) -> Any:
    """This thread's `MjData` for the model or a copy of it, as a new one is slow to make."""
    return _scratch(mjb, 1, threading.get_ident())[0]


def _slices(names: Iterable[str], sizes: Iterable[int], first: int) -> dict[Any, slice]:
    """Named parts that follow each other from `first` on."""
    edges = np.cumsum([first, *sizes]).tolist()
    return {name: slice(*edges[i : i + 2]) for i, name in enumerate(names) if name}


class Physics:
    def __init__(self, mjb: Mjb, model: Any, substeps: int, sensors: Iterable[str] = ()) -> None:
        """`model` is the compiled one, or a copy with other parameters."""
        self.mjb, self.model, self.substeps = mjb, model, substeps
        nq, nv = model.nq, model.nv
        self.first_sensor = nq + nv + model.na

        # Where things are in a state. The joint None is all of them.
        joints = [model.joint(i).name for i in range(model.njnt)]
        self.qpos = {None: slice(0, nq)} | _slices(joints, np.diff([*model.jnt_qposadr, nq]), 0)
        self.qvel = {None: slice(nq, nq + nv)}
        self.qvel |= _slices(joints, np.diff([*model.jnt_dofadr, nv]), nq)
        first = model.jnt_qposadr + 3 * (model.jnt_type == FREE)
        self.quaternions = first[np.isin(model.jnt_type, (FREE, BALL)), None] + np.arange(4)
        ids = np.array([model.sensor(name).id for name in sensors], int)
        self.sensors = _slices(sensors, sizes := model.sensor_dim[ids], self.first_sensor)

        # Each reading's column in `sensordata`, and whether it is from before the last physics step
        ranges = map(range, model.sensor_adr[ids], model.sensor_adr[ids] + sizes)
        self.columns = np.array([column for span in ranges for column in span], int)
        self.lags = (model.sensor_needstage[ids] == mujoco.mjtStage.mjSTAGE_ACC).repeat(sizes)
        self.size = self.first_sensor + len(self.columns)
        self.schedule = cache(self._schedule)

    def with_model(self, model: Any) -> Self:
        """For a copy with other parameters, in which everything is in the same place."""
        other = copy.copy(self)
        other.model = model
        return other

    def roll(self, model: Any, x: Array, controls: Array, sense: bool) -> tuple[Array, Array]:
        """The states after each physics step, from x [N, any]; and `sensordata` before each."""
        n, length, _ = controls.shape
        size, caller = threads() if n >= FEWEST_TO_SHARE else 1, threading.get_ident()
        start = np.empty((n, 1 + self.first_sensor))
        start[:, 0], start[:, 1:] = START_TIME, x[:, : self.first_sensor]
        states = np.empty((n, length, start.shape[1]))
        sensordata = np.empty((n, length, model.nsensordata * sense))
        _pool(size, os.getpid(), caller).rollout(
            [model] * n, _scratch(self.mjb, size, caller), start,
            np.ascontiguousarray(controls, float), nstep=length, state=states,
            sensordata=sensordata if sensordata.size else None, skip_checks=True,
        )  # fmt: skip
        # After a physics warning the clock stops or starts again, and the state means nothing.
        timestep, clock = model.opt.timestep, states[..., 0]
        if clock[:, -1].min(initial=np.inf) < START_TIME + (length - 0.5) * timestep:
            broken = clock < START_TIME + (np.arange(length) + 0.5) * timestep
            states[broken] = sensordata[broken] = np.nan
        return states[..., 1:], sensordata

    def paths(self, x: Array, actions: Array) -> Array:
        """The states [N, H, nx] after each of the actions [N, H, nu], from x [N, nx]."""
        held, ends, readings = self.schedule(actions.shape[1])
        states, sensordata = self.roll(self.model, x, actions.take(held, 1), bool(self.sensors))
        sensordata = sensordata.reshape(len(x), len(held) * sensordata.shape[2])
        return np.concatenate([states[:, ends], sensordata.take(readings, 1)], axis=2)

    def _schedule(self, H: int) -> tuple[Array, slice, Array]:
        """The action of each physics step; those that end an action; and where its readings are.

        MuJoCo reads its sensors as a physics step begins, so those of a state come from the step
        after it. A force there would depend on the next action, so it comes from the step before.
        """
        steps = np.arange(H * self.substeps + (not self.lags.all()))
        ends = slice(self.substeps - 1, H * self.substeps, self.substeps)
        readings = (steps[ends, None] + ~self.lags) * self.model.nsensordata + self.columns
        return np.minimum(steps // self.substeps, H - 1), ends, readings

    def sensed(self, x: Array, ctrl: Array) -> Array:
        """These states [N, any] with their sensors read anew, under the controls [N, nu]."""
        sensordata = self.roll(self.model, x, ctrl[:, None], True)[1]
        return np.hstack([x[:, : self.first_sensor], sensordata[:, 0, self.columns]])

    def velocity_after_push(self, qpos: Array, body: str, direction: Array) -> Array:
        """The change in qvel from an impulse on a body, or else on the first one that can move.

        The impulse gives the robot's whole mass a speed of 1, as near to the direction as the
        joints let the body move.
        """
        model, data = self.model, spare_data(self.mjb)
        data.qpos = qpos
        mujoco.mj_fwdPosition(model, data)
        J, change = np.zeros((3, model.nv)), np.zeros((1, model.nv))
        for i in [model.body(body).id] if body else range(model.nbody):
            mujoco.mj_jacBodyCom(model, data, J, None, i)
            if np.abs(J).max() > 1e-6:
                along = J @ np.linalg.pinv(J, 1e-6) @ direction
                mass = model.body_subtreemass[model.body_rootid[i]]
                mujoco.mj_solveM(
                    model, data, change, mass * along[None] @ J / np.linalg.norm(along)
                )
                break
        return change[0]
