"""`Camera`: the direction from which a robot is seen, and how much is in view."""

import numpy as np

from compare.view.mujoco.robot import Robot
from tasks.settings import Array

MUJOCO_DEFAULT = (90, -45)


def direction(robot: Robot) -> tuple[float, float]:
    """The azimuth and the elevation, in degrees: the file's own, or face on to a planar robot."""
    own, normal = robot.model.vis.global_, robot.normal
    if (own.azimuth, own.elevation) != MUJOCO_DEFAULT:
        return own.azimuth, own.elevation
    if normal is not None and abs(normal[2]) > 0.99:
        return 90, -90
    if normal is not None and abs(normal[2]) < 0.01:  # from the side on which +x or +y is right
        return 45 + (np.degrees(np.arctan2(normal[1], normal[0])) - 45) % 180, 0
    if robot.travels:
        return 115, -20
    # From the side of the targets, which the robot would otherwise hide.
    x, y, _ = np.sum(robot.points(robot.start)[1:] - robot.centre_of_mass(robot.start), axis=0)
    return 125 + np.degrees(np.arctan2(y, x)), -30


def axes(azimuth: float, elevation: float) -> Array:
    """Right, up and towards the viewer, as rows."""
    a, e = np.radians([azimuth, elevation])
    right = np.array([np.sin(a), -np.cos(a), 0])
    back = -np.array([np.cos(e) * np.cos(a), np.cos(e) * np.sin(a), np.sin(e)])
    return np.array([right, np.cross(back, right), back])


def middle(points: Array) -> Array:
    return (points.min(axis=0) + points.max(axis=0)) / 2


class Camera:
    """It has no perspective. At least `reach` is in view each way from `centre`, at the start."""

    def __init__(self, robot: Robot) -> None:
        self.robot, self.view = robot, axes(*direction(robot))
        others = [
            middle(solid.vertices) for body, solid in robot.parts if body and robot.moves(body)
        ]
        sights = np.vstack([robot.points(robot.start), *others])  # with targets and loose objects
        self.centre, self.reach = (
            self._close_up(sights) if robot.travels else self._overview(sights)
        )

    def project(self, points: Array) -> Array:
        return points @ self.view[:2].T

    def follow(self, qpos: Array) -> Array:
        """The middle of the picture, for a robot that travels."""
        x, y, z = self.robot.centre_of_mass(qpos)
        slack = 0.3 * self.reach[1]  # so that the ground stays still under a hop
        return self.project(np.array([x, y, np.clip(self.centre[2], z - slack, z + slack)]))

    def _close_up(self, sights: Array) -> tuple[Array, Array]:
        """The robot itself, from further away if it has no limbs or if there is more to see."""
        robot, centre = self.robot, middle(self.robot.vertices)
        limbs = np.any(robot.model.jnt_bodyid[robot.joints] != robot.base)
        wanted = 1.2 * np.linalg.norm(sights - centre, axis=1).max() / robot.size
        return centre, np.full(2, robot.size * np.clip(wanted, *((0.85, 2) if limbs else (3, 8))))

    def _overview(self, sights: Array) -> tuple[Array, Array]:
        """Most of what the robot can reach, and the scenery that is close by."""
        robot = self.robot
        reachable = robot.workspace()
        if floor := robot.floor:
            reachable -= np.outer(np.minimum((reachable - floor.origin) @ floor.up, 0), floor.up)
        most = np.quantile(self.project(reachable), [0.04, 0.96], axis=0)
        centre, width = middle(reachable), max(np.ptp(reachable, axis=0).max(), robot.size)
        near = [s.vertices for _, s in robot.parts if abs(s.vertices - centre).max() < 0.8 * width]
        seen = np.vstack([most, self.project(np.vstack([sights, robot.vertices, *near]))])
        return middle(seen) @ self.view[:2], 0.5 * np.ptp(seen, axis=0) + 0.07 * width
