"""The car of Tassa, Mansard and Todorov (2014)."""

from math import pi

import numpy as np

from tasks.settings import Array, Positive
from tasks.spaces import Box
from tasks.task import Numbers, Task


def smooth_abs(z: float, width: float) -> float:
    return np.sqrt(z**2 + width**2) - width


class Parking(Task):
    """Park a car at the origin. State: x, y, heading, speed. Success: each within 0.1."""

    wheelbase: Positive = 2.0
    dt: Positive = 0.03

    kind = "long"
    actions = Box([-0.5, -2.0], [0.5, 2.0])  # wheel angle and acceleration
    steps = 500
    horizon = 500  # nearly all the cost comes at the end, so a shorter view sees no reason to park
    equilibrium = (0.0, 0.0, 0.0, 0.0)

    def start(self, rng: np.random.Generator) -> Numbers:
        return 1.0, 1.0, 1.5 * pi, 0.0

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        east, north, heading, speed = x
        wheel, acceleration = u
        front = self.dt * speed  # how far each axle rolls
        sideways = front * np.sin(wheel)
        back = self.wheelbase + front * np.cos(wheel) - np.sqrt(self.wheelbase**2 - sideways**2)
        return (
            east + back * np.cos(heading),
            north + back * np.sin(heading),
            heading + np.arcsin(sideways / self.wheelbase),
            speed + self.dt * acceleration,
        )

    def distance_cost(self, x: Array) -> float:
        return 0.001 * (smooth_abs(x[0], 0.1) + smooth_abs(x[1], 0.1))

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return -(0.01 * u[0] ** 2 + 0.0001 * u[1] ** 2 + self.distance_cost(x))

    def final_reward(self, x: Array) -> float:
        place = 0.1 * (smooth_abs(x[0], 0.01) + smooth_abs(x[1], 0.01)) + self.distance_cost(x)
        return -(place + smooth_abs(x[2], 0.01) + 0.3 * smooth_abs(x[3], 1.0))

    def success(self, x: Array) -> bool:
        return bool(np.all(np.abs(x) < 0.1))
