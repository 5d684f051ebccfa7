"""The cart-pole of ALTRO's examples (Howell et al. 2019), free or on a short rail."""

from math import cos, pi, sin

import numpy as np

from tasks.maths import runge_kutta, vector
from tasks.settings import Array, NonNegative, Positive
from tasks.spaces import Box
from tasks.task import Numbers, Task


class SwingUp(Task):
    """Swing a pole up to exactly upright. State: position, angle from hanging, their speeds."""

    mass: Positive = 0.2  # at the end of the pole; the cart's is 1
    length: Positive = 0.5
    scatter: NonNegative = 0.0  # each coordinate of the start lies within this of rest

    kind = "constrained"
    actions = Box(-3, 3)
    steps = 100
    horizon = 100
    equilibrium = (0.0, pi, 0.0, 0.0)

    def start(self, rng: np.random.Generator) -> Numbers:
        return self.scatter * rng.uniform(-1, 1, size=4)

    def rates(self, x: Array, u: Array) -> Array:
        _, angle, speed, spin = x
        sine, cosine = sin(angle), cos(angle)
        pull = self.mass * sine * (self.length * spin * spin + 9.81 * cosine)
        acceleration = (u[0] + pull) / (1 + self.mass * sine * sine)
        return vector(
            speed, spin, acceleration, -(acceleration * cosine + 9.81 * sine) / self.length
        )

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        return runge_kutta(self.rates, x, u, 0.05)

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        error = x - self.equilibrium
        return -0.025 * (0.01 * (error @ error) + 0.1 * u[0] ** 2)

    def final_equalities(self, x: Array) -> Numbers:
        return x - self.equilibrium

    def success(self, x: Array) -> bool:
        return bool(np.abs(x - self.equilibrium).max() < 0.1)


class Rail(SwingUp):
    """The same swing-up, with the cart kept on a short rail."""

    reach: Positive = 0.2  # of the rail, to either side

    def inequalities(self, x: Array, u: Array, x_next: Array, t: int) -> Numbers:
        return x_next[0] - self.reach, -x_next[0] - self.reach
