"""The PETS loop (Chua et al. 2018): fit a model to all the data so far, plan on it, and repeat."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from compare import fitting
from compare.harness import Episode, run_episode
from compare.loop import compile_seconds
from models import Dataset, Learner, Model
from models.data import FEWEST_ROWS
from planners import Planner, Random
from tasks import Task
from tasks.gym import gym_task, is_environment


def trial_seed(seed: int, trial: int) -> int:
    return int(np.random.default_rng([seed, trial]).integers(10**8, 8 * 10**8))


@dataclass
class LearningRun:
    """What one trial hands on to the next."""

    seed: int
    data: Dataset | None = None  # of all the trials so far
    model: Model | None = None
    fitted_for: int = 0  # the trial that plans on `model`
    fit_seconds: float = 0.0  # without compiling

    def refit(self, task: Task, learner: Learner) -> None:
        """On all the data. Fits that were lost are made again, since each starts from the last."""
        began, compiled = perf_counter(), compile_seconds()
        for rows in self.ends[self.fitted_for :]:
            self.fitted_for += 1
            if self.data is not None and rows >= FEWEST_ROWS:
                seed = [self.seed, self.fitted_for]
                self.model = fitting.fit(learner, self.data[:rows], seed, task, self.model)
        self.fit_seconds = perf_counter() - began - (compile_seconds() - compiled)

    def trial(self, task: Task, planner: Planner, learner: Learner, **settings: Any) -> Episode:
        """Refit, play one episode, and keep its transitions. With too few to fit, act at random."""
        self.refit(task := fitting.view_for(learner, task), learner)
        if not self.model:
            planner, settings = Random(), settings | {"predict": False}
        seed = trial_seed(self.seed, len(self.ends))
        episode = run_episode(task, planner, seed=seed, model=self.model, **settings)
        new = Dataset.of(task, [episode])
        self.data = new if self.data is None else self.data + new
        return episode

    @property
    def ends(self) -> list[int]:
        """The real steps that had been taken by the end of each trial."""
        if self.data is None:
            return []
        return [*np.flatnonzero(self.data.t == 0)[1:].tolist(), len(self.data)]


def pets(
    task: Task,
    planner: Planner,
    learner: Learner,
    budget: int | None = None,
    seed: int = 0,
    **settings: Any,
) -> Iterator[tuple[Episode, Model | None]]:
    """Trials without end, each with the model that it was planned on. Trial 0 acts at random."""
    task, run = gym_task(task) if is_environment(task) else task, LearningRun(seed)
    while True:
        yield run.trial(task, planner, learner, budget=budget, **settings), run.model
