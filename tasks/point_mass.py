"""A mass on a line, pushed to a goal."""

import numpy as np

from tasks.settings import Array, Positive
from tasks.spaces import Box
from tasks.task import Numbers, Task


class PointMass(Task):
    """Push a mass along a line to a goal. State: position, speed. Success: at rest on it."""

    mass: Positive = 1.0
    goal: float = 1.0
    dt: Positive = 0.1

    kind = "smooth"
    actions = Box(-1, 1)
    steps = 50
    horizon = 15

    @property
    def equilibrium(self) -> Numbers:
        return self.goal, 0.0

    @property
    def bounds(self) -> list[tuple[float, float]]:
        return [(min(self.goal, -1.0) - 1, max(self.goal, 0.0) + 1), (-3.0, 3.0)]

    def start(self, rng: np.random.Generator) -> Numbers:
        return rng.uniform(-1.0, 0.0), 0.0

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        position, speed = x
        speed += self.dt * u[0] / self.mass
        return position + self.dt * speed, speed

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        position, speed = x_next
        return -((position - self.goal) ** 2) - 0.1 * speed**2 - 0.01 * u[0] ** 2

    def success(self, x: Array) -> bool:
        return abs(x[0] - self.goal) < 0.05 and abs(x[1]) < 0.1
