"""`Robot`: what a drawing needs to know about a MuJoCo model, worked out from the model alone."""

import re
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom, mjtJoint, mjtObj

from compare.view.mujoco.geoms import solids
from compare.view.mujoco.ground import Floor
from compare.view.mujoco.raster import Solid
from tasks.mujoco.physics import BALL, FREE
from tasks.settings import Array

SLIDE, HINGE = int(mjtJoint.mjJNT_SLIDE), int(mjtJoint.mjJNT_HINGE)


class Point(NamedTuple):
    name: str
    body: int
    offset: Array  # in the body's frame


class Robot:
    """The bodies that hang together with the first actuator's, and what lies around them."""

    def __init__(self, model: Any, start: Array) -> None:
        self.model, self.data, self.start = model, mujoco.MjData(model), start
        driven = model.dof_bodyid[next(iter(self._forward(start).moment_colind), 0)]
        self.bodies = np.flatnonzero(model.body_rootid == model.body_rootid[driven])
        self.joints = np.flatnonzero(np.isin(model.jnt_bodyid, self.bodies))
        self.base = model.jnt_bodyid[self.joints[0]]
        self.parts = solids(model, self.data)  # of the whole model, at the start
        self.vertices = self._vertices(self.bodies)
        self.size = float(np.linalg.norm(np.ptp(self.vertices, axis=0))) or 1.0
        self.travels, self.normal, self.floor = self._travels(), self._normal(), self._floor()
        self.tracked, self.targets = self._tracked(), self._targets()

    def moves(self, body: int | None) -> bool:
        return body is None or self.model.body_weldid[body] > 0

    def moving_solids(self, qpos: Array) -> list[Solid]:
        return [s for body, s in solids(self.model, self._posed(qpos)) if self.moves(body)]

    def centre_of_mass(self, qpos: Array) -> Array:
        return self._posed(qpos).subtree_com[self.base].copy()

    def points(self, qpos: Array) -> Array:
        """The tracked point and then the targets [..., 1 + targets, 3], in poses [..., nq]."""
        model, data, poses = self.model, self.data, qpos.reshape(-1, self.model.nq)
        _, bodies, offsets = map(np.array, zip(self.tracked, *self.targets, strict=True))
        origins = np.full((len(poses), model.nbody, 3), np.nan)
        rotations = np.zeros((len(poses), model.nbody, 9))
        pose, xpos, xmat = data.qpos, data.xpos, data.xmat  # views, which are slow to fetch
        for i in np.flatnonzero(np.isfinite(poses).all(axis=1)):
            pose[:] = poses[i]
            mujoco.mj_kinematics(model, data)
            origins[i], rotations[i] = xpos, xmat
        turns = rotations[:, bodies].reshape(len(poses), len(bodies), 3, 3)
        points = origins[:, bodies] + np.einsum("nbij,bj->nbi", turns, offsets)
        return points.reshape(*qpos.shape[:-1], len(bodies), 3)

    def workspace(self) -> Array:
        """Where the tracked point is [N, 3], in random poses within the limits of the joints."""
        poses, rng = np.tile(self.start, (500, 1)), np.random.default_rng(0)
        for joint in map(self.model.joint, self.joints):
            i, swing = joint.qposadr[0], np.pi if joint.type == HINGE else self.size
            if joint.type == BALL:
                poses[:, i : i + 4] = rng.standard_normal((len(poses), 4))
            else:
                low, high = joint.range if joint.limited else (-swing, swing)
                poses[:, i] = rng.uniform(low, high, len(poses))
        return self.points(poses)[:, 0]

    def kick(self, qpos: Array, velocity: Array) -> Array:
        """The change in qvel from an impulse on the tracked point that gives it this velocity."""
        point, data = self.points(qpos)[0], self._forward(qpos)
        J, response = np.empty((2, 3, self.model.nv))
        mujoco.mj_jac(self.model, data, J, None, point, self.tracked.body)
        mujoco.mj_solveM(self.model, data, response, J)  # to a unit impulse along each axis
        mobility = J @ response.T
        # Damped, since a straight arm would need an endless impulse along its length.
        damping = 0.02 * np.trace(mobility) + 1e-12
        return np.linalg.solve(mobility + damping * np.eye(3), velocity) @ response

    def _posed(self, qpos: Array) -> Any:
        self.data.qpos = qpos
        for stage in mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon:
            stage(self.model, self.data)
        return self.data

    def _forward(self, qpos: Array) -> Any:
        """With the inertia and the actuators' moments too."""
        self.data.qpos = qpos
        mujoco.mj_fwdPosition(self.model, self.data)
        return self.data

    # The rest read the data as it is at the start.

    def _vertices(self, bodies: Any) -> Array:
        drawn = [solid.vertices for body, solid in self.parts if body in bodies]
        return np.concatenate([*drawn, self.data.xipos[bodies]])

    def _travels(self) -> bool:
        """Whether its base is free, or can slide for many times its own size with no spring."""
        return any(
            joint.type in (FREE, SLIDE)
            and not joint.stiffness
            and (not joint.limited or np.ptp(joint.range) > 20 * self.size)
            for joint in map(self.model.joint, np.flatnonzero(self.model.jnt_bodyid == self.base))
        )

    def _normal(self) -> Array | None:
        """The normal of the plane that all of it moves in, if there is one."""
        kinds, axes = self.model.jnt_type[self.joints], self.data.xaxis[self.joints]
        hinges, slides = axes[kinds == HINGE], axes[kinds == SLIDE]
        for normal in *hinges[:1], *np.eye(3)[[1, 0, 2]]:
            strays = np.append(np.cross(hinges, normal), slides @ normal)
            if len(hinges) + len(slides) == len(axes) and np.abs(strays).max() < 1e-3:
                return normal
        return None

    def _floor(self) -> Floor | None:
        """The first plane that faces up."""
        for geom in np.flatnonzero(self.model.geom_type == int(mjtGeom.mjGEOM_PLANE)):
            if (axes := self.data.geom_xmat[geom].reshape(3, 3).T)[2, 2] > 0.5:
                return Floor(self.data.geom_xpos[geom].copy(), axes.copy())
        return None

    def _tracked(self) -> Point:
        """A site named "trace"; or else the base if it travels, and the tip if it does not."""
        model, data = self.model, self.data
        if (site := mujoco.mj_name2id(model, mjtObj.mjOBJ_SITE, "trace")) >= 0:
            return Point("trace site", model.site_bodyid[site], model.site_pos[site])
        if self.travels:
            return Point(
                model.body(self.base).name or "base", self.base, model.body_ipos[self.base]
            )
        depth = np.zeros(model.nbody)
        for body in self.bodies:  # parents come first
            depth[body] = depth[model.body_parentid[body]] + 1
        last = int(np.argmax(depth))
        if len(sites := np.flatnonzero(model.site_bodyid == last)) == 1:
            return Point("tip", last, model.site_pos[sites[0]])
        # The far end of the last link, as seen from its joint.
        middle = data.xipos[last]
        along = middle - data.xanchor[model.body_jntadr[model.body_weldid[last]]]
        along /= np.linalg.norm(along) + 1e-9
        end = middle + along * np.max((self._vertices([last]) - middle) @ along)
        return Point("tip", last, (end - data.xpos[last]) @ data.xmat[last].reshape(3, 3))

    def _targets(self) -> list[Point]:
        """The sites, geoms and bodies that are named as such. A body counts once."""
        model = self.model
        parts = *map(model.site, range(model.nsite)), *map(model.geom, range(model.ngeom))
        points = [Point(part.name, part.bodyid[0], part.pos) for part in parts]
        points += [Point(model.body(i).name, i, model.body_ipos[i]) for i in range(model.nbody)]
        named = [point for point in points if re.search("target|goal", point.name.lower())]
        return list({p.body or p.name: p for p in named if p.body not in self.bodies}.values())
