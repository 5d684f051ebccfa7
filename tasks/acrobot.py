"""The acrobot of Spong (1995), with Sutton and Barto's unit links and a continuous torque."""

from math import cos, pi, sin
from typing import NamedTuple

import numpy as np

from tasks.maths import runge_kutta, vector, wrap
from tasks.settings import Array, Positive
from tasks.spaces import Box
from tasks.task import Numbers, Task


class Link(NamedTuple):
    mass: float
    centre: float  # the distance from its joint to its centre of mass
    inertia: float  # about its centre of mass


def two_link_rates(x: Array, torque: float, one: Link, two: Link, length: float, g: float) -> Array:
    """dx/dt, with a torque at the elbow. `length` is that of the first link."""
    shoulder, elbow, v1, v2 = x
    moment1, moment2 = one.mass * one.centre + two.mass * length, two.mass * two.centre
    inertia1 = one.inertia + one.mass * one.centre**2 + two.mass * length**2  # with link two's mass
    # The mass matrix is [[a, b], [b, c]].
    c = two.inertia + moment2 * two.centre
    b = c + moment2 * length * cos(elbow)
    a = 2 * b + (inertia1 - c)
    coupling, weight = moment2 * length * sin(elbow), moment2 * g * sin(shoulder + elbow)
    f1 = coupling * v2 * (2 * v1 + v2) - moment1 * g * sin(shoulder) - weight
    f2 = torque - coupling * v1**2 - weight
    scale = 1 / (a * c - b * b)
    return vector(v1, v2, scale * (c * f1 - b * f2), scale * (a * f2 - b * f1))


class Acrobot(Task):
    """Swing up and balance two links driven at the elbow. Success: both upright at the end."""

    mass: Positive = 1.0  # of each link
    inertia: Positive = 1.0  # of each link, about its centre
    gravity: float = 9.8

    kind = "smooth"
    actions = Box(-10, 10)
    steps = 200
    horizon = 40
    angles = (0, 1)
    equilibrium = (pi, 0.0, 0.0, 0.0)  # shoulder from hanging, elbow, and their speeds

    def start(self, rng: np.random.Generator) -> Numbers:
        return rng.uniform(-0.1, 0.1, size=4)

    def rates(self, x: Array, u: Array) -> Array:
        link = Link(self.mass, 0.5, self.inertia)
        return two_link_rates(x, u[0], link, link, 1.0, self.gravity)

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        shoulder, elbow, v1, v2 = runge_kutta(self.rates, x, u, 0.05)
        return shoulder, elbow, min(max(v1, -4 * pi), 4 * pi), min(max(v2, -9 * pi), 9 * pi)

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        shoulder, elbow, v1, v2 = x_next
        height = -cos(shoulder) - cos(shoulder + elbow)  # of the tip, from -2 to 2
        return (height - 2) / 4 - 0.002 * (v1**2 + v2**2) - 0.0005 * u[0] ** 2

    def success(self, x: Array) -> bool:
        return max(abs(wrap(x[0] - pi)), abs(wrap(x[0] + x[1] - pi))) < 0.4
