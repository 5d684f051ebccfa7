"""Planners ranked over tasks, by the mean of their normalised scores."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compare.report.bootstrap import LEVELS, bootstrap
from compare.report.scores import scored_episodes
from compare.report.statistics import ERROR_RATE, Mark
from compare.report.summary import OPTIMAL, RANDOM, Cell, Comparison, Deadline, named_conditions
from compare.storage.store import SETTING

LEAST_LEAD = 0.001  # the last digit of a score
SOLVED = 0.9  # the score from which an episode counts as solved


class Standings:
    """The planners' mean scores on some episodes, best first, and which of them may be the best."""

    def __init__(self, episodes: pd.DataFrame) -> None:
        self.episodes, scores = episodes, _paired(episodes, "score")
        self.table = _means(scores).sort_values("score", ascending=False, kind="stable")
        self.scores = scores[self.table.index]
        self.planners = list(self.table.index)

    def count(self, level: str) -> int:
        return self.scores.index.get_level_values(level).nunique()

    @cached_property
    def zeros(self) -> "pd.Series[float]":
        """Each planner's share of episodes that have no valid result."""
        return (self.scores == 0).mean()

    @cached_property
    def broke(self) -> "pd.Series[float]":
        """Each planner's share of episodes that broke a constraint."""
        return _paired(self.episodes, "broke").mean()

    def leads(self, error_rate: float = ERROR_RATE) -> pd.DataFrame:
        """The first planner's score minus each one's, resampled in pairs."""
        return bootstrap(self.scores.rsub(self.scores.iloc[:, 0], axis=0), error_rate)

    @cached_property
    def safer(self) -> list[str]:
        """If the first planner broke constraints, those with a valid result more often."""
        first, *others = self.planners
        safer = [p for p in others if p != RANDOM and self.zeros[p] < self.zeros[first]]
        return safer if safer and self.broke[first] else []

    @cached_property
    def marks(self) -> dict[str, Mark]:
        """Any of the first's rivals may be the best, so they share the error rate (Bonferroni)."""
        marks: dict[str, Mark] = dict.fromkeys(self.planners, "")
        if len(marks) < 2 or not self.scores.any(axis=None):
            return marks
        level = ERROR_RATE / max(2, len(self.planners) - 1)  # one-sided
        draws = len(self.scores.groupby(level=["stratum", "seed"]))
        leads = self.leads(2 * level)
        behind = (leads["low"] > 0) & (leads["score"] >= LEAST_LEAD)
        behind &= 0.25**draws <= level  # see `Lead.testable`
        left = list(leads.index[~behind])
        marks |= dict.fromkeys(left, "undecided")
        if self.safer:
            marks[self.planners[0]] = "infeasible"
        elif len(left) == 1:
            marks[self.planners[0]] = "best"
        return marks


def _paired(episodes: pd.DataFrame, column: str) -> pd.DataFrame:
    """A table for `bootstrap`, of episodes that all of its planners ran.

    Where they ran on different tasks or budgets, it is the choice that compares the most cells.
    """
    table = episodes.pivot(index=LEVELS, columns="planner", values=column)
    table = table[episodes["planner"].unique()]
    ran = table.notna().groupby(level=["task", "budget"]).any()
    choices = {planner: ran.columns[ran[ran[planner]].all()] for planner in ran}

    def size(planner: str) -> tuple[int, int]:
        rivals = len(choices[planner].drop(RANDOM, errors="ignore"))
        return (rivals - 1) * ran[planner].sum(), ran[planner].sum()

    shared = table[choices[max(choices, key=size)]].dropna()
    return shared if len(shared) else shared.iloc[:, :0]


def _means(scores: pd.DataFrame) -> pd.DataFrame:
    if scores.empty:
        return pd.DataFrame(columns=["score", "low", "high"], dtype=float)
    return bootstrap(scores).clip(0, 1)


class Ranking:
    """The planners on one model, over tasks that each ran under one set of conditions."""

    def __init__(
        self, model: str, conditions: list[str], scored: dict[Comparison, pd.DataFrame]
    ) -> None:
        self.model, self.comparisons = model, list(scored)
        self.timed = self.comparisons[0].timed
        self.conditions = ", ".join(conditions + ["under a deadline"] * self.timed)
        self.title = ", ".join(
            filter(None, [f"model {model}" * (model != "known"), self.conditions])
        )
        self.rows = rows = pd.concat([rows[rows["model"] == model] for rows in scored.values()])
        kinds = rows[rows["kind"] != ""].groupby("task")["kind"].first()  # older rows have none
        self.episodes = rows.assign(
            stratum=rows["task"].map(lambda task: task.partition("(")[0]),
            kind=rows["task"].map(defaultdict(lambda: "unlabelled", kinds)),
            budget=rows["budget"].fillna(rows["deadline"]).fillna(np.inf),
            model_seed=rows["model_seed"].fillna(-1),
            broke=(rows["violation"] > rows["tolerance"]).astype(float),
        )
        self.planners = list(rows["planner"].unique())
        self.budgets = sorted({cell.budget for cell in self.cells if cell.planner != OPTIMAL})

    @property
    def cells(self) -> list[Cell]:
        return [
            c for each in self.comparisons for c in each.cells.values() if c.model == self.model
        ]

    def _at(self, budget: float) -> pd.DataFrame:
        return self.episodes[self.episodes["budget"] == budget]

    @cached_property
    def overall(self) -> Standings:
        return Standings(self.episodes)

    @cached_property
    def by_budget(self) -> dict[float, Standings]:
        return {budget: Standings(self._at(budget)) for budget in self.budgets}

    @cached_property
    def by_kind(self) -> dict[Any, Standings]:
        return {kind: Standings(rows) for kind, rows in self.episodes.groupby("kind", sort=False)}

    def profile(self, solved: float = SOLVED) -> dict[float, pd.DataFrame]:
        """At each budget, the share of episodes that reach this score and do not lack success."""

        def share(rows: pd.DataFrame) -> pd.DataFrame:
            hits = (rows["score"] >= solved) & (rows["success"] != 0)
            return _means(_paired(rows.assign(solved=hits.astype(float)), "solved"))

        return {budget: share(self._at(budget)) for budget in self.budgets}


def rankings(comparisons: list[Comparison]) -> list[Ranking]:
    """One for each model, and for each value of a condition that some task has several of."""
    comparisons = [c for c in comparisons if c.planners != [OPTIMAL]]
    settings = pd.DataFrame([c.setting for c in comparisons], columns=SETTING)
    varied = [name for name, most in settings.groupby("task").nunique().max().items() if most > 1]
    groups: dict[Any, dict[Comparison, pd.DataFrame]] = defaultdict(dict)
    for comparison in comparisons:
        rows = scored_episodes(comparison)
        for model in rows["model"].unique():
            values = tuple(comparison.setting[name] for name in varied)
            groups[comparison.timed, model, values][comparison] = rows
    made = []
    for (_, model, _), scored in groups.items():
        first, *rest = (c.setting for c in scored)
        common = {k: v for k, v in first.items() if all(other[k] == v for other in rest)}
        if "horizon" not in varied:
            common.pop("horizon", None)
        made.append(Ranking(model, named_conditions(common), scored))
    # `optimal` brings `random` with it, on the known model even if no planner ran there.
    return [ranking for ranking in made if ranking.planners != [RANDOM]] or made


def long_table(by: str | None, parts: list[tuple[Ranking, Any, pd.DataFrame]]) -> pd.DataFrame:
    """From tables of planners, each for one budget or one kind."""
    rows = []
    for ranking, key, table in parts:
        column = "deadline" if isinstance(key, Deadline) else by
        shared = {"model": ranking.model, "conditions": ranking.conditions}
        shared |= {column: key} if column and key != np.inf else {}
        rows += [shared | {"planner": name} | dict(row) for name, row in table.iterrows()]
    first = ["planner", "model", *filter(None, [by]), "score", "low", "high"]
    return pd.DataFrame(rows, columns=[*first, *["deadline"] * (by == "budget"), "conditions"])
