"""What a worker does: run one seed of one pairing, and describe it as rows."""

import uuid
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from compare.conditions import Conditions
from compare.harness import Episode, run_episode
from compare.storage.identity import probe
from compare.storage.machines import machine
from models import Dynamics, Known, Learner, Model
from models.kernels.build import SlowTaskWarning
from planners import Planner
from tasks import InputError, Task
from tasks.errors import explain
from tasks.seeding import seeded_globals
from tasks.settings import Array

Row = dict[str, Any]


@dataclass(frozen=True)
class BoundModel:
    """A task with a model of it. It is bound once in each process, for one sweep alone."""

    task: Task
    model: Model
    key: uuid.UUID = field(default_factory=uuid.uuid4)

    @cached_property
    def dynamics(self) -> Dynamics:
        with seeded_globals():
            return self.model.bind(self.task)

    @cached_property
    def answers(self) -> Array:
        """What the task and the model say on a few probe transitions."""
        task, rng = self.task, np.random.default_rng(0)
        if isinstance(self.model, Known | Learner):
            return probe(task)
        x, u = rng.normal(size=(4, task.size)), task.actions.sample(rng, 4)
        predictions = [np.empty(0)] * 2
        for i in range(2):
            with suppress(Exception), seeded_globals():  # an episode will report it
                predictions[i] = self.dynamics.step(x, u, 0).x_next
        repeats = np.array_equal(predictions[0], predictions[1], equal_nan=True)
        return np.append(probe(task), predictions[0] if repeats else [])

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (self.task, self.model, self.key, self.answers)


def _receive(task: Task, model: Model, key: uuid.UUID, answers: Array) -> BoundModel:
    """A bound model in a worker, once it has given the caller's answers."""
    if key not in _received:
        bound = BoundModel(task, model, key)
        with warnings.catch_warnings(action="ignore", category=SlowTaskWarning):
            here = bound.answers
        if here.shape != answers.shape or not np.allclose(here, answers, 1e-4, 1e-6, True):
            raise InputError(
                f"{task.label} or its model behaves otherwise in a worker, so it reads something "
                "that did not travel with it; make that a setting, or run with --jobs 1"
            )
        if len(_received) >= 64:
            del _received[next(iter(_received))]
        _received[key] = bound
    return _received[key]


_received: dict[uuid.UUID, BoundModel] = {}


@dataclass(frozen=True)
class Pairing:
    """One cell of a table: everything about an episode but its seed."""

    labels: Row  # the columns that name it
    bound: BoundModel
    planner: Planner
    conditions: Conditions
    refusal: str = field(default="", kw_only=True)  # why the planner cannot take it

    def keys(self, seed: int) -> list[Row]:
        """The rows that `run` will give, without their results."""
        return [self.labels | {"seed": seed}]

    def shortened(self) -> "Pairing":
        """The least of it that shows whether stored rows still hold."""
        return self

    def outcomes(self, seed: int) -> Iterator[Row]:
        """One for each of the keys."""
        settings = self.conditions.settings() | {"audit": self.labels["model"] != "known"}
        task, dynamics = self.bound.task, self.bound.dynamics
        yield describe(run_episode(task, self.planner, seed=seed, model=dynamics, **settings))

    def run(self, seed: int) -> list[Row]:
        rows, keys = [], self.keys(seed)
        try:
            with warnings.catch_warnings(action="ignore", category=SlowTaskWarning):
                for key, outcome in zip(keys, self.outcomes(seed), strict=False):
                    rows.append(key | outcome)
        except (Exception, SystemExit) as error:  # whatever a user's code does, the rest go on
            rows += [key | failure(error) for key in keys[len(rows) :]]
        return rows


def describe(episode: Episode) -> Row:
    meter, guide = episode.meter, episode.dynamics.guide
    predicted, rescored = np.mean(episode.audited_returns or [(np.nan, np.nan)], axis=0).tolist()
    return {
        "status": "ok",
        "return": episode.total_reward,
        "success": episode.success,
        "violation": episode.violation,
        "tolerance": episode.task.constraint_tolerance if episode.dynamics.constraints else None,
        "steps": episode.steps,
        "decisions": episode.decisions,
        "transitions": meter.transitions,
        "model_steps": meter.steps,
        "jacobians": meter.jacobians,
        "hessians": meter.hessians,
        "candidates": meter.candidates,
        "network_calls": episode.network_calls if guide else None,
        "training": guide.trained if guide else None,
        "plan_seconds": episode.plan_seconds,
        "missed": episode.missed,
        "predicted": predicted,
        "rescored": rescored,
        "compiled": not episode.slow_because,
        "machine": machine(),
        "note": episode.slow_because,
    }


def failure(error: BaseException) -> Row:
    return {"status": "failed", "note": explain(error)[:500]}
