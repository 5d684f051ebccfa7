"""The acrobot of Spong (1995), with Sutton and Barto's unit links and a continuous torque."""

from math import cos, pi, sin

import numpy as np

from tasks.maths import runge_kutta, vector, wrap
from tasks.settings import Array, Positive
from tasks.spaces import Box
from tasks.task import Numbers, Task


class Acrobot(Task):
    """Swing up and balance two links driven at the elbow. Success: both upright at the end."""

    mass: Positive = 1.0  # of each link
    inertia: Positive = 1.0  # of each link, about its centre
    gravity: float = 9.8

    actions = Box(-10, 10)
    steps = 200
    horizon = 40
    angles = (0, 1)
    equilibrium = (pi, 0.0, 0.0, 0.0)  # shoulder from hanging, elbow, and their speeds

    def start(self, rng: np.random.Generator) -> Numbers:
        return rng.uniform(-0.1, 0.1, size=4)

    def rates(self, x: Array, u: Array) -> Array:
        shoulder, elbow, v1, v2 = x
        m, weight = self.mass, self.mass * self.gravity
        # The mass matrix is [[a, b], [b, c]].
        c = self.inertia + m / 4
        b = c + m / 2 * cos(elbow)
        a = 2 * b + m
        coupling, lower = m / 2 * sin(elbow), weight / 2 * sin(shoulder + elbow)
        f1 = coupling * v2 * (2 * v1 + v2) - 1.5 * weight * sin(shoulder) - lower
        f2 = u[0] - coupling * v1**2 - lower
        scale = 1 / (a * c - b * b)
        return vector(v1, v2, scale * (c * f1 - b * f2), scale * (a * f2 - b * f1))

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        shoulder, elbow, v1, v2 = runge_kutta(self.rates, x, u, 0.05)
        return shoulder, elbow, min(max(v1, -4 * pi), 4 * pi), min(max(v2, -9 * pi), 9 * pi)

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        shoulder, elbow, v1, v2 = x_next
        height = -cos(shoulder) - cos(shoulder + elbow)  # of the tip, from -2 to 2
        return (height - 2) / 4 - 0.002 * (v1**2 + v2**2) - 0.0005 * u[0] ** 2

    def success(self, x: Array) -> bool:
        return max(abs(wrap(x[0] - pi)), abs(wrap(x[0] + x[1] - pi))) < 0.4
