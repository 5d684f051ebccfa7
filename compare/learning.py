"""The PETS loop (Chua et al. 2018): fit a model to all the data so far, plan on it, and repeat."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from compare import defaults, fitting
from compare.execution.jobs import BoundModel, Pairing, Row
from compare.harness import Episode, run_episode
from compare.report.results import Results
from compare.sweeps import Experiment, grid, labels, seed_range
from models import Dataset, Known, Learner, Model
from models.data import FEWEST_ROWS
from planners import Planner, Random
from tasks import InputError, Task
from tasks.settings import Between, require

Trials = Annotated[int, Between(1, 1000, "from 1 to 1,000")]


def trial_seed(seed: int, trial: int) -> int:
    return int(np.random.default_rng([seed, trial]).integers(10**8, 8 * 10**8))


def pets(
    task: Task,
    planner: Planner,
    learner: Learner,
    budget: int | None = None,
    seed: int = 0,
    **settings: Any,
) -> Iterator[tuple[Episode, Model | None]]:
    """Trials without end, each with the model that it was planned on. Trial 0 acts at random."""
    task, data, model = fitting.view_for(learner, task), None, None
    for trial in itertools.count():
        if data is not None and len(data) >= FEWEST_ROWS:
            model = fitting.fit(learner, data, [seed, trial], task, model)
        actor, how = (planner, settings) if model else (Random(), settings | {"predict": False})
        episode = run_episode(task, actor, budget, trial_seed(seed, trial), model=model, **how)
        new = Dataset.of(task, [episode])
        data = new if data is None else data + new
        yield episode, model


@dataclass(frozen=True)
class LearningRun(Pairing):
    """All the trials of one seed. A model that does not learn plays the same starts, to compare."""

    trials: int

    def keys(self, seed: int) -> list[Row]:
        return [self.labels | {"seed": seed, "trial": trial} for trial in range(self.trials + 1)]

    def shortened(self) -> "LearningRun":
        return replace(self, trials=1)

    def episodes(self, seed: int) -> Iterator[Episode]:
        task, model, settings = self.bound.task, self.bound.model, self.conditions.settings()
        if isinstance(model, Learner):
            for episode, _ in pets(task, self.planner, model, seed=seed, audit=True, **settings):
                yield episode
        else:
            for trial in itertools.count():
                yield from super().episodes(trial_seed(seed, trial))


def design_learning(
    tasks: Any, planners: Any = None, budgets: Any = None, models: Any = defaults.LEARN_MODEL,
    horizons: Any = None, trials: int = defaults.LEARN_TRIALS, **settings: Any,
) -> Experiment:  # fmt: skip
    require("trials", trials, Trials)
    experiment = Experiment()
    named_tasks, named_models = experiment.named("task", tasks), experiment.named("model", models)
    named_planners = experiment.named("planner", planners or defaults.LEARN_PLANNER)
    if not any(isinstance(model, Learner) for model in named_models.values()):
        raise InputError("learn needs a model that learns, such as pe or ridge")
    named_models |= experiment.named("model", Known())
    for (task_label, task), (model_label, model) in itertools.product(
        named_tasks.items(), named_models.items()
    ):
        task.verify()
        bound = probe = BoundModel(task, model)
        if isinstance(model, Learner):  # a fit to a few rows shows what a step of it costs
            few_rows = fitting.collect(fitting.view_for(model, task), 2 * FEWEST_ROWS)
            probe = BoundModel(task, fitting.fit(model, few_rows, 0, task))
        for label, planner in named_planners.items():
            for conditions in grid(planner, budgets, horizons, [defaults.LEARN_BUDGET], **settings):
                row = labels(task_label, bound, conditions, model=model_label, planner=label)
                experiment.add(LearningRun(row, bound, planner, conditions, trials), probe)
    return experiment


def learn(
    tasks: Any, planners: Any = None, budgets: Any = None, seeds: int = defaults.LEARN_SEEDS, *,
    first_seed: int = 0, jobs: int | None = None, out: str | Path | None = None,
    scheduler: str | None = None, progress: bool = True, **options: Any,
) -> Results:  # fmt: skip
    """`sweep` for the PETS loop, with `trials` planned trials after the random one."""
    seed_list = seed_range(seeds, first_seed)
    experiment = design_learning(tasks, planners, budgets, **options)
    results = experiment.run(seed_list, jobs, out=out, scheduler=scheduler, progress=progress)
    if out is not None:
        results.report(out)
    return results
