"""Settings that a sweep varies: a column of the frame for each, and a figure of return."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from compare.names import varied, without
from compare.report.plots import bar_notes, feasible_means, footnotes, stretch_near_best
from compare.report.style import MARKERS, panels, plain, styled
from compare.report.summary import OPTIMAL, RANDOM, Cell, Comparison, title
from compare.report.tables import budget_name
from compare.storage.store import COLUMNS

MOST_LINES = 8  # a panel that would have more shows only the largest budget


class Varied(NamedTuple):
    owner: str  # "planner", "model" or "task"
    setting: str
    values: dict[str, Any]  # by label


def varied_settings(frame: pd.DataFrame) -> dict[str, Varied]:
    """By the name of their column, which is `task_noise` where `noise` would be ambiguous."""
    found = [
        Varied(owner, setting, values)
        for owner in ("planner", "model", "task")
        for setting, values in varied(frame[owner].unique()).items()
    ]
    uses = Counter([*COLUMNS, "seconds", "score", *(each.setting for each in found)])
    return {v.setting if uses[v.setting] == 1 else f"{v.owner}_{v.setting}": v for v in found}


Lines = dict[tuple[str, float], dict[Any, tuple[Cell, float]]]  # each value's cell and error bar


@styled
def grid_figure(grid: Varied, comparisons: list[Comparison]) -> Figure | None:
    """Along a line, nothing changes but this setting."""
    if not (wanted := _panels(grid, comparisons)):
        return None
    figure, axes = panels(len(wanted), width=7.5, most=2)
    values = list(dict.fromkeys(grid.values.values()))
    numeric = all(type(value) in (int, float) for value in values)
    values = sorted(values) if numeric else values
    places = {value: value if numeric else i for i, value in enumerate(values)}
    keys = list(dict.fromkeys(key for lines in wanted.values() for key in lines))
    for ax, ((heading, _), lines) in zip(axes, wanted.items(), strict=True):
        drawn: list[tuple[Cell, float]] = []
        for key, points in lines.items():
            i, order = keys.index(key), sorted(points, key=places.__getitem__)
            cells, bars = zip(*(points[value] for value in order), strict=True)
            x, label = [places[value] for value in order], f"{key[0]} at {budget_name(key[1])}"
            style = {"color": f"C{i}", "marker": MARKERS[i % len(MARKERS)], "label": plain(label)}
            ax.errorbar(x, feasible_means(ax, x, [*cells], f"C{i}"), bars, elinewidth=1, **style)
            drawn += points.values()
        if numeric and 0 < 10 * values[0] <= values[-1]:
            ax.set_xscale("log")
        if len(values) <= 10:
            ax.set_xticks([*places.values()], [plain(str(value)) for value in values])
            ax.set_xticks([], minor=True)
        ax.set(xlabel=f"{grid.setting} (of the {grid.owner})", ylabel="mean return")
        stretch_near_best(ax, [cell for cell, _ in drawn], np.array([bar for _, bar in drawn]))
        ax.set_title(plain(heading), wrap=True)
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=10)
    footnotes(figure, bar_notes(comparisons), comparisons)
    return figure


def _panels(grid: Varied, comparisons: list[Comparison]) -> dict[tuple[str, bool], Lines]:
    found: dict[tuple[str, bool], Lines] = defaultdict(lambda: defaultdict(dict))
    for comparison in comparisons:
        for cell in comparison.scored():
            names = {"task": comparison.setting["task"], "model": cell.model}
            names["planner"] = cell.planner
            if (label := names[grid.owner]) not in grid.values or cell.planner in (RANDOM, OPTIMAL):
                continue
            names[grid.owner] = without(label, grid.setting)
            setting = comparison.setting | {"task": names["task"]}
            if grid.owner == "task" and grid.setting in ("horizon", "steps"):
                del setting["horizon"]  # which follows from them
            heading = title(setting) + f", model {names['model']}" * (names["model"] != "known")
            line = found[heading, comparison.timed][names["planner"], cell.budget]
            line[grid.values[label]] = cell, comparison.error_bars[cell]
    wanted = {}
    for panel, lines in found.items():
        lines = {key: points for key, points in lines.items() if len(points) > 1}
        if len(lines) > MOST_LINES:
            largest = max(budget for _, budget in lines)
            lines = {key: points for key, points in lines.items() if key[1] == largest}
        if lines:
            wanted[panel] = lines
    return wanted
