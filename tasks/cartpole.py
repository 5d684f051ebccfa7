"""The cart-pole swing-up of PETS (Chua et al. 2018), without the rail's end stops."""

from math import cos, exp, pi, sin

import numpy as np

from tasks.maths import runge_kutta, vector, wrap
from tasks.settings import Array, Positive
from tasks.spaces import Box
from tasks.task import Numbers, Task


class Cartpole(Task):
    """Swing up a pole on a cart. State: position, angle from hanging, speeds. Success: upright."""

    cart_mass: Positive = 10.47198
    mass: Positive = 5.01859  # of the pole
    length: Positive = 0.3  # from the hinge to the pole's centre
    inertia: Positive = 0.18875
    gravity: float = 9.81

    kind = "smooth"
    actions = Box(-3, 3)
    steps = 200
    horizon = 25
    angles = (1,)
    equilibrium = (0.0, pi, 0.0, 0.0)

    def start(self, rng: np.random.Generator) -> Numbers:
        return rng.normal(0.0, 0.1, size=4)

    def rates(self, x: Array, u: Array) -> Array:
        _, angle, speed, spin = x
        lever = self.mass * self.length
        force = 100 * u[0] - speed - lever * sin(angle) * spin**2
        torque = -spin - lever * self.gravity * sin(angle)
        # The mass matrix is [[a, -b], [-b, c]].
        a, b, c = self.cart_mass + self.mass, lever * cos(angle), self.inertia + lever * self.length
        scale = 1 / (a * c - b * b)
        return vector(
            speed, spin, scale * (c * force + b * torque), scale * (b * force + a * torque)
        )

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        return runge_kutta(self.rates, runge_kutta(self.rates, x, u, 0.02), u, 0.02)

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        position, angle, _, _ = x_next
        tip_error = (position - 0.6 * sin(angle)) ** 2 + (0.6 * cos(angle) + 0.6) ** 2
        return exp(-tip_error / 0.36) - 0.01 * u[0] ** 2

    def success(self, x: Array) -> bool:
        return abs(wrap(x[1] - pi)) < 0.3 and abs(x[0]) < 0.5
