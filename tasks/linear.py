"""Any linear system with a quadratic cost."""

from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np

from tasks.errors import InputError
from tasks.settings import Array, Between, NonNegative, Positive, Whole
from tasks.spaces import Box
from tasks.task import Numbers, Task, as_real

Size = Annotated[int, Between(1, 1000, "from 1 to 1,000")]


def as_matrix(name: str, value: Any, *shape: int) -> Array:
    """A finite matrix of this shape. A number stands for that multiple of the identity."""
    try:
        matrix = as_real(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be real numbers in rows of equal length") from None
    if matrix.ndim == 0 and shape:
        matrix = matrix * np.eye(*shape) if len(shape) == 2 else np.full(shape, matrix)
    if matrix.ndim == 1 and len(shape) == 2 and 1 in shape and matrix.size == max(shape):
        matrix = matrix.reshape(shape)
    if shape and matrix.shape != shape:
        raise InputError(f"{name} has shape {matrix.shape}, but must have shape {shape}")
    if not np.isfinite(matrix).all():
        raise InputError(f"{name} must hold finite numbers")
    return matrix


class System(NamedTuple):
    A: Array
    B: Array
    Q: Array
    R: Array
    Qf: Array


class Linear(Task):
    """x' = Ax + Bu + noise w at cost x'Qx + u'Ru. Success: ends within 0.1 of 0, plus 5 noise."""

    A: Any = None  # A and B are drawn from `seed` unless given
    B: Any = None
    Q: Any = 1.0
    R: Any = 1.0
    Qf: Any = None  # the final cost; Q unless given
    x0: Any = None  # the start; standard normal unless given
    nx: Size = 4  # the sizes of whatever is drawn
    nu: Size = 2
    seed: Whole = 0
    noise: NonNegative = 0.0
    limit: Positive | None = None  # on the size of each action

    kind = "smooth"
    steps = 50
    horizon = 15

    @cached_property
    def system(self) -> System:
        rng = np.random.default_rng(self.seed)
        A, B = self.A, self.B
        if A is None:  # a rotation, which neither settles nor blows up when left alone
            nx = self.nx if B is None else len(np.atleast_1d(as_matrix("B", B)))
            A = np.linalg.qr(rng.normal(size=(nx, nx))).Q
        nx = len(np.atleast_1d(as_matrix("A", A)))
        if B is None:
            B = rng.normal(size=(nx, self.nu)) / np.sqrt(nx)
        nu = as_matrix("B", B).shape[1] if as_matrix("B", B).ndim == 2 else 1
        return System(
            as_matrix("A", A, nx, nx),
            as_matrix("B", B, nx, nu),
            as_matrix("Q", self.Q, nx, nx),
            as_matrix("R", self.R, nu, nu),
            as_matrix("Qf", self.Q if self.Qf is None else self.Qf, nx, nx),
        )

    def validate(self) -> None:
        self.start(np.random.default_rng(0))

    @cached_property
    def actions(self) -> Box:
        size = len(self.system.R)
        return Box(-self.limit, self.limit, size=size) if self.limit else Box(size=size, scale=1.0)

    @property
    def noise_size(self) -> int:
        return self.size if self.noise else 0

    @property
    def equilibrium(self) -> Numbers:
        return np.zeros(self.size)

    def start(self, rng: np.random.Generator) -> Numbers:
        size = len(self.system.A)
        return rng.normal(size=size) if self.x0 is None else as_matrix("x0", self.x0, size)

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        drift = self.system.A @ x + self.system.B @ u
        return drift + self.noise * w if len(w) else drift

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return -(x @ (self.system.Q @ x) + u @ (self.system.R @ u))

    def final_reward(self, x: Array) -> float:
        return -(x @ (self.system.Qf @ x))

    def success(self, x: Array) -> bool:
        return bool(np.max(np.abs(x)) < 0.1 + 5 * self.noise)
