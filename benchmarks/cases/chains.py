"""One task of any size, a chain of pendulums on springs, written as three users might write it."""

from math import cos, sin

import numpy as np
from scipy.special import sindg

from tasks import Box, Task, vector


class Chain(Task):
    """Plain NumPy on arrays. State: every angle, then every speed."""

    links: int = 3
    actions = Box(-2, 2)
    steps = 400

    @property
    def equilibrium(self):
        return np.zeros(2 * self.links)

    def start(self, rng):
        return rng.normal(0, 0.5, 2 * self.links)

    def falling(self, angles):
        return np.sin(angles)

    def dynamics(self, x, u, w, t):
        angles, speeds = x[: self.links], x[self.links :]
        forces = self.falling(angles) + 4 * (np.roll(angles, 1) - angles) - 0.5 * speeds
        forces[0] += u[0]
        speeds = speeds + 0.05 * forces
        return np.concatenate([angles + 0.05 * speeds, speeds])

    def reward(self, x, u, x_next, t):
        return np.mean(np.cos(x_next[: self.links])) - 0.01 * np.sum(u**2)


class Uncompiled(Chain):
    """It calls SciPy, which Numba cannot compile."""

    def falling(self, angles):
        return sindg(np.degrees(angles))


class ThreeLinks(Chain):
    """Number by number, as the built-in tasks are written."""

    def dynamics(self, x, u, w, t):
        a, b, c, da, db, dc = x
        da += 0.05 * (sin(a) + 4 * (c - a) - 0.5 * da + u[0])
        db += 0.05 * (sin(b) + 4 * (a - b) - 0.5 * db)
        dc += 0.05 * (sin(c) + 4 * (b - c) - 0.5 * dc)
        return vector(a + 0.05 * da, b + 0.05 * db, c + 0.05 * dc, da, db, dc)

    def reward(self, x, u, x_next, t):
        return (cos(x_next[0]) + cos(x_next[1]) + cos(x_next[2])) / 3 - 0.01 * u[0] ** 2
