"""`Factory`: an environment as it was handed over, from which any process can make more.

Plain pickling would not do: many environments pickle only their constructor's arguments, and so
forget whatever was changed since.
"""

import io
import math
import pickle
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import cloudpickle
import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.utils import EzPickle

from tasks.digest import digest
from tasks.errors import InputError, is_users
from tasks.seeding import seeded_globals
from tasks.settings import Array
from tasks.spaces import Box, Discrete, Space

Helper = TypeVar("Helper")
START_SEEDS = range(2_100_000_000, 2_100_000_004)  # above any episode's

# These only watch, so planlab's own copies go without them.
PASSIVE_WRAPPERS = (
    wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo, wrappers.HumanRendering, wrappers.RenderCollection,
)  # fmt: skip
STEP_FOR_STEP = [
    kind.step
    for kind in (gymnasium.ObservationWrapper, gymnasium.RewardWrapper, gymnasium.ActionWrapper)
]
NOT_STATE = {
    "env", "spec", "_cached_spec", "_saved_kwargs", "metadata", "_metadata", "render_mode",
    "_np_random_seed", "_ezpickle_args", "_ezpickle_kwargs",
}  # fmt: skip


def layers_of(env: Any) -> tuple[list[Any], list[Any]]:
    """The layers that matter, outermost first, and those that planlab can do without.

    The harness counts steps itself, so a time limit matters only inside a wrapper with a `step`
    of its own, which may repeat actions or reward the last one.
    """
    layers: list[Any] = []
    spare: list[Any] = []
    while isinstance(env, gymnasium.Wrapper):
        plain = all(type(layer).step in STEP_FOR_STEP for layer in layers)
        needless = type(env) in PASSIVE_WRAPPERS or (plain and type(env) is wrappers.TimeLimit)
        (spare if needless else layers).append(env)
        env = env.env
    return [*layers, env], spare


def state_of(layer: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(layer).items() if name not in NOT_STATE}


def is_for_display(value: Any) -> bool:
    kind = type(value)
    return kind.__module__.startswith("pygame") or kind.__name__ == "MujocoRenderer"


def is_mujoco(value: Any, name: str) -> bool:
    return type(value).__name__ == name and type(value).__module__.startswith("mujoco")


def by_attributes(value: Any) -> Any:
    """A `__reduce__` that goes round the object's own idea of pickling."""
    return object.__new__, (type(value),), vars(value), None, None, _fill


def _fill(value: Any, attributes: dict[str, Any]) -> None:
    vars(value).update(attributes)


def itself(value: Any) -> Any:
    return value


class _Pickler(cloudpickle.Pickler):
    spare: list[Any]
    classes: list[type]

    def persistent_id(self, value: Any) -> int | None:
        """A user's class stays out: unpickled here, it would be cut off from its own globals."""
        if not (isinstance(value, type) and is_users(value.__module__)):
            return None
        if value not in self.classes:
            self.classes.append(value)
        return self.classes.index(value)

    def reducer_override(self, value: Any) -> Any:
        if is_for_display(value):
            return itself, (None,)
        if is_mujoco(value, "MjData"):  # its own pickle would bring a second model
            return type(value), (value.model,)
        if any(value is layer for layer in self.spare):
            return itself, (value.env,)
        if isinstance(value, gymnasium.Env | EzPickle):
            return by_attributes(value)
        return super().reducer_override(value)


@dataclass(repr=False)
class Factory:
    """Equal in every process for the same environment, which the bytes of a pickle are not."""

    family: str
    label: str
    digest: str

    travels = True  # to other processes

    def __init__(self, env: Any, name: str | None, settings: dict[str, Any]) -> None:
        self.describe(env, name, settings)
        file = io.BytesIO()
        pickler = _Pickler(file)
        pickler.spare, pickler.classes = layers_of(env)[1], []
        pickler.dump(env)
        self.pickled, self.classes = file.getvalue(), tuple(pickler.classes)
        copy = self.make()
        with seeded_globals():
            copy.reset(seed=0)  # so that it does not matter what the original has been through
        parts = [(type(layer), state_of(layer)) for layer in layers_of(copy)[0]]
        physics = [pickle.dumps(v) for v in parts[-1][1].values() if is_mujoco(v, "MjModel")]
        self.digest = digest((parts, physics, self.actions))

    def describe(self, env: Any, name: str | None, settings: dict[str, Any]) -> None:
        self.family, self.label = (name, name) if name else _names(layers_of(env)[0], settings)
        self.action_space = env.action_space
        self.observation_space = getattr(env, "observation_space", None)
        self.actions = _space(env.action_space, self.label)

    def make(self) -> Any:
        return _unpickle(self.pickled, self.classes)

    def per_thread(self, helper: Callable[[Any], Helper]) -> Helper:
        """`helper(env)` for a new environment, made once for each thread."""
        return _per_thread(self.pickled, self.classes, helper, threading.get_ident())

    def action(self, u: Any) -> Any:
        """A planner's row of floats as a member of the environment's action space."""
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            return int(u[0]) + int(space.start)
        if isinstance(space, spaces.Box):
            u = u if np.issubdtype(space.dtype, np.floating) else np.rint(u)
        else:
            u = np.unravel_index(int(u[0]), _choices(space)) + np.ravel(getattr(space, "start", 0))
        return np.array(u, dtype=space.dtype).reshape(space.shape)

    def observed(self, observation: Any) -> Array:
        """As one vector: dictionaries and tuples are joined, and a discrete part is one-hot."""
        space = self.observation_space
        if space is None or isinstance(space, spaces.Box):
            return np.array(observation, dtype=float).ravel()
        if not space.is_np_flattenable:
            raise InputError(f"{self.label} observes {space}; wrap it so that it observes a vector")
        return np.array(spaces.flatten(space, observation), dtype=float)

    @cached_property
    def starts(self) -> Array:
        """A few first observations, kept so that looking at one never disturbs an episode."""
        with seeded_globals():
            env = self.make()
            return np.array([self.observed(env.reset(seed=seed)[0]) for seed in START_SEEDS])

    def __repr__(self) -> str:
        return self.label


class Original(Factory):
    """For an environment that is not to be copied: one object plays all of a process's episodes."""

    def __init__(
        self, env: Any, name: str | None, settings: dict[str, Any], again: Callable[[], Any] | None
    ) -> None:
        """`again` makes it anew in another process, unless it was handed over ready made."""
        self.describe(env, name, settings)
        self.env, self.again, self.classes = env, again, tuple(map(type, layers_of(env)[0]))
        self.travels = again is not None
        self.digest = digest((self.actions, [kind.__name__ for kind in self.classes]))

    @cached_property
    def env(self) -> Any:
        if not self.again:
            raise InputError(f"{self.label} cannot leave its process; give its class or its id")
        return self.again()

    def make(self) -> Any:
        return self.env

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "env"}


class _Unpickler(pickle.Unpickler):
    classes: tuple[type, ...]

    def persistent_load(self, index: int) -> type:
        return self.classes[index]


def _unpickle(pickled: bytes, classes: tuple[type, ...]) -> Any:
    unpickler = _Unpickler(io.BytesIO(pickled))
    unpickler.classes = classes
    env = unpickler.load()
    env.unwrapped.render_mode = None
    return env


@lru_cache(maxsize=16)
def _per_thread(
    pickled: bytes, classes: tuple[type, ...], helper: Callable[[Any], Any], thread: int
) -> Any:
    return helper(_unpickle(pickled, classes))


def _names(layers: list[Any], settings: dict[str, Any]) -> tuple[str, str]:
    """The family, and a label that adds the constructor's arguments, settings and wrappers."""
    spec = layers[-1].spec
    family = f"gym:{spec.id if spec else type(layers[-1]).__name__}"
    usual = getattr(gymnasium.registry.get(spec and spec.id), "kwargs", {}) | {"render_mode": None}
    given = (spec.kwargs if spec else {}) | settings | {"render_mode": None}
    given = {k.removesuffix("_function") if k in settings else k: v for k, v in given.items()}
    changed = [
        f"{k}={getattr(v, '__name__', repr(v))}"
        for k, v in given.items()
        if repr(v) != repr(usual.get(k, ...))
    ]
    wrapped = "".join(f"+{type(layer).__name__}" for layer in reversed(layers[:-1]))
    return family, family + (f"({', '.join(changed)})" if changed else "") + wrapped


def _choices(space: Any) -> list[int]:
    return np.broadcast_to(getattr(space, "nvec", 2), space.shape).ravel().tolist()


def _space(space: Any, label: str) -> Space:
    if isinstance(space, spaces.Discrete):
        return Discrete(int(space.n))
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        return Discrete(math.prod(_choices(space)))  # one action for each combination
    if isinstance(space, spaces.Box):
        low, high = space.low.ravel(), space.high.ravel()
        return Box(low, high, scale=np.where(np.isfinite(low) & np.isfinite(high), np.nan, 1.0))
    raise InputError(
        f"{label} takes actions from {space}; wrap it so that they are a Box, Discrete, "
        "MultiDiscrete or MultiBinary"
    )
