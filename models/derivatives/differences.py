"""Central differences, for what cannot be traced. No action outside its limits is evaluated.

Each step follows the scale of its own variable, so the units and the origin do not matter.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from models.dynamics import Derivatives, Dynamics, Window
from tasks.settings import Array

EPSILON = float(np.finfo(float).eps)


class Differences:
    def __init__(self, model: Dynamics, predict: Callable[[Array, Array, Any], Array]) -> None:
        self.model, self.predict, task = model, predict, model.task
        self.nx, free = task.size, np.full(task.size, np.inf)
        self.low = np.concatenate([-free, task.actions.low])
        self.high = np.concatenate([free, task.actions.high])
        self.scale = np.concatenate([self.state_scale(), task.actions.scale])

    def state_scale(self) -> Array:
        """How far apart a few starts lie, and how far a few random actions take them."""
        task, rng = self.model.task, np.random.default_rng(0)
        states = [np.ravel(task.start(rng)).astype(float) for _ in range(4)]
        noise, action = np.zeros(task.noise_size), task.actions.as_argument
        with suppress(Exception), np.errstate(all="ignore"):  # the model may be all there is
            for k, u in enumerate(task.actions.sample(rng, 4 * min(task.steps, 4))):
                states.append(np.ravel(task.dynamics(states[k].copy(), action(u), noise, k // 4)))
        spread = np.ptp(states, axis=0)
        return np.where((spread > 0) & (spread < np.inf), spread, np.maximum(np.abs(states[0]), 1))

    def steps(self, z: Array, rounding: float, order: int) -> Array:
        """[N, n]: they balance rounding against truncation."""
        size = np.maximum(np.abs(z), self.scale)
        h = (rounding * size * self.scale ** (order + 1)) ** (1 / (order + 2))
        return np.minimum(np.maximum(h, 1e3 * rounding * size), (self.high - self.low) / 2)

    def directions(self, z: Array) -> Array:
        """[N, k, n]: orthonormal rows that span all the ways in which z can change the step."""
        return np.broadcast_to(np.eye(z.shape[1]), (*z.shape, z.shape[1]))

    def slopes(self, function: Any, z: Array, t: Any, h: Array, minus: Any = np.subtract) -> Array:
        """[N, ..., n] for a function of rows (x, u, t), all in one call."""
        E = self.directions(z)
        N, k, n = E.shape
        moves = (E * (E**2 @ np.nan_to_num(h)[..., None])).swapaxes(0, 1)
        probes = np.clip([z + moves, z - moves], self.low, self.high)  # [2, k, N, n]
        rows = probes.reshape(-1, n)
        values = function(rows[:, : self.nx], rows[:, self.nx :], np.resize(t, len(rows)))
        change = minus(*values.reshape(2, k, N, -1)).transpose(1, 2, 0)  # [N, any, k]
        lengths = np.vecdot(E, (probes[0] - probes[1]).swapaxes(0, 1))
        slopes = _quotient(change, lengths[:, None]) @ E
        return np.asarray(slopes.reshape(N, *values.shape[1:], n))

    def jacobians(self, x: Array, u: Array, t: Any, rounding: float) -> Array:
        z = np.hstack([x, u])
        return self.slopes(
            self.predict, z, t, self.steps(z, rounding, 1), self.model.task.difference
        )

    def hessians(self, x: Array, u: Array, t: Array) -> Array:
        z = np.hstack([x, u])
        F_zz = self.slopes(self.model.linearise, z, t, self.steps(z, EPSILON, 2))
        return np.asarray((F_zz + F_zz.mT) / 2)

    def cost(
        self, window: Window, steps: tuple[Array, ...], F: Array, multipliers: Array,
        rounding: float = EPSILON,
    ) -> Derivatives:  # fmt: skip
        (x, u, x_next, t), nx, (T, _, n) = steps, self.nx, F.shape
        z = np.hstack([x, u])
        h = self.steps(z, rounding, 2)
        centre = np.clip(z, self.low + h, self.high - h)  # to probe on both sides

        def values(steps: tuple[Array, ...]) -> Array:
            """The cost and then the constraints."""
            reward = self.model.score(steps[0], steps[1], steps[2], steps[3], window).reward
            return np.column_stack([-reward, self.model.constraint_values(steps)])

        def at(moves: Array, next_moves: Array | float = 0.0) -> Array:
            """[T, 1 + m, K], at moves [K, T, n] from the centre."""
            points = np.clip(centre + moves, self.low, self.high)
            arrivals = x_next + np.einsum("tij,ktj->kti", F, points - z) + next_moves
            rows, times = points.reshape(-1, n), np.resize(t, len(moves) * T)
            found = values((rows[:, :nx], rows[:, nx:], arrivals.reshape(-1, nx), times))
            return np.moveaxis(found.reshape(len(moves), T, -1), 0, -1)

        moves, H = np.eye(n)[:, None] * h, np.zeros((T, 1 + multipliers.shape[1], n, n))
        here, ahead, behind, h = at(0 * moves[:1]), at(moves), at(-moves), h[:, None]
        H[..., range(n), range(n)] = _quotient(ahead + behind - 2 * here, h**2)
        for j in range(1, n):
            twist = at(moves[j] + moves[:j]) - ahead[..., [j]] - ahead[..., :j] + here
            H[..., j, :j] = H[..., :j, j] = _quotient(twist, h[..., [j]] * h[..., :j])
        G = _quotient(ahead - behind, 2 * h) - np.einsum("tmij,tj->tmi", H, centre - z)
        ahead, behind = (at(0 * moves[:nx], sign * moves[:nx, :, :nx]) for sign in (1, -1))
        G_next, now = _quotient(ahead - behind, 2 * h[..., :nx]), values(steps)
        H = H[:, 0] + np.einsum("tm,tmij->tij", multipliers, H[:, 1:])
        of_cost, of_constraints = (now[:, 0], G_next[:, 0]), (now[:, 1:], G[:, 1:], G_next[:, 1:])
        return Derivatives(F, G[:, 0].copy(), H, *of_cost, *of_constraints)


def _quotient(change: Array, step: Array) -> Array:
    """0 where there is no finite slope, as at the edge of a function's domain."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(change / step, nan=0.0, posinf=0.0, neginf=0.0)
