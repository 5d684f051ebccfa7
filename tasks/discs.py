"""A unicycle among three discs, from ALTRO's examples (Howell et al. 2019)."""

from math import cos, sin

import numpy as np

from tasks.maths import runge_kutta, vector
from tasks.settings import Array, NonNegative
from tasks.spaces import Box
from tasks.task import Numbers, Task

CENTRES = np.array([0.75, 1.5, 2.25])  # on the diagonal


class Discs(Task):
    """Drive round three discs to exactly a goal. State: x, y, heading. Success: within 0.1."""

    radius: NonNegative = 0.425
    scatter: NonNegative = 0.0  # each coordinate of the start lies within this of 0

    kind = "constrained"
    actions = Box([0, -3], [3, 3])  # speed and turning rate
    steps = 100
    horizon = 100
    equilibrium = (3.0, 3.0, 0.0)

    def start(self, rng: np.random.Generator) -> Numbers:
        return self.scatter * rng.uniform(-1, 1, size=3)

    def rates(self, x: Array, u: Array) -> Array:
        return vector(u[0] * cos(x[2]), u[0] * sin(x[2]), u[1])

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        return runge_kutta(self.rates, x, u, 0.05)

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        error = x - self.equilibrium
        return -0.025 * (error @ error + 0.5 * (u @ u))

    def inequalities(self, x: Array, u: Array, x_next: Array, t: int) -> Numbers:
        return self.radius**2 - (x_next[0] - CENTRES) ** 2 - (x_next[1] - CENTRES) ** 2

    def final_equalities(self, x: Array) -> Numbers:
        return x - self.equilibrium

    def success(self, x: Array) -> bool:
        return bool(np.abs(x - self.equilibrium).max() < 0.1)
