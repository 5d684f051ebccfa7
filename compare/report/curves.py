"""The table and the figure of a PETS run: each trial's own return, never the best so far."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from compare.report.plots import CROSSES
from compare.report.render import Table
from compare.report.style import colour, panels, plain, styled
from compare.report.summary import Cell, by_setting, cells_of, title
from compare.report.tables import brief, budget_name, feasible_share, interval, network_note
from tasks.settings import Array

Line = tuple[str, str, float]  # planner, model and budget
Column = tuple[str, dict[Any, str]]  # its heading, and its text in each row
MOST_TRIALS, INTERVALS = 40, 20  # with more trials, a row of the table is a span of real steps
STYLES = "-", "-.", ":"  # for several learners under one planner


class Curves:
    """The trials of one task under one set of conditions."""

    def __init__(self, rows: pd.DataFrame) -> None:
        setting, self.horizons = rows.iloc[0].to_dict(), rows["horizon"].nunique()
        self.title = title(setting | ({"horizon": None} if self.horizons > 1 else {}))
        self.lines, self.seeds = cells_of(rows), rows["seed"].nunique()
        self.note = "Each cell gives " + (
            "the mean return over the seeds ± its 95% confidence interval"
            if self.seeds > 1
            else "the return of one seed"
        )
        self.note += ", and the success rate." if rows["success"].notna().any() else "."
        for cell in self.lines.values():  # older folders have no column of real steps
            spent = cell.rows.sort_values("trial").groupby("seed")["steps"].cumsum()
            cell.rows = cell.rows.assign(spent=spent)
        self.learners = [line for line, cell in self.lines.items() if _learns(cell)]

    def name(self, line: Line) -> str:
        several = len({budget for _, _, budget in self.lines}) > 1
        name = f"{line[0]} on {line[1]}" + (f" at {budget_name(line[2])}" if several else "")
        horizon = self.lines[line].rows["horizon"].iloc[0]
        return name + (f", horizon {horizon:g}" if self.horizons > 1 else "")

    def table(self) -> Table:
        long = any(self.lines[line].rows["trial"].max() > MOST_TRIALS for line in self.learners)
        table = self._by_steps() if long else self._by_trial()
        for line, cell in self.lines.items():
            reasons = dict.fromkeys(cell.rows["note"][cell.rows["status"] != "ok"])
            table.notes += [f"{self.name(line)}: {reason}" for reason in reasons]
            table.notes += network_note(cell)
        return table

    def _by_trial(self) -> Table:
        columns: list[Column] = []
        for line, cell in self.lines.items():
            trials = {trial: replace(cell, rows=rows) for trial, rows in cell.rows.groupby("trial")}
            columns.append((_heading(line), {trial: _text(c) for trial, c in trials.items()}))
            if line in self.learners:
                spent = cell.ok.groupby("trial")["spent"].mean().map("{:,.0f}".format)
                columns.append(("its real\nsteps", spent.to_dict()))
        note = f"{self.note} With a learned model, trial 0 acts at random."
        return _table(f"{self.title}: return by trial", "trial", columns, [note])

    def _by_steps(self) -> Table:
        most = max(self.lines[line].ok["spent"].max() for line in self.learners)
        span = MaxNLocator(INTERVALS, integer=True, steps=[1, 2, 5, 10]).tick_values(0, most)[1]
        columns: list[Column] = []
        notes = [f"{self.note} A seed's return is the mean of its trials that ended in that span."]
        for line, cell in self.lines.items():
            if line in self.learners:
                spans = cell.ok.groupby(np.ceil(cell.ok["spent"] / span) * span)
                texts = {end: _text(_seed_means(cell, rows)) for end, rows in spans}
                columns.append((_heading(line), texts))
            elif len(cell.ok):
                notes.append(f"{self.name(line)} returns {_text(_seed_means(cell, cell.ok))}.")
        return _table(f"{self.title}: return by real steps", "real steps\nup to", columns, notes)


def all_curves(trials: pd.DataFrame) -> list[Curves]:
    """Models that each ran at one horizon share a figure, since each has its own default."""
    alone = trials.groupby(["task", "model"])["horizon"].transform("nunique") == 1
    groups = by_setting(trials.assign(horizon=trials["horizon"].mask(alone.all() & alone)))
    return [Curves(trials.loc[rows.index]) for rows in groups]


def _learns(cell: Cell) -> bool:
    """Whether its trial 0 acted at random, as a learner's does."""
    return cell.model != "known" and not cell.ok.query("trial == 0")["transitions"].any()


def _heading(line: Line) -> str:
    return f"{line[0]}\non {line[1]}\nat {budget_name(line[2])}"


def _table(name: str, unit: str, columns: list[Column], notes: list[str]) -> Table:
    keys = sorted({key for _, column in columns for key in column})
    rows = [[f"{key:,.0f}", *(column.get(key, "") for _, column in columns)] for key in keys]
    return Table(name, [unit, *(heading for heading, _ in columns)], rows, notes)


def _seed_means(cell: Cell, rows: pd.DataFrame) -> Cell:
    seeds = rows.groupby("seed")
    merged = {name: seeds[name].transform("mean") for name in ("return", "success")}
    merged["violation"] = seeds["violation"].transform("max")
    return replace(cell, rows=rows.assign(**merged).drop_duplicates("seed"))


def _text(cell: Cell) -> str:
    if not len(cell.ok):
        return f"{cell.failed} failed" if cell.failed else "unsupported"
    success = cell.ok["success"].mean()
    parts = [interval(cell.estimate)] + ([] if np.isnan(success) else [f"{success:4.0%}"])
    parts += [feasible_share(cell)] if cell.constrained else []
    return ", ".join(parts + ([f"{brief(cell.failed)} failed"] if cell.failed else []))


@styled
def learning_figure(all_curves: list[Curves]) -> Figure:
    figure, axes = panels(len(all_curves), width=8, height=5, most=2)
    for ax, curves in zip(axes, all_curves, strict=True):
        scored = {line: cell for line, cell in curves.lines.items() if len(cell.ok)}
        learners = [line for line in curves.learners if line in scored]
        for line, cell in scored.items():
            shade, rows = colour(line[0]), cell.ok.assign(broke=cell.broke)
            alike = [other for other in learners if colour(other[0]) == shade]
            style: dict[str, Any] = {"color": shade, "label": plain(curves.name(line))}
            if line in learners:
                ax.plot(rows["spent"], rows["return"], ".", color=shade, alpha=0.3)
                style["linestyle"] = STYLES[alike.index(line) % len(STYLES)]
                if rows["spent"].nunique() <= MOST_TRIALS + 1:
                    style["marker"] = "os^vD"[alike.index(line) % 5]
            elif alike and rows["trial"].nunique() > 1:  # above the trials that had the same starts
                steps = scored[alike[0]].ok[["seed", "trial", "spent"]]
                rows, style["linestyle"] = rows.drop(columns="spent").merge(steps), "--"
            else:
                ax.axhline(rows["return"].mean(), linestyle="--", **style)
                continue
            ax.plot(*_mean_curve(rows), **style)
            if len(broke := rows[rows["broke"]]):
                ax.plot(broke["spent"], broke["return"], "x", color=shade, markersize=9, alpha=0.5)
        ax.set(xlabel="real steps taken by the end of the trial", ylabel="return of that trial")
        ax.set_title(plain(curves.title))
        if ax.lines:
            key = ["Lines are means, and dots single seeds."] if curves.seeds > 1 else []
            key += [] if all(cell.feasible for cell in scored.values()) else [CROSSES]
            ax.legend(loc="best", title="\n".join(key), fontsize=11, title_fontsize=11)
    return figure


def _mean_curve(rows: pd.DataFrame) -> tuple[Array, Array]:
    """Trials differ in length, so each seed's returns are interpolated between its own trials.

    A broken constraint leaves a gap.
    """
    steps = np.unique(rows["spent"])
    total, seeds = np.zeros((2, len(steps)))
    for _, run in rows.sort_values("spent").groupby("seed"):
        covered = (run["spent"].min() <= steps) & (steps <= run["spent"].max())
        returns = np.interp(steps, run["spent"], run["return"].mask(run["broke"]))
        total, seeds = total + np.where(covered, returns, 0.0), seeds + covered
    return steps, total / seeds
