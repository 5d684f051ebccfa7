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
from models import MODELS, Dataset, Ensemble, Identified, Known, Learner, Model, load_model
from models.data import FEWEST_ROWS
from models.saved import model_bytes
from planners import Plan, Planner, Problem
from tasks import InputError, Task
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


def fit(learner: Learner, data: Dataset, seed: Any = 0, task: Task | None = None) -> Model:
    if task:
        task.require_plain_states(learner.label)
    if len(data) < FEWEST_ROWS:
        raise InputError(f"{len(data)} transitions are too few to fit; give at least {FEWEST_ROWS}")
    with seeded_globals(int(np.random.default_rng(seed).integers(2**31))):
        fitted = learner.fit(data, np.random.default_rng(seed), task)
    if not isinstance(fitted, Model):
        raise InputError(f"{type(learner).__name__}.fit must return a Model")
    _warn_if_blind_to_time(fitted, data, task)
    return fitted


def _warn_if_blind_to_time(model: Model, data: Dataset, task: Task | None) -> None:
    if not (task and task.time_varying and isinstance(model, Ensemble)):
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
    data = collect(task, model.data, seed, **disturbances) if data is None else data.for_task(task)
    # Only of planlab's own ensembles is it known that they read nothing but the data.
    if type(model) not in MODELS.values() or isinstance(model, Identified):
        return fit(model, data, seed, task)
    planning = {k: v for k, v in model.settings().items() if k in ("propagation", "particles")}
    learner = type(model)(**{k: v for k, v in model.settings().items() if k not in planning})
    key = fingerprint(learner, (data, seed))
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
