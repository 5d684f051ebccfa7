"""From episodes to cells: one for each planner, model and budget of a task."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from compare.defaults import TARGET_SHARE
from compare.report.statistics import Estimate, Mark, estimate, marks
from compare.storage.store import SETTING

RANDOM, OPTIMAL = "random", "optimal"
MOST_MISSED = 0.1  # a cell that misses a larger share of its deadlines is late


class Deadline(float):
    """A budget in seconds a decision."""


@dataclass(eq=False)
class Cell:
    planner: str
    model: str
    budget: float  # transitions a step, or a `Deadline`; infinite if the planner fixed its work
    rows: pd.DataFrame
    mark: Mark = ""

    @property
    def task(self) -> str:
        return str(self.rows["task"].iloc[0])

    @cached_property
    def ok(self) -> pd.DataFrame:
        return self.rows[self.rows["status"] == "ok"]

    @cached_property
    def returns(self) -> "pd.Series[float]":
        index = pd.MultiIndex.from_arrays([self.ok["model_seed"].fillna(-1), self.ok["seed"]])
        return pd.Series(self.ok["return"].to_numpy(), index)

    @cached_property
    def estimate(self) -> Estimate:
        return estimate(self.returns)

    @property
    def complete(self) -> bool:
        return len(self.ok) == len(self.rows)

    @property
    def constrained(self) -> bool:
        return bool(self.ok["tolerance"].notna().any())

    @cached_property
    def broke(self) -> "pd.Series[bool]":
        """For each episode with a result, whether it broke a constraint."""
        return self.ok["violation"] > self.ok["tolerance"]

    @property
    def feasible(self) -> bool:
        return not self.broke.any()

    @cached_property
    def missed(self) -> float:
        """The share of the decisions that overran their deadline."""
        timed = self.ok[self.ok["missed"].notna()]
        return float(np.average(timed["missed"], weights=timed["decisions"])) if len(timed) else 0.0

    @property
    def late(self) -> bool:
        return self.missed > MOST_MISSED and self.planner != OPTIMAL

    @property
    def valid(self) -> bool:
        """Whether its returns count. Breaking a constraint, or taking more time, can raise them."""
        return self.feasible and not self.late

    @property
    def failed(self) -> int:
        return int((self.rows["status"] == "failed").sum())

    @property
    def problem(self) -> str:
        """Why the first episode without a result has none."""
        return next(iter(self.rows["note"][self.rows["status"] != "ok"]), "")

    def per(self, column: str, unit: str) -> float:
        """A total of the episodes, for each step or decision."""
        return float(self.ok[column].sum() / self.ok[unit].sum())

    def seconds(self, unit: str, machine: str) -> float:
        """The median over the episodes that ran on this kind of machine."""
        timed = self.ok[self.ok["machine"] == machine]
        return float((timed["plan_seconds"] / timed[unit]).median())


def cells_of(rows: pd.DataFrame) -> dict[tuple[str, str, float], Cell]:
    groups: Any = rows.groupby(["planner", "model", "budget", "deadline"], sort=False, dropna=False)
    cells = {}
    for (planner, model, transitions, seconds), group in groups:
        budget = Deadline(seconds) if seconds > 0 else transitions if transitions > 0 else np.inf
        cells[planner, model, budget] = Cell(planner, model, budget, group)
    return cells


class Comparison:
    """All the cells of one task under one set of conditions, by budget or by deadline."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self.setting = rows.iloc[0][SETTING].to_dict()
        self.title = title(self.setting)
        self.timed = bool(rows["deadline"].notna().any())
        self.cells = cells_of(rows)
        self.planners, self.models = list(rows["planner"].unique()), list(rows["model"].unique())
        self.budgets = sorted({cell.budget for cell in self.cells.values()})
        self.machines = list(rows["machine"][rows["status"] == "ok"].value_counts().index) or [""]
        self.tolerance = rows["tolerance"].max()  # NaN without constraints
        self.constrained = not np.isnan(self.tolerance)
        for cell in self.cells.values():
            cell.mark = "infeasible" if not cell.feasible else "late" if cell.late else ""
        for model, budget in product(self.models, self.budgets):
            candidates = [c for c in self.contenders if (c.model, c.budget) == (model, budget)]
            for planner, mark in marks({cell.planner: cell.returns for cell in candidates}).items():
                self.cells[planner, model, budget].mark = mark

    def lines(self) -> Iterator[tuple[str, str, list[Cell | None]]]:
        """Each planner and model, with its cell at every budget."""
        for planner in self.planners:
            for model in self.models:
                cells = [self.cells.get((planner, model, budget)) for budget in self.budgets]
                if any(cells):
                    yield planner, model, cells

    def scored(self, model: str | None = None) -> list[Cell]:
        return [c for c in self.cells.values() if len(c.ok) and model in (None, c.model)]

    @cached_property
    def contenders(self) -> list[Cell]:
        """The cells that can be best: on a budget, valid, and with every episode finished."""
        return [c for c in self.scored() if c.complete and c.valid and c.planner != OPTIMAL]

    def best_beside(self, cell: Cell) -> Cell:
        """The best at the budget and on the model of a contender."""
        alike = (c for c in self.contenders if (c.model, c.budget) == (cell.model, cell.budget))
        return next(other for other in alike if other.mark == "best")

    @cached_property
    def same_seeds(self) -> bool:
        return len({frozenset(cell.rows["seed"]) for cell in self.scored()}) <= 1

    def can_pair(self, model: str) -> bool:
        """A seed's effect can be estimated only from several cells that share it."""
        return self.same_seeds and len(self.scored(model)) > 4

    @cached_property
    def error_bars(self) -> dict[Cell, float]:
        """Half-widths without each seed's effect, which is its median deviation in other cells."""
        bars = {cell: cell.estimate.half_width for cell in self.scored()}
        for cells in map(self.scored, filter(self.can_pair, self.models)):
            deviations = pd.concat([c.returns - c.estimate.mean for c in cells], axis=1)
            deviations.columns = pd.RangeIndex(len(cells))
            for i, cell in enumerate(cells):
                if cell.returns.nunique() > 1:  # or the seed has no effect, as from a fixed start
                    effects = deviations.drop(columns=i).median(axis=1)
                    bars[cell] = estimate(cell.returns - effects).half_width
        return bars

    @property
    def optimum(self) -> Cell | None:
        """The optimum, which is the same at every budget."""
        found = [cell for cell in self.scored() if cell.planner == OPTIMAL]
        return max(found, key=lambda cell: len(cell.ok), default=None)

    def default_target(self) -> float:
        """Most of the way from `random` to the best cell, and no lower than the median cell.

        Where `random` is very bad, the first is no achievement. The second counts only cells that
        ever succeed, if any does, and asks for no more than the low end of the best's interval.
        """
        if not self.contenders:
            return np.nan
        best = max((cell.estimate for cell in self.contenders), key=lambda value: value.mean)
        # `random` can be above the best only by breaking constraints, or by failing.
        baselines = [cell for cell in self.scored() if cell.planner == RANDOM]
        baselines = [cell for cell in baselines if cell.estimate.mean <= best.mean]
        baseline = min(cell.estimate.mean for cell in baselines or self.contenders)
        planned = [cell for cell in self.contenders if cell.planner != RANDOM] or self.contenders
        succeeding = [cell for cell in planned if cell.ok["success"].any()]
        median = np.median([cell.estimate.mean for cell in succeeding or planned])
        typical = np.fmin(median, best.mean - best.half_width)
        target = float(max(baseline + TARGET_SHARE * (best.mean - baseline), typical))
        if target >= best.mean:
            return target
        unit = 10.0 ** (math.floor(math.log10(best.mean - target)) - 1)
        return target // unit * unit  # down, to the digits that matter

    def cheapest(self, planner: str, model: str, target: float) -> float | None:
        """The least budget from which on the planner is valid and reaches the target."""
        reached = None
        for budget in reversed(self.budgets):
            if cell := self.cells.get((planner, model, budget)):
                if not (cell.complete and cell.valid and cell.estimate.mean >= target):
                    break
                reached = budget
        return reached


def title(setting: dict[Any, Any]) -> str:
    return ", ".join([setting["task"], *named_conditions(setting)])


def named_conditions(setting: dict[Any, Any]) -> list[str]:
    """Of the conditions given, those that are not the usual ones."""
    usual = {"horizon": None, "hold": 1, "noise": 0, "push": 0, "sensor_noise": 0, "delay": 0}
    given = [name for name in usual if setting.get(name, usual[name]) != usual[name]]
    parts = [f"{name.replace('_', ' ')} {setting[name]:g}" for name in given]
    parts += ["without prediction"] if setting.get("predict") == 0 else []
    return parts + (["with terminal value"] if setting.get("tail") == 1 else [])


def by_setting(frame: pd.DataFrame) -> list[pd.DataFrame]:
    """Episodes under a deadline come apart from those on a budget."""
    groups = frame.groupby([*SETTING, frame["deadline"].notna()], sort=False, dropna=False)
    return [rows for _, rows in groups]
