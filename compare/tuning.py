"""`tune`: the same number of trials for every planner, on seeds that no table uses."""

import dataclasses
import typing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from compare import defaults
from compare.names import split
from compare.report.render import Table
from compare.report.results import Results
from compare.report.summary import RANDOM, Cell
from compare.specs import resolve
from compare.storage import store
from compare.sweeps import Experiment, design, planner_list, seed_range
from planners import Planner
from tasks import InputError
from tasks.settings import Between, require

Trials = Annotated[int, Between(1, 10_000, "from 1 to 10,000")]


def choices(planner: Planner) -> dict[str, tuple[Any, ...]]:
    """The values to try: the planner's own `tuning`, or else a spread about each default."""
    if "tuning" in vars(type(planner)):
        return planner.tuning
    hints, found = typing.get_type_hints(type(planner)), dict(planner.tuning)
    built_in = "planners.", "tasks."
    own = [cls for cls in type(planner).__mro__ if not cls.__module__.startswith(built_in)]
    for field in dataclasses.fields(planner):
        value = getattr(planner, field.name)
        if not any(field.name in vars(cls) for cls in own):
            continue
        if typing.get_origin(hints[field.name]) is Literal:
            found[field.name] = typing.get_args(hints[field.name])
        elif isinstance(value, bool):
            found[field.name] = (False, True)
        elif isinstance(value, int | float) and value:
            spread = [value * factor for factor in (0.25, 0.5, 1, 2, 4)]
            if isinstance(value, int):
                spread = [round(v) or value for v in spread]
            found[field.name] = tuple(dict.fromkeys(spread))
    return found


class Infeasibility(NamedTuple):
    """Of one trial, as means over the cells that have constraints."""

    share: float = 0.0  # of the episodes that broke one, or have no result
    violation: float = 0.0  # as a share of the worst trial's, since each task has its own units


@dataclass
class Tuned:
    """One planner's search: what was tried, by label, and how each did."""

    typed: str
    start: Planner
    rng: np.random.Generator
    tried: dict[str, Planner] = dataclasses.field(default_factory=dict)
    losses: dict[str, float] = dataclasses.field(default_factory=dict)
    infeasibility: dict[str, Infeasibility] = dataclasses.field(default_factory=dict)

    @property
    def given(self) -> dict[str, Any]:
        return self.start.changed() if self.typed == self.start.label else split(self.typed)[1]

    @property
    def ranking(self) -> list[str]:
        """The labels of the trials, best first. No gain in return makes up for a violation."""
        return sorted(
            self.losses, key=lambda label: (self.infeasibility[label], self.losses[label])
        )

    def loss_text(self, label: str) -> str:
        loss, (share, violation) = self.losses[label], self.infeasibility[label]
        if violation:
            return f"{share:.0%} infeasible"
        return f"{loss:.2f}" if loss < np.inf else "cannot run"

    @property
    def best(self) -> Planner:
        return self.tried[self.ranking[0]]

    @property
    def pasteable(self) -> str:
        return self.as_typed(self.best)

    def as_typed(self, trial: Planner) -> str:
        name, varied = self.typed.partition("(")[0], choices(self.start)
        changed = {k: v for k in varied if (v := getattr(trial, k)) != getattr(self.start, k)}
        settings = ", ".join(f"{key}={value!r}" for key, value in (self.given | changed).items())
        return f"{name}({settings})".replace("'", '"').removesuffix("()")

    def propose(self, count: int, explore: bool) -> list[Planner]:
        """New settings: all drawn afresh, or the best so far with one or two changed."""
        fixed = self.given
        space = {name: values for name, values in choices(self.start).items() if name not in fixed}
        rng, new = self.rng, [] if self.tried else [self.start]
        self.tried.setdefault(self.start.label, self.start)
        for attempt in range(50 * count if space else 0):
            afresh = explore or attempt > 25 * count
            many = len(space) if afresh else min(int(rng.integers(1, 3)), len(space))
            names = rng.choice(list(space), many, replace=False)
            changes = {str(name): space[name][rng.integers(len(space[name]))] for name in names}
            try:
                candidate = (self.best if self.losses else self.start).replace(**changes)
            except InputError:  # outside what the planner accepts
                continue
            if candidate.label not in self.tried and len(new) < count:
                self.tried[candidate.label] = candidate
                new.append(candidate)
        return new


def tune(
    tasks: Any, planners: Any = None, budgets: Any = None, trials: int = defaults.TUNE_TRIALS,
    seeds: int = defaults.TUNE_SEEDS, *, first_seed: int = defaults.TUNE_FIRST_SEED,
    jobs: int | None = None, out: str | Path | None = None, scheduler: str | None = None,
    progress: bool = True, command: str = "", **options: Any,
) -> list[Tuned]:  # fmt: skip
    """One setting for all these tasks and budgets. Settings that were given stay as they are.

    The first trial is the planner as given. Half the rest are random, and half vary the best.
    With `out`, episodes are stored as they finish, and the same call goes on from them.
    """
    require("trials", trials, Trials)
    seed_list = seed_range(seeds, first_seed)
    named = dict(resolve("planner", given) for given in planner_list(planners))
    searches = [
        Tuned(typed, planner, np.random.default_rng(first_seed)) for typed, planner in named.items()
    ]
    budgets = budgets or defaults.TUNE_BUDGETS
    first = (trials + 1) // 2
    cells: dict[str, dict[Any, Cell]] = {}
    for i, count in enumerate([first, *map(len, np.array_split(range(trials - first), 3))]):
        proposed = [p for search in searches for p in search.propose(count, explore=i == 0)]
        batch = {planner.label: planner for planner in proposed}.values()
        if not batch:
            continue
        experiment = design(Experiment(), tasks, batch, budgets, reference=False, **options)
        results = experiment.run(
            seed_list, jobs, out=out, scheduler=scheduler, progress=progress, command=command
        )
        for comparison in _asked_for(results, experiment, seed_list).comparisons:
            for cell in comparison.cells.values():
                cells.setdefault(cell.planner, {})[comparison.title, cell.model, cell.budget] = cell
        for search in searches:
            keys = list(cells[search.start.label])
            table = [[cells[label][key] for key in keys] for label in search.tried]
            losses = _losses(table, [cells[RANDOM][key] for key in keys])
            search.losses = dict(zip(search.tried, losses, strict=True))
            search.infeasibility = dict(zip(search.tried, _infeasibility(table), strict=True))
    return searches


def _asked_for(results: Results, experiment: Experiment, seeds: range) -> Results:
    """A folder also holds other batches, and perhaps other tasks and seeds."""
    pairings = experiment.pairings.values()
    asked = {store.key(row) for pairing in pairings for seed in seeds for row in pairing.keys(seed)}
    return Results(results.frame[[store.key(row) in asked for row in results.records()]])


def _infeasibility(trials: list[list[Cell]]) -> list[Infeasibility]:
    columns = [cells for cells in zip(*trials, strict=True) if any(c.constrained for c in cells)]
    if not columns:
        return [Infeasibility()] * len(trials)
    shares = np.array([[1 - (~c.broke).sum() / len(c.rows) for c in cells] for cells in columns])
    sizes = np.array([[c.ok["violation"][c.broke].sum() for c in cells] for cells in columns])
    sizes /= sizes.max(axis=1, keepdims=True) + 1e-300
    # Rounded, so that the order of a sum decides nothing.
    return list(map(Infeasibility, shares.mean(axis=0).round(9), sizes.mean(axis=0)))


def _losses(trials: list[list[Cell]], random: list[Cell]) -> list[float]:
    """The mean log of 1 + the shortfall from the best trial, in hundredths of its lead on random.

    Every task and budget then counts alike, and one bad cell cannot outweigh all the rest.
    """
    table = np.array(
        [[c.estimate.mean if c.complete and c.feasible else -np.inf for c in row] for row in trials]
    )
    baseline = np.array([cell.estimate.mean if cell.complete else -np.inf for cell in random])
    top = table.max(axis=0)
    usable = np.isfinite(top) & np.isfinite(baseline)
    if not usable.any():
        return [np.inf] * len(trials)
    lead = np.abs(top[usable] - baseline[usable]) + 1e-12
    shortfall = np.minimum((top[usable] - table[:, usable]) / lead, 2.0)
    return np.log2(1 + 100 * shortfall).mean(axis=1).tolist()


def tuning_table(searches: list[Tuned]) -> Table:
    table = Table("Tuned settings", ["planner", "trials", "loss as given", "loss tuned"])
    for search in searches:
        shown = map(search.loss_text, (search.start.label, search.ranking[0]))
        table.rows.append([search.typed, str(len(search.tried)), *shown])
    if any(trial.violation for search in searches for trial in search.infeasibility.values()):
        table.notes.append(
            "Trials are ranked by their share of infeasible episodes, then by their violation, and "
            "only then by loss. A tuned setting is infeasible only if every trial was."
        )
    table.notes.append(
        "The loss is the mean of log2(1 + s) over tasks and budgets, where s is the shortfall from "
        "the planner's best trial, in % of that trial's lead over random. A planner has fewer "
        "trials if every setting was tried. Confirm these settings on other seeds:"
    )
    return table


def ranking_table(searches: list[Tuned], top: int) -> Table:
    table = Table("The best trials", ["planner", "rank", "loss"])
    for search in searches:
        for rank, label in enumerate(search.ranking[:top], 1):
            typed = search.as_typed(search.tried[label])
            table.rows.append([typed, str(rank), search.loss_text(label)])
    return table
