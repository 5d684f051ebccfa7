"""The Van der Pol oscillator with a bound on one state, as in CasADi's examples."""

import numpy as np

from tasks.maths import runge_kutta, vector
from tasks.settings import Array
from tasks.spaces import Box
from tasks.task import Numbers, Task


class VanDerPol(Task):
    """Bring an oscillator to rest while its first state stays above a bound."""

    least: float = -0.25

    kind = "constrained"
    actions = Box(-1, 1)
    steps = 20
    horizon = 20
    equilibrium = (0.0, 0.0)

    def start(self, rng: np.random.Generator) -> Numbers:
        return 0.0, 1.0

    def rates(self, y: Array, u: Array) -> Array:
        """Of the two states, and of the cost so far."""
        a, b, _ = y
        return vector((1 - b * b) * a - b + u[0], a, a * a + b * b + u[0] * u[0])

    def integrated(self, x: Array, u: Array) -> Array:
        y = vector(x[0], x[1], 0.0)
        for _ in range(4):
            y = runge_kutta(self.rates, y, u, 0.125)
        return y

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        return self.integrated(x, u)[:2]

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return -self.integrated(x, u)[2]

    def inequalities(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return self.least - x_next[0]
