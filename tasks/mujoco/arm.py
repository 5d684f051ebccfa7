"""An arm with four joints, under gravity."""

from typing import Any

import numpy as np

from tasks.mujoco.task import MujocoTask
from tasks.settings import Array


class Arm(MujocoTask):
    """Bring the tip of an arm to a goal, and hold it there."""

    goal: tuple[float, float, float] = (0.1, 0.4, 0.7)  # for the tip, in metres

    xml = "arm.xml"
    substeps = 4
    scatter = 0.1
    steps = 50
    horizon = 12

    def edit(self, model: Any) -> None:
        model.body("goal").pos = self.goal  # for pictures

    def squared_distance(self, x: Array) -> float:
        return float(np.sum((self.sensor(x, "tip") - np.array(self.goal)) ** 2))

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        motion = np.sum(self.qvel(x_next) ** 2)
        return float(-10 * self.squared_distance(x_next) - 0.002 * motion - 0.01 * u @ u)

    def success(self, x: Array) -> bool:
        return self.squared_distance(x) < 0.05**2
