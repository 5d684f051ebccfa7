"""`sweep`: every task, model, planner and budget on the same seeds."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from compare import defaults, fitting
from compare.conditions import Conditions, check_memory
from compare.execution.jobs import BoundModel, Pairing, Row
from compare.execution.runner import execute, worker_count
from compare.names import expand
from compare.report.results import Results
from compare.report.summary import OPTIMAL, RANDOM
from compare.specs import forget_files, resolve, summary
from compare.storage.identity import fingerprint
from compare.storage.logs import read_transitions
from models import Dataset, Known, Learner
from planners import PLANNERS, Optimal, Planner
from planners.optimal import method
from tasks import InputError, Simulation
from tasks.errors import explain
from tasks.gym import BlackBox
from tasks.settings import Between, Count, Whole, require

MOST_EPISODES = 2_000_000
Fits = Annotated[int, Between(1, 1000, "from 1 to 1,000")]


@dataclass
class Experiment:
    """Pairings that have been checked, with what each name in them stands for."""

    pairings: dict[Any, Pairing] = field(default_factory=dict)  # by their labels
    definitions: dict[str, Any] = field(default_factory=dict)
    given: dict[str, Any] = field(default_factory=dict)  # the text or object behind a definition
    most_bytes: tuple[float, str] = (0.0, "")

    def __post_init__(self) -> None:
        forget_files()

    def named(self, kind: str, given: Any, data: Any = None) -> dict[str, Any]:
        """Resolve one name or many, and note what they mean."""
        found = {}
        for item in listed(given):
            label, value = resolve(kind, item)
            found[label], name = value, f"{kind} {label}"
            if name in self.given and self.given[name] is item:
                continue
            self.given[name] = item
            meaning = fingerprint(value, data if isinstance(value, Learner) else None)
            new = {"fingerprint": meaning, "settings": value.settings()}
            new["summary"] = summary(type(value))
            if self.definitions.setdefault(name, new)["fingerprint"] != meaning:
                raise InputError(f"two different {kind}s are both called {label}; rename one class")
        if not found:
            raise InputError(f"give at least one {kind}")
        return found

    def add(self, pairing: Pairing, probe: BoundModel | None = None) -> None:
        if (key := tuple(sorted(pairing.labels.items()))) not in self.pairings:
            self.pairings[key] = self.checked(pairing, probe)

    def checked(self, pairing: Pairing, probe: BoundModel | None = None) -> Pairing:
        """With the planner's refusal, if it has one."""
        conditions, dynamics = pairing.conditions, (probe or pairing.bound).dynamics
        problem = conditions.problem(dynamics, deadline=conditions.deadline)
        try:
            reason = conditions.refusal(pairing.planner, dynamics)
            size = 0.0 if reason else pairing.planner.memory(problem)
        except Exception as error:
            raise InputError(f"{pairing.labels['planner']} is broken: {explain(error)}") from error
        self.most_bytes = max(self.most_bytes, (size, pairing.labels["planner"]))
        return replace(pairing, refusal=reason or "")

    def run(self, seeds: range, jobs: int | None = None, **options: Any) -> Results:
        check_size(len(self.pairings) * len(seeds))
        check_memory(*self.most_bytes, worker_count(jobs))
        return execute([*self.pairings.values()], self.definitions, seeds, jobs=jobs, **options)


def listed(given: Any) -> list[Any]:
    """One value or many, as a list. A name with a set in it stands for its grid."""
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [each for item in items for each in (expand(item) if isinstance(item, str) else [item])]


def seed_range(seeds: int, first_seed: int) -> range:
    require("seeds", seeds, Count)
    require("the first seed", first_seed, Whole)
    require("the last seed", first_seed + seeds - 1, Whole)
    check_size(seeds)
    return range(first_seed, first_seed + seeds)


def check_size(episodes: int) -> None:
    if episodes > MOST_EPISODES:
        raise InputError(f"{episodes:,} episodes is over the limit of {MOST_EPISODES:,}; run fewer")


def grid(
    planner: Planner, budgets: Any, horizons: Any, usual: Sequence[int], deadlines: Any = None,
    **settings: Any,
) -> list[Conditions]:  # fmt: skip
    """The conditions that a planner runs under."""
    if "deadline" in settings:
        raise InputError("a sweep takes `deadlines`, as it takes `budgets`")
    if budgets is None:
        budgets = [] if deadlines else [None] if planner.sized else usual
    limits = [{"budget": budget} for budget in listed(budgets)]
    limits += [{"deadline": deadline} for deadline in listed(deadlines or [])]
    pairs = itertools.product(listed(horizons), limits)
    return list(dict.fromkeys(Conditions(horizon=h, **limit, **settings) for h, limit in pairs))


def labels(task_label: str, bound: BoundModel, conditions: Conditions, **names: Any) -> Row:
    Simulation(bound.task, conditions.noise, conditions.push)  # refuses noise on a finite task
    horizon = conditions.horizon_for(bound.task)
    kind = bound.task.kind if isinstance(bound.task.kind, str) else ""
    return conditions.settings() | {"task": task_label, "kind": kind, "horizon": horizon} | names


def design(
    experiment: Experiment,
    tasks: Any,
    planners: Any = None,
    budgets: Any = None,
    models: Any = defaults.MODEL,
    horizons: Any = None,
    fits: int = 1,
    data: Any = None,
    equal_candidates: bool = False,
    reference: bool = True,
    deadlines: Any = None,
    **settings: Any,
) -> Experiment:
    """Add the pairings of a sweep to an experiment; bad input is refused before any training."""
    require("fits", fits, Fits)
    tasks, horizons = listed(tasks), listed(horizons)  # each is gone through more than once
    budgets, deadlines = (
        None if given is None else listed(given) for given in (budgets, deadlines)
    )
    if deadlines and equal_candidates:
        raise InputError("equal candidates scale a budget; leave out that or the deadline")
    data = data if isinstance(data, Dataset | None) else read_transitions(data)
    disturbances = {name: settings.get(name, 0.0) for name in ("noise", "push")}
    named_tasks = experiment.named("task", tasks)
    named_models = experiment.named("model", models, data)
    named_planners = experiment.named("planner", [RANDOM, *planner_list(planners)])
    learning = any(isinstance(model, Learner) for model in named_models.values())
    if (data is not None or fits > 1) and not learning:
        raise InputError("data and fits are for a learned model; add one, such as --model pe")
    grids = {
        label: grid(planner, budgets, horizons, defaults.SWEEP_BUDGETS, deadlines, **settings)
        for label, planner in named_planners.items()
    }
    for task in named_tasks.values():
        task.verify()
        for conditions in itertools.chain(*grids.values()):
            conditions.horizon_for(task)

    for (task_label, task), (model_label, model) in itertools.product(
        named_tasks.items(), named_models.items()
    ):
        if isinstance(task, BlackBox) and isinstance(model, Known):
            raise InputError(task.no_model)
        for model_seed in range(fits) if isinstance(model, Learner) else [None]:
            seen = fitting.view_for(model, task, data)
            bound = BoundModel(
                seen, fitting.ready(model, seen, model_seed or 0, data, **disturbances)
            )
            scaled = equal_candidates and model_label != "known"
            name = f"{model_label} at equal candidates" if scaled else model_label
            names = {"model": name, "model_seed": model_seed}
            for planner_label, planner in named_planners.items():
                for conditions in grids[planner_label]:
                    row = labels(task_label, bound, conditions, planner=planner_label, **names)
                    if scaled and conditions.budget:
                        conditions = _equal_candidates(conditions, planner, bound)
                    kind = Reference if isinstance(planner, Optimal) else Pairing
                    experiment.add(kind(row, bound, planner, conditions))

    # With disturbances that it is not told of, `optimal` would not be.
    solvable = [task for task in listed(tasks) if method(resolve("task", task)[1])]
    disturbed = any(map(settings.get, ("noise", "push", "delay", "sensor_noise")))
    if solvable and reference and OPTIMAL not in named_planners and not disturbed:
        design(
            experiment,
            solvable,
            OPTIMAL,
            budgets,
            "known",
            horizons,
            deadlines=deadlines,
            **settings,
        )
    return experiment


def planner_list(given: Any) -> list[Any]:
    """The planners that were named; "all" stands for every built-in one."""
    everyone = [name for name in PLANNERS if name != OPTIMAL]
    named = defaults.SWEEP_PLANNERS if given is None else listed(given)
    return [planner for item in named for planner in (everyone if item == "all" else [item])]


class Reference(Pairing):
    """The rows of `optimal` say how it was found."""

    def run(self, seed: int) -> list[Row]:
        note = {"note": method(self.bound.task)}
        return [row | note if row["status"] == "ok" else row for row in super().run(seed)]


def _equal_candidates(conditions: Conditions, planner: Planner, bound: BoundModel) -> Conditions:
    """A budget for as many candidates on this model as the given one allows on `known`."""
    known = BoundModel(bound.task, Known())
    here, there = (planner.candidate_cost(conditions.problem(s.dynamics)) for s in (bound, known))
    return conditions.replace(budget=max(1, (conditions.budget or 0) * here // there))


def sweep(
    tasks: Any,
    planners: Any = None,
    budgets: Any = None,
    seeds: int = defaults.SWEEP_SEEDS,
    *,
    first_seed: int = 0,
    jobs: int | None = None,
    out: str | Path | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Results:
    """Run every pairing on the same seeds. Tasks, planners and models are objects or typed names.

    `random` is always added, and `optimal` where it can be computed. The other keywords are
    `models`, `horizons`, `deadlines`, `fits`, `data`, `equal_candidates`, and the rest of
    `Conditions`: `hold`, `noise`, `push`, `tail`, `delay`, `predict` and `sensor_noise`.
    With `out`, episodes are stored as they finish, those already there are not run again, and the
    report is written beside them.
    """
    seed_list = seed_range(seeds, first_seed)
    experiment = design(Experiment(), tasks, planners, budgets, **options)
    results = experiment.run(seed_list, jobs, out=out, scheduler=scheduler, progress=progress)
    if out is not None:
        results.report(out)
    return results
