"""Choose the fastest model of an environment that agrees with it."""

import pickle
from contextlib import AbstractContextManager
from functools import partial
from importlib import import_module
from itertools import count
from types import FunctionType
from typing import Any
from unittest.mock import patch

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import seeding

from tasks.errors import InputError, explain
from tasks.gym.base import GymTask
from tasks.gym.black_box import BlackBox
from tasks.gym.copies import Copies, global_state
from tasks.gym.factory import Factory, Original, layers_of

# Gymnasium's module for an environment, and the task that has its equations.
MODELLED = {
    "classic_control.acrobot": "classic.Acrobot",
    "classic_control.cartpole": "classic.CartPole",
    "classic_control.continuous_mountain_car": "classic.ContinuousMountainCar",
    "classic_control.mountain_car": "classic.MountainCar",
    "classic_control.pendulum": "classic.Pendulum",
    "toy_text.cliffwalking": "table.Table",
    "toy_text.frozen_lake": "table.Table",
    "toy_text.taxi": "table.Table",
    "mujoco.ant_v5": "robots.Ant",
    "mujoco.half_cheetah_v5": "robots.Runner",
    "mujoco.hopper_v5": "robots.Hopper",
    "mujoco.humanoid_v5": "robots.Humanoid",
    "mujoco.humanoidstandup_v5": "robots.HumanoidStandup",
    "mujoco.inverted_double_pendulum_v5": "robots.InvertedDoublePendulum",
    "mujoco.inverted_pendulum_v5": "robots.InvertedPendulum",
    "mujoco.pusher_v5": "robots.Pusher",
    "mujoco.reacher_v5": "robots.Reacher",
    "mujoco.swimmer_v5": "robots.Runner",
    "mujoco.walker2d_v5": "robots.Walker",
}
MAY_OVERRIDE = {"__init__", "render", "close"}  # in a subclass that keeps its parent's equations
STEPS_IF_UNLIMITED = 1000
FIRST_PROBE_SEED = 2_000_000_000  # above any episode's
PROBE_STEPS = 120  # over three episodes or more
LONG_PROBE_STEPS = 2000  # for a model that is not exact, since its largest errors are rare
PROBE_EPISODE = 50  # steps at most, so that the task's own do not decide which model it gets
RARE = 0.002  # the share of steps at which such a model may be far off, as at an impact
MISSING = ImportError, gymnasium.error.DependencyNotInstalled


def make(env: Any, arguments: dict[str, Any]) -> Any:
    """The environment for an id or a class, or else the one given."""
    if isinstance(env, gymnasium.Env) and not arguments:
        return env
    if isinstance(env, gymnasium.Env):
        raise InputError(f"{env} is already made, so it cannot take {', '.join(arguments)}")
    if not isinstance(env, str | type | EnvSpec):
        raise InputError(f"expected a Gymnasium environment, its class or its id, not {env!r}")
    try:
        with seeded_generators():
            return env(**arguments) if isinstance(env, type) else gymnasium.make(env, **arguments)
    except Exception as error:
        spec = gymnasium.registry.get(str(env))
        if ".mujoco." in str(spec and spec.entry_point) and isinstance(error, MISSING):
            mend = "in planlab's folder, run: pip install '.[mujoco]'"
            raise InputError(f"{env} needs MuJoCo; {mend}") from error
        reason = explain(error).partition(" was raised from the environment creator")[0]
        raise InputError(f"cannot make {getattr(env, '__name__', env)}: {reason}") from error


def seeded_generators() -> AbstractContextManager[Any]:
    """A constructor that draws, as for a random map, must give the same environment every time."""
    seeds, generator = count(), seeding.np_random
    return patch.object(
        seeding, "np_random", lambda seed=None: generator(next(seeds) if seed is None else seed)
    )


def adapt(
    given: Any,
    arguments: dict[str, Any],
    name: str | None,
    settings: dict[str, Any],
    black_box: bool,
) -> GymTask:
    env, why = make(given, arguments), "is a black box"
    # By its spec, since another process may not have the id registered.
    recipe = (env.spec, {}) if isinstance(given, str) else (given, arguments)
    original = Original(env, name, settings, None if env is given else partial(make, *recipe))
    timed: dict[str, Any] = {"steps": time_limit(env)} | settings
    GymTask(factory=original, **settings)  # bad settings are no fault of the environment's
    if not black_box:
        try:
            return _adapt(env, Factory(env, name, settings), timed)
        except Exception as error:  # a user's environment may raise anything
            why = f"cannot be copied ({explain(error)})"
    try:
        task = BlackBox(factory=original, why=why, **timed)
        (world := task.world()).reset(FIRST_PROBE_SEED)
        world.step(task.actions.rest)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{env.unwrapped} fails when it is tried: {explain(error)}") from error
    return task


def _adapt(env: Any, factory: Factory, settings: dict[str, Any]) -> GymTask:
    kind, why = candidate(env)
    if kind and not why:
        try:
            task = kind.of(factory, env, **settings)
            steps = LONG_PROBE_STEPS if task.tolerance and not task.outliers else PROBE_STEPS
            why = disagreement(task.replace(steps=PROBE_EPISODE), steps)
        except InputError as error:  # the environment takes values that the equations do not
            why = str(error)
        if not why:
            return task
        why = f"the built-in equations fail the check: {why}"
    defaults: dict[str, Any] = {"horizon": kind.horizon} if kind else {}
    copies = Copies(factory=factory, why=why, **defaults | settings)
    if problem := disagreement(copies):
        raise InputError(f"a copy does not behave as the original does: {problem}")
    return copies.replace(generators=generators_used(copies))


def time_limit(env: Any) -> int:
    layers, spare = layers_of(env)
    limits = [
        w._max_episode_steps for w in layers + spare if type(w) is gymnasium.wrappers.TimeLimit
    ]
    return int(min(limits, default=STEPS_IF_UNLIMITED))


def candidate(env: Any) -> tuple[type[GymTask] | None, str]:
    """The task with this environment's equations, and why they cannot be trusted, if so.

    A few steps cannot show that a change is harmless (a bonus at the goal, say), so any wrapper or
    override that could matter rules the equations out.
    """
    *outer, inner = layers_of(env)[0]
    reasons = [
        f"{type(layer).__name__} may change the actions, the rewards or the end"
        for layer in outer
        if type(layer).step is not gymnasium.ObservationWrapper.step
    ]
    changed = {name for name, value in vars(inner).items() if callable(value)}
    for base in type(inner).__mro__:
        if path := MODELLED.get(base.__module__.removeprefix("gymnasium.envs.")):
            module, _, name = path.partition(".")
            kind = getattr(import_module(f"tasks.gym.{module}"), name)
            changed = {name for name in changed if hasattr(base, name)} - MAY_OVERRIDE
            changed |= kind.unusual(inner)
            reasons += [f"its `{name}` is not the usual one" for name in sorted(changed)]
            return kind, next(iter(reasons), "")
        changed |= {k for k, v in vars(base).items() if isinstance(v, FunctionType | property)}
    return None, "planlab has no equations for it"


def disagreement(task: GymTask, steps: int = PROBE_STEPS) -> str:
    """Where the model and the environment first differ under random actions; empty if nowhere."""
    rng, world, done = np.random.default_rng(0), task.world(), True
    wrong_rewards, wrong_ends, rare = 0, 0, RARE if task.tolerance else 0.0
    for i in range(steps):
        if done or world.t == steps // 3:
            x = world.reset(FIRST_PROBE_SEED + i)
        u = task.actions.sample(rng, 1)[0]
        x_model, reward_model, done_model = task.predict_step(world.inner, x, u)
        x, reward, done = world.step(u)
        if not task.same_state(x_model, x):
            return f"the state differs after step {world.t}"
        tolerance = task.tolerance + 1e-5 * max(1.0, abs(reward))
        wrong_rewards += not abs(reward_model - reward) <= tolerance
        wrong_ends += done_model != done and world.t < task.steps
        if wrong_rewards > max(rare, task.outliers) * steps:
            return f"step {world.t} gives reward {reward:.6g}, not {reward_model:.6g}"
        if wrong_ends > rare * steps:
            return f"the episode {'ends' if done else 'goes on'} at step {world.t}"
    return ""


def generators_used(task: Copies) -> str:
    """Whose random numbers a few random steps take."""
    rng, world, done, found = np.random.default_rng(0), task.world(), True, "none"
    for i in range(PROBE_STEPS):
        if done:
            world.reset(FIRST_PROBE_SEED + i)
        own, shared = pickle.dumps(world.inner.generators), pickle.dumps(global_state())
        done = world.step(task.actions.sample(rng, 1)[0])[2]
        if pickle.dumps(global_state()) != shared:
            return "global"
        if pickle.dumps(world.inner.generators) != own:
            found = "own"
    return found
