"""`learn`: the PETS loop for every task, model, planner and seed, stored trial by trial."""

import itertools
import math
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, cast

from compare import defaults, fitting
from compare.conditions import check_memory
from compare.execution.jobs import BoundModel, Pairing, Row
from compare.execution.runner import Runner, running, worker_count
from compare.execution.trials import Checkpoint, SameStart, Trial
from compare.execution.workers import Job
from compare.learning import LearningRun
from compare.report.results import Results
from compare.storage import store
from compare.storage.learned import RunFiles
from compare.sweeps import Experiment, check_size, grid, labels, seed_range
from models import Guided, Identified, Known, Learner, Model, System
from models.data import FEWEST_ROWS
from models.guided import SMALL
from models.model import innermost
from models.simulators.compiled import CompiledDynamics
from tasks import Discrete, InputError, Task
from tasks.gym import BlackBox
from tasks.settings import Between, Count, require

Trials = Annotated[int, Between(1, 1000, "from 1 to 1,000")]
RUN = [name for name in store.KEY if name != "trial"]  # what the trials of one run share

# The time of a known transition in learned ones. A clock would make the choice unrepeatable.
COMPILED_COST, SIMULATED_COST = 1 / 8, 200
REFERENCE_SHARE = 1 / 5  # of the whole run


@dataclass
class Learning(Experiment):
    """Learners, whose trials follow each other, and then the models that stand beside them."""

    trials: int | None = None  # after the random one
    steps: int | None = None  # real ones, in place of `trials`
    beside: dict[Any, list[Pairing]] = field(default_factory=dict)  # by the first learner's key
    references: dict[Any, Pairing] = field(default_factory=dict)
    saved_models: list[Path] = field(default_factory=list)  # once it has run

    def run(self, seeds: range, jobs: int | None = None, **options: Any) -> Results:
        learners = cast(list[Trial], list(self.pairings.values()))
        check_size(len(self.pairings) * len(seeds))
        check_memory(*self.most_bytes, worker_count(jobs))
        lone = len(learners) * len(seeds) == 1
        with running([*learners], self.definitions, seeds, jobs, lone=lone, **options) as runner:
            asked = {store.key(p.labels | {"seed": s}, RUN) for p in learners for s in seeds}
            runner.forget_failures(lambda row: store.key(row, RUN) in asked)
            runs = [_Run(self, runner, p, seed, lone) for seed in seeds for p in learners]
            runner.say_reused(sum(len(run.rows) for run in runs))
            by_key = {store.key(run.key, RUN): run for run in runs}
            waiting = deque(job for run in runs for job in run.resume())
            for (row,) in runner.play(waiting):
                waiting += by_key[store.key(row, RUN)].finish(row)
            self.saved_models = [r.files.model for r in runs if r.files and r.files.model.exists()]
            others = [
                job
                for learner in learners
                for job in self._beside(learner, [run for run in runs if run.first is learner])
            ]
            runner.play_missing(others, "reference episodes")
            return runner.results()

    def _beside(self, learner: Pairing, runs: list["_Run"]) -> Iterator[Job]:
        """Other models play all the trials' starts, and the reference what its time allows."""
        key, trials = store.key(learner.labels), max(len(run.rows) for run in runs)
        plays = [(pairing, trials) for pairing in self.beside.get(key, [])]
        if key in self.references:
            planned = [row["steps"] for run in runs for row in run.rows[1:]]
            plays += _within_share(self.references[key], learner, sum(planned) / len(runs))
        for run, (pairing, count) in itertools.product(runs, plays):
            for trial in range(min(count, len(run.rows))):
                yield SameStart(**vars(pairing), trial=trial), run.seed


def _within_share(reference: Pairing, learner: Pairing, steps: float) -> list[tuple[Pairing, int]]:
    """As many whole episodes as its share allows, or else one at a lower budget."""
    task, dynamics, conditions = (
        reference.bound.task,
        reference.bound.dynamics,
        reference.conditions,
    )
    compiled = task.states or (
        isinstance(dynamics, CompiledDynamics) and dynamics.kernels["dynamics"].program
    )
    cost = COMPILED_COST if compiled else SIMULATED_COST
    if conditions.deadline or isinstance(innermost(learner.bound.model), Identified):
        cost = 1
    episodes = steps * REFERENCE_SHARE / (1 - REFERENCE_SHARE) / (cost * task.steps)
    if episodes >= 1:
        return [(reference, int(episodes))]
    if (budget := int(episodes * (conditions.budget or 0))) >= 1:
        budget -= budget % 10 ** int(math.log10(budget))  # one digit, so seeds to come share it
        lower = conditions.replace(budget=budget)
        if not lower.refusal(reference.planner, dynamics):
            row = reference.labels | {"budget": budget}
            return [(replace(reference, labels=row, conditions=lower), 1)]
    print(
        f"planlab: the run is too short for a reference on {reference.labels['task']} in a fifth "
        "of its time; to get one anyway, name `known` among the models",
        file=sys.stderr,
    )
    return []


class _Run:
    """The trials of one learner on one seed."""

    def __init__(self, design: Learning, runner: Runner, first: Trial, seed: int, lone: bool):
        self.design, self.runner, self.first, self.seed = design, runner, first, seed
        self.key, self.rows = first.labels | {"seed": seed}, list[Row]()
        self.files = RunFiles(runner.out, first.labels, seed) if runner.out else None
        self.name = "" if lone else "{planner} on {model}, {task}, seed {seed}, ".format(**self.key)
        while not self.finished and (row := runner.row(self.key | {"trial": len(self.rows)})):
            if row["status"] != "ok":
                break
            self.rows.append(row)

    @property
    def finished(self) -> bool:
        if steps := self.design.steps:
            return bool(self.rows) and self.rows[-1]["real_steps"] >= steps
        return len(self.rows) > (self.design.trials or 0)

    def resume(self) -> list[Job]:
        """The first trial that is missing, if any is."""
        if self.first.refusal:
            self.runner.refuse(self.first, self.seed)
        if self.finished or self.first.refusal:
            return []
        if not (self.rows and self.files):
            return [(self.first, self.seed)]
        system = System.of(fitting.view_for(self.first.bound.model, self.first.bound.task))
        data = self.files.read_transitions(system, self.rows[-1]["real_steps"])
        run = LearningRun(self.seed, data, *self.files.read_model(len(self.rows)))
        return [(replace(self.first, checkpoint=Checkpoint(run)), self.seed)]

    def finish(self, row: Row) -> list[Job]:
        """Store a trial, and give the next."""
        if (checkpoint := row.pop("checkpoint", None)) and self.files:
            self.files.write(checkpoint.run.data, checkpoint.model_file)
        self.runner.keep(row)
        if self.runner.progress:
            print(f"{self.name}trial {row['trial']}: {_outcome(row)}", file=sys.stderr, flush=True)
        if checkpoint:
            self.rows.append(row)
        going_on = checkpoint and not self.finished
        return [(replace(self.first, checkpoint=checkpoint), self.seed)] if going_on else []


def _outcome(row: Row) -> str:
    if row["status"] != "ok":
        return f"failed: {row['note']}"
    return (
        "return {return:,.5g} in {steps:,} steps, {real_steps:,} so far; {fit_seconds:.1f} s to "
        "fit, {plan_seconds:.1f} s to plan"
    ).format(**row)


def design_learning(
    tasks: Any, planners: Any = None, budgets: Any = None, models: Any = defaults.LEARN_MODEL,
    horizons: Any = None, trials: int | None = None, steps: int | None = None,
    reference: bool = True, **settings: Any,
) -> Learning:  # fmt: skip
    require("trials", trials, Trials | None)
    require("steps", steps, Count | None)
    if trials and steps:
        raise InputError("give the trials or the real steps, not both")
    experiment = Learning(trials=trials or defaults.LEARN_TRIALS, steps=steps)
    named_tasks, named_models = experiment.named("task", tasks), experiment.named("model", models)
    named_planners = planners and experiment.named("planner", planners)
    learners = [label for label, model in named_models.items() if isinstance(model, Learner)]
    if not learners:
        raise InputError("learn needs a model that learns, such as pe or ridge")
    known = experiment.named("model", Known())  # always, so that the same folder is found
    if reference := reference and "known" not in named_models:
        named_models |= known
    for (task_label, task), (model_label, model) in itertools.product(
        named_tasks.items(), named_models.items()
    ):
        task.verify()
        is_reference = reference and model_label == "known"
        if isinstance(task, BlackBox) and isinstance(model, Known):
            if is_reference:
                continue
            raise InputError(task.no_model)
        bound = probe = BoundModel(seen := fitting.view_for(model, task), model)
        if isinstance(model, Learner):  # a fit to a few rows shows what a step of it costs
            few_rows = fitting.collect(seen, 2 * FEWEST_ROWS)
            quick = model.replace(training=1) if isinstance(model, Guided) else model
            probe = BoundModel(seen, fitting.fit(quick, few_rows, 0, seen))
        # A model that does not learn stands beside the first learner, at that one's budget.
        leader = model if isinstance(model, Learner) else named_models[learners[0]]
        usual, budget, horizon = _defaults(leader, task, settings.get("hold", 1))
        usual = defaults.DISCRETE_PLANNER if isinstance(task.actions, Discrete) else usual
        for label, planner in (named_planners or experiment.named("planner", usual)).items():
            for conditions in grid(planner, budgets, horizons or horizon, [budget], **settings):
                row = labels(task_label, bound, conditions, model=model_label, planner=label)
                first = store.key(row | {"model": learners[0]})
                if leader is not model and not horizons:
                    conditions = conditions.replace(horizon=None)
                    row |= {"horizon": conditions.horizon_for(seen)}
                if isinstance(model, Learner):
                    experiment.add(Trial(row, bound, planner, conditions), probe)
                    continue
                pairing = experiment.checked(Pairing(row, bound, planner, conditions))
                if is_reference:
                    experiment.references[first] = pairing
                else:
                    experiment.beside.setdefault(first, []).append(pairing)
    return experiment


def _defaults(learner: Model, task: Task, hold: int) -> tuple[str, int, int | None]:
    """The planner, the budget and the horizon."""
    if not (isinstance(learner, Guided) and learner.value):
        return defaults.LEARN_PLANNER, defaults.LEARN_BUDGET, None
    if task.size <= SMALL:  # a search finds the way there sooner than the policy does
        return defaults.LEARN_PLANNER, defaults.SMALL_GUIDED_BUDGET, None
    horizon = max(min(task.horizon, defaults.GUIDED_HORIZON), hold)
    return defaults.GUIDED_PLANNER, defaults.GUIDED_BUDGET, horizon


def learn(
    tasks: Any, planners: Any = None, budgets: Any = None, seeds: int = defaults.LEARN_SEEDS, *,
    first_seed: int = 0, jobs: int | None = None, out: str | Path | None = None,
    scheduler: str | None = None, progress: bool = True, **options: Any,
) -> Results:  # fmt: skip
    """`sweep` for the PETS loop, with `trials` planned trials after the random one.

    `steps` real steps may take the place of `trials`. `reference=False` leaves out known dynamics.
    """
    seed_list = seed_range(seeds, first_seed)
    experiment = design_learning(tasks, planners, budgets, **options)
    results = experiment.run(seed_list, jobs, out=out, scheduler=scheduler, progress=progress)
    if out is not None:
        results.report(out)
    return results
