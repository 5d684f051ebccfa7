"""The `Task` type: what is true and what is scored."""

import dis
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from types import CodeType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np

from tasks.errors import InputError, explain
from tasks.maths import wrap
from tasks.settings import Array, Between, Count, NonNegative, Settings, Whole, require
from tasks.spaces import Space
from tasks.world import Simulation

Steps = Annotated[int, Between(1, 10**6, "from 1 to 1,000,000")]
Numbers = Sequence[float] | Array


def as_real(value: Any) -> Array:
    """An array of floats. NumPy alone would drop an imaginary part, with only a warning."""
    if np.iscomplexobj(value):
        raise TypeError("the numbers must be real, not complex")
    return np.array(value, dtype=float)


def _constraint_fault(result: Any, count: int) -> str | None:
    values = np.ravel(np.array(result, dtype=object))
    if any(value is None for value in values):
        return "returns None; return numbers on every path, and -1 for an inequality that is idle"
    if any(isinstance(value, bool | np.bool_) for value in values):
        return "returns true or false; return an amount, such as x - 1 for x <= 1"
    if len(values) != count:
        return f"changes its length from {count} to {len(values)}; always return as many numbers"
    return None


def reads_time(method: Callable[..., Any]) -> bool:
    """Whether a method of (self, x, u, _, t) may use `t`."""
    if not (inspect.ismethod(method) and inspect.isfunction(method.__func__)):
        return True
    return _reads_fifth_argument(method.__func__.__code__)


@lru_cache(maxsize=1024)
def _reads_fifth_argument(code: CodeType) -> bool:
    return code.co_argcount != 5 or any(
        code.co_varnames[4] in (op.argval if isinstance(op.argval, tuple) else (op.argval,))
        for op in dis.get_instructions(code)
        if "LOAD" in op.opname
    )


CONSTRAINTS = "inequalities", "final_inequalities", "final_equalities"


class Task(Settings):
    """Subclass this with `actions`, `start`, `dynamics` and `reward`; the rest is optional.

    The functions are pure: `x` is the state, `u` the action, `w` holds `noise_size` standard
    normal draws and `t` counts the episode's steps from 0.
    """

    steps: Steps = 100  # the length of an episode
    horizon: Steps = 20  # how far planners look unless told otherwise

    kind: ClassVar[str] = ""  # a label such as "smooth", by which rankings group tasks
    constraint_tolerance: ClassVar[float] = 1e-6  # a violation up to this counts as feasible
    opaque: ClassVar[bool] = False  # whether a state is more than its numbers say

    if TYPE_CHECKING:  # a subclass gives these as plain attributes or as properties

        @property
        def actions(self) -> Space: ...
        @property
        def noise_size(self) -> int: ...
        @property
        def equilibrium(self) -> Numbers | None: ...
        @property
        def states(self) -> int | None: ...
        @property
        def bounds(self) -> Sequence[tuple[float, float]] | None: ...
        @property
        def angles(self) -> tuple[int, ...]: ...
    else:
        actions = None
        noise_size = 0
        equilibrium = None  # the state that LQR linearises about
        states = None  # how many states there are, if finitely many
        bounds = None  # each coordinate's range, for the grid of `optimal`
        angles = ()  # the coordinates on which the task repeats every full turn

    def start(self, rng: np.random.Generator) -> Numbers:
        """The first state of an episode."""
        raise NotImplementedError

    def dynamics(self, x: Array, u: Any, w: Array, t: int) -> Numbers:
        """The next state."""
        raise NotImplementedError

    def reward(self, x: Array, u: Any, x_next: Array, t: int) -> float:
        """The reward for one step."""
        raise NotImplementedError

    def done(self, x: Array, u: Any, x_next: Array, t: int) -> bool:
        """Whether this step ends the episode early."""
        return False

    def final_reward(self, x: Array) -> float:
        """Given once, on the episode's last state."""
        return 0.0

    def inequalities(self, x: Array, u: Any, x_next: Array, t: int) -> Numbers | float:
        """Numbers that must each be at most 0, at every step."""
        return ()

    def final_inequalities(self, x: Array) -> Numbers | float:
        """Numbers that must each be at most 0 on the episode's last state."""
        return ()

    def final_equalities(self, x: Array) -> Numbers | float:
        """Numbers that must each be 0 on the episode's last state."""
        return ()

    def tail(self, x: Array) -> float:
        """A guess at the return from `x` on, added past the horizon when tails are asked for."""
        return 0.0

    def success(self, x: Array) -> bool | None:
        """Whether an episode that ends in `x` did the job."""
        return None

    def world(self, noise: float = 0.0, push: float = 0.0) -> Simulation:
        """What an episode acts in."""
        return Simulation(self, noise, push)

    def with_noise(self, x: Array, deviation: float, rng: np.random.Generator) -> Array:
        """The state with Gaussian noise on each coordinate."""
        return x + deviation * rng.standard_normal(len(x))

    def with_push(self, x: Array, size: float, rng: np.random.Generator) -> Array:
        """The state after a kick of this length, in a random direction."""
        direction = rng.standard_normal(len(x))
        return np.asarray(x + size * direction / np.linalg.norm(direction))

    def require_plain_states(self, user: str) -> None:
        if self.opaque:
            raise InputError(
                f"{user} needs the true state as plain numbers, and {self.label} has only "
                "snapshots of it; use the known model, or learn from its observations"
            )

    def require_continuous_states(self, disturbance: str) -> None:
        if self.states or self.opaque:
            kind = "finitely many states" if self.states else "a state that cannot be set"
            raise InputError(f"{self.label} has {kind}; leave out {disturbance}")

    def defines(self, function: str) -> bool:
        return getattr(type(self), function) is not getattr(Task, function)

    @property
    def family(self) -> str:
        """The name that data and fitted models carry, whatever the settings."""
        return self.name()

    @cached_property
    def size(self) -> int:
        """The number of state coordinates."""
        return np.size(self.start(np.random.default_rng(0)))

    @cached_property
    def time_varying(self) -> bool:
        """Whether `dynamics`, `reward` or `done` reads `t`."""
        return any(map(reads_time, (self.dynamics, self.reward, self.done)))

    def difference(self, a: Array, b: Array) -> Array:
        """`a - b` for states along the last axis, the short way round on angles."""
        change = np.subtract(a, b, dtype=float)
        for i in self.angles:
            change[..., i] = wrap(change[..., i])  # type: ignore[arg-type]
        return change

    def verify(self) -> None:
        """Take one step in plain Python, and name whatever does not fit."""
        name = type(self).__name__
        if not isinstance(self.actions, Space):
            raise InputError(f"{name} needs `actions`, such as Box(-1, 1) or Discrete(3)")
        for function in ("start", "dynamics", "reward"):
            if not self.defines(function):
                raise InputError(f"{name} needs a `{function}` method")
        require(f"{name}.noise_size", self.noise_size, Whole)
        require(f"{name}.states", self.states or None, Count | None)
        x = self._tried("start", None, np.random.default_rng(0))
        u = self.actions.as_argument(self.actions.rest.copy())
        x_next = self._tried("dynamics", len(x), x.copy(), u, np.zeros(self.noise_size), 0)
        for function in ("reward", "done"):
            self._tried(function, 1, x, u, x_next, 0)
        for function in ("final_reward", "tail"):
            self._tried(function, 1, x_next)
        if any(map(self.defines, CONSTRAINTS)):
            require(f"{name}.constraint_tolerance", self.constraint_tolerance, NonNegative)
            self._verify_constraints(x)
        if np.ndim(self.angles) != 1 or not all(
            isinstance(i, int | np.integer) and 0 <= i < len(x) for i in self.angles
        ):
            raise InputError(
                f"{name}.angles must list coordinates from 0 to {len(x) - 1}, as in angles = (0,)"
            )
        if self.bounds is not None and np.array(self.bounds, object).shape != (len(x), 2):
            raise InputError(f"{name}.bounds must list a (low, high) for each coordinate")
        if self.equilibrium is not None and np.size(self.equilibrium) != len(x):
            raise InputError(f"{name}.equilibrium must be a state of {len(x)} numbers")

    def _verify_constraints(self, x: Array) -> None:
        """Along a few random steps, whose times are spread over the episode."""
        counts = dict(zip(CONSTRAINTS, map(len, self.first_constraints()), strict=True))
        rng, action = np.random.default_rng(0), self.actions.as_argument
        times, results = np.linspace(0, self.steps - 1, min(self.steps, 20), dtype=int).tolist(), []
        with suppress(Exception), np.errstate(all="ignore"):  # an episode may never come this way
            for t, u in zip(times, self.actions.sample(rng, len(times)), strict=True):
                w = np.zeros(self.noise_size)
                x_next = as_real(self.dynamics(x.copy(), action(u.copy()), w, t)).ravel()
                results += [("inequalities", self.inequalities(x, action(u), x_next.copy(), t))]
                results += [(name, getattr(self, name)(x_next.copy())) for name in CONSTRAINTS[1:]]
                x = x_next
        for name, result in results:
            if fault := _constraint_fault(result, counts[name]):
                raise InputError(f"{type(self).__name__}.{name} {fault}")

    def first_constraints(self) -> list[Array]:
        """The values of each kind of constraint at a start, which shows how many there are."""
        x, rest = self._tried("start", None, np.random.default_rng(0)), self.actions.rest
        arguments = (x, self.actions.as_argument(rest.copy()), x.copy(), 0), (x,), (x,)
        return [
            self._tried(name, 0, *given) if self.defines(name) else np.empty(0)
            for name, given in zip(CONSTRAINTS, arguments, strict=True)
        ]

    def _tried(self, function: str, size: int | None, *arguments: Any) -> Array:
        name = f"{type(self).__name__}.{function}"
        try:
            result = getattr(self, function)(*arguments)
            numbers = np.atleast_1d(as_real(result))
        except Exception as error:
            raise InputError(f"{name} fails on the first step: {explain(error)}") from error
        if result is None:
            raise InputError(f"{name} returns nothing; add a `return`")
        if (
            numbers.ndim != 1
            or len(numbers) != (size or len(numbers))
            or not (len(numbers) or size == 0)
        ):
            wanted = "one number" if size == 1 else f"{size or 'a flat list of'} numbers"
            raise InputError(f"{name} returns shape {numbers.shape}; it must return {wanted}")
        return numbers
