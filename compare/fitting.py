"""Give a learned model its data, and keep what it learns."""

import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from compare.conditions import Conditions
from compare.loop import ControlLoop, RecedingHorizon
from compare.storage.files import write_whole
from compare.storage.identity import fingerprint
from models import (
    MODELS,
    PE,
    Dataset,
    Ensemble,
    Identified,
    Known,
    Learner,
    Model,
    Ridge,
    load_model,
)
from models.data import FEWEST_ROWS, System
from models.model import innermost
from models.rewards import LearnedReward
from models.saved import model_bytes
from planners import Plan, Planner, Problem
from tasks import InputError, Task
from tasks.gym import BlackBox, GymTask
from tasks.seeding import seeded_globals
from tasks.settings import Array

FIRST_DATA_SEED = 900_000_000  # far from the seeds of any table
LONGEST_HOLD = 8


class RandomExploration(Planner):
    """Uniformly random actions, each held for 1 to 8 steps, which reaches further than jitter."""

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        actions = problem.sample_actions(rng, 1)[0]
        holds = rng.integers(1, LONGEST_HOLD + 1, size=len(actions))
        return problem.follow(actions.repeat(holds, axis=0)[: len(actions)])


@seeded_globals()
def collect(task: Task, rows: int, seed: int = 0, noise: float = 0.0, push: float = 0.0) -> Dataset:
    """Random exploration from the task's own starts, for at most 100 steps at a time."""
    task.require_plain_states("a learned model")
    steps, collected = min(task.steps, 100), 0
    dynamics, conditions = Known().bind(task), Conditions(budget=1, horizon=steps, hold=steps)
    episodes: list[ControlLoop] = []
    while collected < rows:
        episode_seed = FIRST_DATA_SEED + (100_003 * seed + len(episodes)) % 10**8
        controller = RecedingHorizon(RandomExploration(), dynamics, conditions, episode_seed)
        episodes.append(loop := ControlLoop(controller, task.world(noise, push), episode_seed))
        while not loop.done and loop.t < steps:
            loop.step(loop.decide())
        collected += loop.t
    return Dataset.of(task, episodes)[:rows]


def view_for(model: Any, task: Task, data: Dataset | None = None) -> Task:
    """The task as this model meets it: an environment may be a black box to what learns it."""
    core = innermost(model)
    if not (isinstance(task, GymTask) and isinstance(core, Model)):
        return task
    if isinstance(core, Known | Identified):
        return task
    if isinstance(core, Learner):
        if data is not None:
            return data.view_of(task)
        if core.black_box and not (task.true_state or task.states):
            return BlackBox.over(task)
    system = core.system if isinstance(core, Ensemble) else System.of(task)
    return system.view_of(task, rewarded=isinstance(model, LearnedReward))


def fit(
    learner: Learner, data: Dataset, seed: Any = 0, task: Task | None = None,
    earlier: Model | None = None,
) -> Model:  # fmt: skip
    """With a reward and an end, where only the data have them. It carries on from `earlier`."""
    if task:
        (task := view_for(learner, task, data)).require_plain_states(learner.label)
    if len(data) < FEWEST_ROWS:
        raise InputError(f"{len(data)} transitions are too few to fit; give at least {FEWEST_ROWS}")
    rng, rewards = np.random.default_rng(seed), None
    if isinstance(task, BlackBox) or (task is None and {"reward", "done"} & data.columns().keys()):
        rewards = LearnedReward(model=None, system=data.system)
        if isinstance(earlier, LearnedReward):
            rewards, earlier = earlier, earlier.model
        rewards = rewards.refit(data, rng, task)
        task = task and rewards.completed(task)  # so that a learner can simulate with them
    with seeded_globals(int(np.random.default_rng(seed).integers(2**31))):
        fitted = (
            learner.refit(earlier, data, rng, task) if earlier else learner.fit(data, rng, task)
        )
    if not isinstance(fitted, Model):
        raise InputError(f"{type(learner).__name__}.fit must return a Model")
    _warn_if_blind_to_time(fitted, data, task)
    return rewards.replace(model=fitted) if rewards else fitted


def _warn_if_blind_to_time(model: Model, data: Dataset, task: Task | None) -> None:
    if not (task and task.time_varying and isinstance(innermost(model), Ensemble)):
        return
    w = np.zeros(task.noise_size)

    @seeded_globals()
    def next_state(row: int, t: int) -> Array:
        u = task.actions.as_argument(data.u[row].copy())
        return np.array(task.dynamics(data.x[row].copy(), u, w, t))

    times = np.linspace(0, task.steps - 1, 50).astype(int).tolist()
    with suppress(Exception):  # these states may never occur at those times
        changes = False
        for row, t in zip(np.linspace(0, len(data) - 1, 50).astype(int), times, strict=True):
            changes |= not np.allclose(next_state(row, 0), next_state(row, t), equal_nan=True)
    if changes:
        warnings.warn(
            f"the dynamics of {task.label} change with t, which a learned ensemble cannot see; "
            "make time a coordinate of the state, or use identified",
            stacklevel=3,
        )


def cache_folder() -> Path:
    return Path(os.environ.get("PLANLAB_CACHE") or user_cache_path("planlab"))


def ready(
    model: Model, task: Task, seed: int = 0, data: Dataset | None = None, **disturbances: float
) -> Model:
    """The model itself, or for a learner its fit: from the cache, if the data are the same."""
    if not isinstance(model, Learner):
        return model
    if isinstance(task, GymTask) and task.observations_only:
        task = view_for(model, task)
    data = collect(task, model.data, seed, **disturbances) if data is None else data.for_task(task)
    # Only of planlab's own ensembles is it known that they read nothing but the data.
    if type(model) not in MODELS.values() or not isinstance(model, PE | Ridge):
        return fit(model, data, seed, task)
    planning = {k: v for k, v in model.settings().items() if k in ("propagation", "particles")}
    learner = type(model)(**{k: v for k, v in model.settings().items() if k not in planning})
    seen, key = view_for(model, task, data), fingerprint(learner, (data, seed))
    if isinstance(seen, BlackBox):  # whatever is not given is learned too
        given = bool(seen.reward_function), bool(seen.done_function)
        key = fingerprint(LearnedReward(model=None, system=data.system), (key, given))
    path = cache_folder() / "models" / f"{key}.npz"
    with suppress(InputError):  # missing or damaged
        cached = load_model(path).replace(**planning)
        _warn_if_blind_to_time(cached, data, task)
        return cached
    fitted = fit(model, data, seed, task)
    if content := model_bytes(fitted):
        with suppress(OSError):  # the cache is only a convenience
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, content)
    return fitted
