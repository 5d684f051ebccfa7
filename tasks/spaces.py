"""Action spaces. Planners hold every action as a row of floats, a discrete one included."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tasks.errors import InputError
from tasks.settings import Array, Count, require


class Space:
    """The legal actions: `low <= u <= high`, coordinate by coordinate."""

    low: Array
    high: Array
    rest: Array  # the action that does least: cold starts and padding use it
    search_low: Array  # finite limits for uniform draws and grids
    search_high: Array

    @property
    def size(self) -> int:
        return len(self.low)

    @cached_property
    def scale(self) -> Array:
        """Half the range that is searched."""
        return (self.search_high - self.search_low) / 2

    def contains(self, u: Array) -> bool:
        return u.shape == self.low.shape and all(self.clip(u) == u) and all(np.isfinite(u))

    def clip(self, u: Array) -> Array:
        """The nearest legal actions."""
        return np.minimum(np.maximum(u, self.low), self.high)

    def sample(self, rng: np.random.Generator, *shape: int) -> Array:
        """Uniform actions [*shape, size]; the first axis is contiguous, as rollouts like it."""
        unit = rng.random((*shape[1:], self.size, *shape[:1]))
        u = unit.transpose(-1, *range(len(shape)))
        u *= self.search_high - self.search_low
        u += self.search_low
        return u

    def as_argument(self, u: Array) -> Any:
        """The action as a task's own functions receive it."""
        return u


class Box(Space):
    """Continuous actions. An unbounded one needs a `scale`: how far from rest to search."""

    def __init__(
        self,
        low: ArrayLike = -np.inf,
        high: ArrayLike = np.inf,
        *,
        size: int = 1,
        scale: ArrayLike = np.nan,
    ) -> None:
        try:
            parts = np.broadcast_arrays(low, high, scale, np.zeros(size))
            self.low, self.high, reach, _ = np.array(parts, dtype=float)
        except ValueError:
            raise InputError("Box: give low, high and scale as numbers or equal lists") from None
        if self.low.ndim != 1 or not np.all(self.low <= self.high):
            raise InputError(f"Box: low {low!r} and high {high!r} must be flat, with low <= high")
        bounded = np.isfinite(self.low) & np.isfinite(self.high)
        if not np.all(bounded | (reach > 0)):
            raise InputError("Box: an unbounded action needs a typical size, as in Box(scale=1)")
        self.rest = self.clip(np.zeros(self.size))
        shifted = bounded & (self.rest != 0)
        self.rest[shifted] = (self.low[shifted] + self.high[shifted]) / 2
        self.search_low = np.fmax(self.low, self.rest - reach)
        self.search_high = np.fmin(self.high, self.rest + reach)

    def __repr__(self) -> str:
        return f"Box({self.low.tolist()}, {self.high.tolist()})"


class Discrete(Space):
    """The actions 0 to n - 1; a task's functions receive one as an `int`."""

    def __init__(self, n: int) -> None:
        require("Discrete: n", n, Count)
        self.n = n
        self.low, self.high, self.rest = np.zeros(1), np.array([n - 1.0]), np.zeros(1)
        self.search_low, self.search_high = self.low, self.high + 1

    def clip(self, u: Array) -> Array:
        return super().clip(np.rint(u))

    def sample(self, rng: np.random.Generator, *shape: int) -> Array:
        return np.floor(super().sample(rng, *shape))

    def as_argument(self, u: Array) -> int:
        return int(u[0])

    def __repr__(self) -> str:
        return f"Discrete({self.n})"
