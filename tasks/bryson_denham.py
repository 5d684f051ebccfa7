"""The problem of Bryson, Denham and Dreyfus (1963), whose optimum in continuous time is -4."""

import numpy as np

from tasks.settings import Array, Positive
from tasks.spaces import Box
from tasks.task import Numbers, Task


class BrysonDenham(Task):
    """Turn a mass round before a wall, with the least effort. State: position, speed."""

    wall: Positive = 1 / 9

    kind = "constrained"
    actions = Box(scale=10.0)
    steps = 100
    horizon = 100

    def start(self, rng: np.random.Generator) -> Numbers:
        return 0.0, 1.0

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        (position, speed), dt = x, 0.01
        return position + dt * speed + dt**2 / 2 * u[0], speed + dt * u[0]

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return -0.005 * u[0] ** 2

    def inequalities(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return x_next[0] - self.wall

    def final_equalities(self, x: Array) -> Numbers:
        return x[0], x[1] + 1
