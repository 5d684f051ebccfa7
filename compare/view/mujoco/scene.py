"""`RobotScene`: any MuJoCo model, with its plan as the path of one point and a silhouette."""

from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba

from compare.view.canvas import INK, Canvas
from compare.view.frame import Frame
from compare.view.machines import goal
from compare.view.mujoco.camera import Camera
from compare.view.mujoco.ground import Floor
from compare.view.mujoco.raster import Solid, draw_solids
from compare.view.mujoco.robot import Robot
from compare.view.scene import Scene
from tasks.mujoco import MujocoTask
from tasks.settings import Array

FIRM_PUSH = 1.0  # the robot's own lengths a second


class RobotScene(Scene):
    task: MujocoTask

    most_paths = 8  # each sample that is drawn has to be simulated again

    def __init__(self, task: MujocoTask) -> None:
        super().__init__(task)
        start = np.array(task.start(np.random.default_rng(0)))
        self.robot = robot = Robot(task.physics.model, task.qpos(start))
        self.camera = camera = Camera(robot)
        self.centre, self.reach = tuple(camera.project(camera.centre)), tuple(camera.reach)
        self.scenery = [_faded(solid) for body, solid in robot.parts if not robot.moves(body)]
        self.from_above, name = camera.view[2, 2] > 0.99, robot.tracked.name
        self.hint = f"the lines follow the {name}; the silhouette is a planned pose"
        self.watched = f"{'x' if self.from_above else 'height'} of the {name}"
        if len(robot.targets) == 1:
            self.watched = f"distance of the {name} from the target"

    def place(self, states: Array, ahead: Any) -> Array:
        return self.camera.project(self.robot.points(self.task.qpos(states))[..., 0, :])

    def watch(self, states: Array) -> Array:
        points = self.robot.points(self.task.qpos(states))
        if len(self.robot.targets) == 1:
            return np.linalg.norm(points[..., 0, :] - points[..., 1, :], axis=-1)
        return points[..., 0, 0 if self.from_above else 2]

    def middle(self, x: Array, half: Array) -> Array:
        return (
            self.camera.follow(self.task.qpos(x)) if self.robot.travels else super().middle(x, half)
        )

    def backdrop(self, canvas: Canvas, frame: Frame) -> None:
        robot, view, qpos = self.robot, self.camera.view, self.task.qpos(frame.states[-1])
        if floor := robot.floor:
            floor.draw(canvas, view)
            if not floor.edge_on(view):
                shadows = [floor.shadow(solid) for solid in robot.moving_solids(qpos)]
                draw_solids(canvas, view, shadows, flat=True)
        draw_solids(canvas, view, _opaque(self.scenery))
        if robot.travels and (not floor or robot.model.nhfield):  # marks, or it would seem still
            level = Floor(np.zeros(3), np.eye(3))
            (Floor(np.zeros(3), view) if level.edge_on(view) else level).draw(canvas, view)
        if frame.plan and frame.stage is None:
            self._silhouette(canvas, frame.plan.states, frame.colour)
        for target in self.camera.project(robot.points(qpos)[1:]):
            goal(canvas, target)
        self.draw_robot(canvas, frame.states[-1])  # under the lines, which begin inside it

    def body(self, canvas: Canvas, x: Array, u: Array) -> None:
        canvas.dots(self.place(x, 0.0), INK, 4)

    def draw_robot(self, canvas: Canvas, x: Array) -> None:
        moving, view = self.robot.moving_solids(self.task.qpos(x)), self.camera.view
        draw_solids(canvas, view, _opaque(moving), _opaque(self.scenery))
        translucent = [solid for solid in moving + self.scenery if solid.colour[3] < 1]
        draw_solids(canvas, view, translucent, _opaque(moving + self.scenery))

    def pushed(self, x: Array, drag: Array) -> Array:
        velocity = FIRM_PUSH * self.robot.size * drag @ self.camera.view[:2]
        qpos, qvel, act = self.task.qpos(x), self.task.qvel(x), self.task.act(x)
        return self.task.state(qpos, qvel + self.robot.kick(qpos, velocity), act)

    def _silhouette(self, canvas: Canvas, states: Array, colour: str) -> None:
        """The last of the states that is well inside the picture."""
        shares = canvas.rect.shares(canvas.pixels(self.place(states, 0.0)))
        if len(inside := states[np.abs(shares - 0.5).max(axis=1) < 0.45]):
            solids, rgba = (
                self.robot.moving_solids(self.task.qpos(inside[-1])),
                to_rgba(colour, 0.25),
            )
            tinted = [solid._replace(colour=np.array(rgba)) for solid in solids]
            draw_solids(canvas, self.camera.view, tinted, flat=True)


robot_scene = lru_cache(maxsize=4)(RobotScene)  # every frame asks for its scene


def _opaque(solids: list[Solid]) -> list[Solid]:
    return [solid for solid in solids if solid.colour[3] >= 1]


def _faded(solid: Solid) -> Solid:
    """Half way to white, so that the robot and the lines stand out."""
    return solid._replace(colour=np.append((1 + solid.colour[:3]) / 2, solid.colour[3]))
