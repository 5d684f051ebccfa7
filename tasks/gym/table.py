"""Toy-text environments, from the table `P[state][action]` that they publish."""

import copy
import math
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from tasks.gym.base import GymTask
from tasks.gym.factory import Factory
from tasks.settings import Array
from tasks.task import Numbers

PROBABILITY, NEXT, REWARD, DONE = range(4)


def draw(outcomes: Array, w: float) -> int:
    """Which of these outcomes [K, 4] a standard normal draw picks."""
    quantile, k = 0.5 * math.erfc(-w / math.sqrt(2.0)), 0
    while (
        k + 1 < len(outcomes)
        and outcomes[k + 1, NEXT] >= 0
        and quantile >= outcomes[k, PROBABILITY]
    ):
        quantile -= outcomes[k, PROBABILITY]
        k += 1
    return k


class Table(GymTask):
    """State: the environment's own number for it."""

    outcomes: Array  # [states, actions, K, 4]; a row that only pads has NEXT = -1

    kind = "discrete"
    assumes = {"fickle_passenger": False}  # Taxi's table leaves that passenger out

    @classmethod
    def of(cls, factory: Factory, env: Any, **settings: Any) -> Self:
        P = env.unwrapped.P
        most = max(len(listed) for state in P.values() for listed in state.values())
        outcomes = np.tile([0.0, -1.0, 0.0, 0.0], (len(P), len(P[0]), most, 1))
        for s, a in np.ndindex(outcomes.shape[:2]):
            outcomes[s, a, : len(P[s][a])] = P[s][a]
        return cls(factory=factory, outcomes=outcomes, **settings)

    @property
    def states(self) -> int:
        return len(self.outcomes)

    @property
    def noise_size(self) -> int:
        return int(self.outcomes.shape[2] > 1)

    def read(self, inner: Any, observation: Any, reward: float = 0.0, done: bool = False) -> Array:
        return np.array([inner.s], dtype=float)

    def write(self, inner: Any, x: Array) -> None:
        inner.s = min(max(round(x[0]), 0), self.states - 1)

    def predict_step(self, inner: Any, x: Array, u: Array) -> tuple[Array, float, bool]:
        listed = self.listed(x, int(u[0]))
        outcome = listed[draw(listed, ndtri(copy.deepcopy(inner.np_random).random()))]
        return outcome[[NEXT]], outcome[REWARD], bool(outcome[DONE])

    def listed(self, x: Array, u: int) -> Array:
        """A learned model's state is no whole number, so this takes the nearest."""
        return self.outcomes[min(max(int(x[0] + 0.5), 0), len(self.outcomes) - 1), u]

    def dynamics(self, x: Array, u: int, w: Array, t: int) -> Numbers:
        listed = self.listed(x, u)
        return listed[draw(listed, w[0] if len(w) else 0.0), [NEXT]]

    # The known model takes the reward and the end from the outcome that it draws. Other models
    # give only a next state, which may not tell outcomes apart (a fall leads back to the start).

    def expected(self, x: Array, u: int, x_next: Array, column: int) -> float:
        """The mean of a column, over the outcomes nearest to this next state."""
        listed, nearest, total, probability = self.listed(x, u), np.inf, 0.0, 0.0
        for k in range(len(listed)):
            distance = abs(listed[k, NEXT] - x_next[0])
            if listed[k, PROBABILITY] > 0 and distance <= nearest:
                if distance < nearest:
                    nearest, total, probability = distance, 0.0, 0.0
                total += listed[k, PROBABILITY] * listed[k, column]
                probability += listed[k, PROBABILITY]
        return total / probability

    def reward(self, x: Array, u: int, x_next: Array, t: int) -> float:
        return self.expected(x, u, x_next, REWARD)

    def done(self, x: Array, u: int, x_next: Array, t: int) -> bool:
        return self.expected(x, u, x_next, DONE) > 0.5
