"""What a worker does: run one seed of one pairing, and describe it as rows."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from compare.harness import Conditions, Episode, run_episode
from compare.machines import machine
from models import Dynamics, Model
from models.kernels.build import SlowTaskWarning
from planners import Planner
from tasks import Task
from tasks.errors import explain
from tasks.fingerprint import fingerprint

Row = dict[str, Any]


@dataclass(frozen=True)
class Stage:
    """A task with a model of it, ready to bind."""

    task: Task
    model: Model

    @cached_property
    def key(self) -> str:
        return fingerprint(self)

    def dynamics(self) -> Dynamics:
        if self.key not in _bound:
            if len(_bound) >= 64:
                del _bound[next(iter(_bound))]
            _bound[self.key] = self.model.bind(self.task)
        return _bound[self.key]


_bound: dict[str, Dynamics] = {}


@dataclass(frozen=True)
class Pairing:
    """One cell of a table: everything about an episode but its seed."""

    labels: Row  # the columns that name it
    stage: Stage
    planner: Planner
    conditions: Conditions

    def keys(self, seed: int) -> list[Row]:
        """The rows that `run` will give, without their results."""
        return [self.labels | {"seed": seed}]

    def run(self, seed: int) -> list[Row]:
        try:
            with warnings.catch_warnings(action="ignore", category=SlowTaskWarning):
                outcome = describe(self.play(self.stage.dynamics(), seed))
        except (Exception, SystemExit) as error:  # whatever a user's code does, the rest go on
            outcome = failure(error)
        return [key | outcome for key in self.keys(seed)]

    def play(self, dynamics: Dynamics, seed: int) -> Episode:
        settings = self.conditions.settings() | {"audit": self.labels["model"] != "known"}
        return run_episode(self.stage.task, self.planner, seed=seed, model=dynamics, **settings)


def describe(episode: Episode) -> Row:
    meter = episode.meter
    promises = np.mean(episode.promises, axis=0).tolist() if episode.promises else (None, None)
    return {
        "status": "ok",
        "return": episode.total_reward,
        "success": episode.success,
        "steps": episode.steps,
        "decisions": episode.decisions,
        "transitions": meter.transitions,
        "model_steps": meter.steps,
        "jacobians": meter.jacobians,
        "hessians": meter.hessians,
        "candidates": meter.candidates,
        "plan_seconds": episode.plan_seconds,
        "predicted": promises[0],
        "rescored": promises[1],
        "compiled": not episode.slow_because,
        "machine": machine(),
        "note": episode.slow_because,
    }


def failure(error: BaseException) -> Row:
    return {"status": "failed", "note": explain(error)[:500]}
