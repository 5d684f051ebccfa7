"""iCEM's memory: the best sequences so far, best first."""

from typing import NamedTuple

import numpy as np

from planners import noise
from tasks.settings import Array


class Elites(NamedTuple):
    sequences: Array  # [count, H, nu]
    returns: Array  # [count]

    def first(self, n: int) -> "Elites":
        return Elites(self.sequences[:n], self.returns[:n])

    def joined(self, sequences: Array, returns: Array) -> "Elites":
        """These and the others, in order again."""
        sequences = np.concatenate([sequences, self.sequences])
        returns = np.concatenate([returns, self.returns])
        order = (-returns).argsort()
        return Elites(sequences.take(order, 0), returns[order])

    def moments(self) -> tuple[Array, Array]:
        first, everyone = self.sequences[0], np.arange(len(self.returns))
        return noise.moments(self.sequences, everyone, first, first, inertia=0.0)
