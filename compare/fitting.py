"""Give a learned model its data, and keep what it learns."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from compare.files import write_whole
from compare.harness import Episode, run_episode
from models import Dataset, Known, Learner, Model, load_model
from models.data import FEWEST_ROWS
from models.saved import model_bytes
from planners import Plan, Planner, Problem
from tasks import InputError, Task
from tasks.fingerprint import fingerprint
from tasks.settings import Array

FIRST_DATA_SEED = 900_000_000  # far from the seeds of any table
LONGEST_HOLD = 8


class Wander(Planner):
    """Uniformly random actions, each held for 1 to 8 steps, which reaches further than jitter."""

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        actions = problem.sample_actions(rng, 1)[0]
        holds = rng.integers(1, LONGEST_HOLD + 1, size=len(actions))
        return problem.follow(actions.repeat(holds, axis=0)[: len(actions)])

    def unsupported(self, problem: Problem) -> None:
        return None


def collect(task: Task, rows: int, seed: int = 0, noise: float = 0.0, push: float = 0.0) -> Dataset:
    """Wander from the task's own starts, for at most 100 steps at a time. No planner has a say."""
    task.require_plain_states("a learned model")
    steps, collected = min(task.steps, 100), 0
    episodes: list[Episode] = []
    brief = task.replace(steps=steps)
    dynamics = Known().bind(brief)
    while collected < rows:
        episode_seed = FIRST_DATA_SEED + (100_003 * seed + len(episodes)) % 10**8
        episodes.append(
            run_episode(
                brief,
                Wander(),
                1,
                episode_seed,
                model=dynamics,
                horizon=steps,
                hold=steps,
                noise=noise,
                push=push,
            )
        )
        collected += episodes[-1].steps
    return Dataset.of(task, episodes)[:rows]


def learns(model: Any) -> bool:
    return isinstance(model, Learner)


def fit(learner: Learner, data: Dataset, seed: Any = 0, task: Task | None = None) -> Model:
    if task:
        task.require_plain_states(learner.label)
    if len(data) < FEWEST_ROWS:
        raise InputError(f"{len(data)} transitions are too few to fit; give at least {FEWEST_ROWS}")
    fitted = learner.fit(data, np.random.default_rng(seed), task)
    if not isinstance(fitted, Model):
        raise InputError(f"{type(learner).__name__}.fit must return a Model")
    return fitted


def cache_folder() -> Path:
    return Path(os.environ.get("PLANLAB_CACHE") or user_cache_path("planlab"))


def ready(
    model: Model, task: Task, seed: int = 0, data: Dataset | None = None, **disturbances: float
) -> Model:
    """The model itself, or for a learner its fit: from the cache, if nothing has changed since."""
    if not isinstance(model, Learner):
        return model
    planning = {k: v for k, v in model.settings().items() if k in ("propagation", "particles")}
    learning = {k: v for k, v in model.settings().items() if k not in planning}
    felt = {name: size for name, size in disturbances.items() if size}
    key = fingerprint((type(model), learning, task, seed, data, felt, collect, Wander))
    path = cache_folder() / "models" / f"{key}.npz"
    with suppress(InputError):  # missing or damaged
        cached = load_model(path)
        return cached.replace(**planning)
    data = collect(task, model.data, seed, **felt) if data is None else data.for_task(task)
    fitted = fit(model, data, seed, task)
    if content := model_bytes(fitted):
        with suppress(OSError):  # the cache is only a convenience
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, content)
    return fitted
