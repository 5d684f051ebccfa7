"""The pendulum of Gymnasium's Pendulum-v1, swung up or only balanced."""

from math import cos, exp, pi, sin, sqrt

import numpy as np

from tasks.maths import wrap
from tasks.settings import Array, Positive
from tasks.spaces import Box
from tasks.task import Numbers, Task


class Rod(Task):
    """A uniform rod on a motor that is too weak to lift it."""

    mass: Positive = 1.0
    length: Positive = 1.0
    gravity: float = 10.0
    dt: Positive = 0.05

    kind = "smooth"

    def next_speed(self, sine: float, speed: float, torque: float) -> float:
        falling = 3 * self.gravity / (2 * self.length) * sine
        driven = 3 / (self.mass * self.length**2) * torque
        return min(max(speed + (falling + driven) * self.dt, -8.0), 8.0)


class Pendulum(Rod):
    """Swing a pendulum up. State: angle from upright, speed. Success: upright at the end."""

    actions = Box(-2, 2)
    steps = 200
    horizon = 20
    angles = (0,)
    equilibrium = (0.0, 0.0)
    bounds = ((-pi, pi), (-8.0, 8.0))

    def start(self, rng: np.random.Generator) -> Numbers:
        return rng.uniform([-pi, -1.0], [pi, 1.0])

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        angle, speed = x
        speed = self.next_speed(sin(angle), speed, u[0])
        return angle + speed * self.dt, speed

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        angle, speed = x
        return -(wrap(angle) ** 2 + 0.1 * speed**2 + 0.001 * u[0] ** 2)

    def success(self, x: Array) -> bool:
        return abs(wrap(x[0])) < 0.2 and abs(x[1]) < 1.0


class Balance(Rod):
    """Keep a pendulum upright. State: cosine, sine, speed. Success: ends within 0.05 rad."""

    actions = Box(-1, 1)
    steps = 50
    horizon = 10
    equilibrium = (1.0, 0.0, 0.0)

    def start(self, rng: np.random.Generator) -> Numbers:
        angle, speed = rng.uniform(-0.2, 0.2, size=2)
        return cos(angle), sin(angle), speed

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        radius = sqrt(x[0] ** 2 + x[1] ** 2)  # a disturbance moves the state off the circle
        cosine, sine = x[0] / radius, x[1] / radius
        speed = self.next_speed(sine, x[2], 2 * u[0])
        turn = speed * self.dt
        return cosine * cos(turn) - sine * sin(turn), sine * cos(turn) + cosine * sin(turn), speed

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        cosine, sine, speed = x_next
        return exp(-10 * ((cosine - 1) ** 2 + sine**2) - 0.1 * speed**2 - 0.01 * u[0] ** 2)

    def success(self, x: Array) -> bool:
        return abs(np.arctan2(x[1], x[0])) < 0.05
