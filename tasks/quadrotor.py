"""A rigid quadrotor in a plus shape."""

from math import cos, sin

import numpy as np

from tasks.maths import vector
from tasks.settings import Array, Positive
from tasks.spaces import Box
from tasks.task import Numbers, Task


class Quadrotor(Task):
    """Fly to the origin. State: place, roll, pitch, yaw, and six speeds. Success: within 0.2."""

    mass: Positive = 1.0
    inertia: Positive = 0.03  # in roll and pitch; twice this in yaw
    arm: Positive = 0.15
    dt: Positive = 0.05

    kind = "smooth"
    actions = Box(-1, 1, size=4)  # each rotor, from off to twice what holds up a unit mass
    steps = 80
    horizon = 20
    equilibrium = (0.0,) * 12

    def start(self, rng: np.random.Generator) -> Numbers:
        return rng.uniform(-1, 1, size=12) * np.repeat([1.5, 0.4, 0.5, 0.5], 3)

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        east, north, up, roll, pitch, yaw, v_east, v_north, v_up, p, q, r = x
        front, left, back, right = 9.81 / 4 * (1 + u)
        lift = (front + left + back + right) / self.mass
        tilt = cos(roll) * sin(pitch)
        speeds = vector(v_east, v_north, v_up, p, q, r) + self.dt * vector(
            lift * (tilt * cos(yaw) + sin(roll) * sin(yaw)) - 0.2 * v_east,
            lift * (tilt * sin(yaw) - sin(roll) * cos(yaw)) - 0.2 * v_north,
            lift * cos(roll) * cos(pitch) - 9.81 - 0.2 * v_up,
            self.arm * (left - right) / self.inertia - q * r - 0.5 * p,
            self.arm * (back - front) / self.inertia + p * r - 0.5 * q,
            0.02 * (front - left + back - right) / (2 * self.inertia) - 0.5 * r,
        )
        v_east, v_north, v_up, p, q, r = speeds
        turn = (q * sin(roll) + r * cos(roll)) / cos(pitch)
        return (
            east + self.dt * v_east,
            north + self.dt * v_north,
            up + self.dt * v_up,
            roll + self.dt * (p + turn * sin(pitch)),
            pitch + self.dt * (q * cos(roll) - r * sin(roll)),
            yaw + self.dt * turn,
            v_east, v_north, v_up, p, q, r,
        )  # fmt: skip

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        """At most 1 a step, and bounded so that a crash does not dwarf every other difference."""
        weights = vector(1, 1, 1, 0.3, 0.3, 0.3, 0.05, 0.05, 0.05, 0.01, 0.01, 0.01)
        return 1 / (1 + x_next @ (weights * x_next) + 0.05 * (u @ u))

    def success(self, x: Array) -> bool:
        return bool(np.linalg.norm(x[:3]) < 0.2)
