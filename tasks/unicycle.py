"""The unicycle of Crocoddyl (Mastalli et al. 2020)."""

from math import cos, sin

import numpy as np

from tasks.settings import Array, Positive
from tasks.spaces import Box
from tasks.task import Numbers, Task


class Unicycle(Task):
    """Drive a unicycle to the origin. State: x, y, heading. Success: within 0.1 of it."""

    dt: Positive = 0.1

    kind = "smooth"
    actions = Box(size=2, scale=5.0)  # speed and turning rate
    steps = 200
    horizon = 20
    equilibrium = (0.0, 0.0, 0.0)

    def start(self, rng: np.random.Generator) -> Numbers:
        return -1.0, -1.0, 1.0

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        east, north, heading = x
        distance, turn = self.dt * u
        return east + distance * cos(heading), north + distance * sin(heading), heading + turn

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return -0.5 * (100 * (x @ x) + u @ u)

    def final_reward(self, x: Array) -> float:
        return -0.5 * 100 * (x @ x)

    def success(self, x: Array) -> bool:
        return bool(x @ x < 0.1**2)
