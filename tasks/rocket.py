"""The Mars landing of Acikmese and Ploen (2007), in the vertical plane that their example lies in.

"Convex programming approach to powered descent guidance for Mars landing", Journal of Guidance,
Control, and Dynamics 30(5). They land exactly; here the touchdown has some room.
"""

from math import cos, pi, radians, sin, tan
from typing import Annotated

import numpy as np

from tasks.maths import runge_kutta, vector
from tasks.settings import Array, Between, Positive
from tasks.spaces import Box
from tasks.task import Numbers, Task

GRAVITY = 3.7114  # m/s²
WET_MASS, DRY_MASS = 1905.0, 1505.0  # kg
CANT = cos(radians(27))  # the six engines point outwards, which wastes some of their thrust
FULL_THRUST = 6 * 3100 * CANT  # N
EXHAUST_SPEED = 225 * 9.807 * CANT  # m/s


class Rocket(Task):
    """Land softly with the least fuel. State: range, altitude, their speeds, mass; in SI units."""

    glide_slope: Annotated[float, Between(0, 80, "from 0 to 80")] = 4.0  # in degrees
    pad: Positive = 5.0  # the touchdown is within this of the target, across and up
    touchdown_speed: Positive = 2.0  # the most, across and down
    scatter: Annotated[float, Between(0, 1, "from 0 to 1")] = (
        0.2  # a start is up to this share slower
    )
    dt: Positive = 1.5

    kind = "constrained"
    actions = Box([0.3 * FULL_THRUST, -pi / 2], [0.8 * FULL_THRUST, pi / 2])  # thrust and its tilt
    steps = 54
    horizon = 54

    def start(self, rng: np.random.Generator) -> Numbers:
        across, up = (100, -75) * (1 - self.scatter * rng.uniform(size=2))
        return 2000.0, 1500.0, across, up, WET_MASS

    def rates(self, x: Array, u: Array) -> Array:
        (_, _, across, up, mass), (thrust, tilt) = x, u
        push = thrust / mass
        return vector(
            across, up, push * sin(tilt), push * cos(tilt) - GRAVITY, -thrust / EXHAUST_SPEED
        )

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        return runge_kutta(self.rates, x, u, self.dt)

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return -self.dt * u[0] / EXHAUST_SPEED  # the fuel burnt

    def inequalities(self, x: Array, u: Array, x_next: Array, t: int) -> Numbers:
        floor = tan(radians(self.glide_slope)) * x_next[0]
        return floor - x_next[1], -floor - x_next[1], DRY_MASS - x_next[4]

    def final_inequalities(self, x: Array) -> Numbers:
        limits = vector(self.pad, self.pad, self.touchdown_speed, self.touchdown_speed)
        return np.concatenate([x[:4] - limits, -x[:4] - limits])

    def success(self, x: Array) -> bool:
        return bool(np.max(self.final_inequalities(x)) <= self.constraint_tolerance)
