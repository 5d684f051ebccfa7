"""A robot among walls. The straight way to the goal leads into a pocket."""

from math import sqrt

import numpy as np

from tasks.settings import Array, NonNegative, Positive
from tasks.spaces import Box
from tasks.task import Numbers, Task

GOAL = (2.0, 0.0)
WALLS = (  # left, right, bottom, top
    (0.0, 0.4, -0.9, 0.9),
    (-0.7, 0.0, 0.6, 0.9),
    (-0.7, 0.0, -0.9, -0.6),
    (1.0, 1.3, 0.5, 2.0),
    (1.0, 1.3, -2.0, -0.5),
)


class Obstacles(Task):
    """Steer round walls to a goal. State: x, y and their speeds. Success: within 0.2 of it."""

    mass: Positive = 1.0
    drag: NonNegative = 2.0
    crash: NonNegative = 100.0  # the cost of each step inside a wall

    kind = "non-smooth"
    actions = Box(-1, 1, size=2)
    steps = 80
    horizon = 50
    equilibrium = (*GOAL, 0.0, 0.0)

    def start(self, rng: np.random.Generator) -> Numbers:
        return rng.uniform(-2.0, -1.0), rng.uniform(-0.5, 0.5), 0.0, 0.0

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        east, north, v_east, v_north = x
        v_east += 0.1 * (4 * u[0] - self.drag * v_east) / self.mass
        v_north += 0.1 * (4 * u[1] - self.drag * v_north) / self.mass
        return east + 0.1 * v_east, north + 0.1 * v_north, v_east, v_north

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        east, north, _, _ = x_next
        hit = False
        for left, right, bottom, top in WALLS:
            hit |= (left < east) & (east < right) & (bottom < north) & (north < top)
        distance = sqrt((east - GOAL[0]) ** 2 + (north - GOAL[1]) ** 2 + 0.01) - 0.1
        return -distance - 0.05 * (u @ u) - self.crash * hit

    def success(self, x: Array) -> bool:
        return bool(np.hypot(x[0] - GOAL[0], x[1] - GOAL[1]) < 0.2)
