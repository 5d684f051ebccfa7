"""Return against compute."""

import textwrap
from typing import Any, Literal

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, LogLocator, NullFormatter

from compare.report.style import colour, line_style, panels, plain, styled
from compare.report.summary import Cell, Comparison
from compare.report.tables import adjustment, machine_note
from tasks.settings import Array

Axis = Literal["transitions", "seconds", "deadline"]
XLABELS = {
    "transitions": "model transitions per step",
    "seconds": "seconds of planning per step",
    "deadline": "deadline (ms per decision)",
}
CROSSES = "Pale crosses broke a constraint or missed deadlines, so their returns do not count."
_CROSS = {"marker": "x", "markersize": 9, "markeredgewidth": 2, "alpha": 0.5, "linewidth": 0.6}
_UNDER = {"ha": "center", "va": "top", "size": 11, "color": "0.4"}


@styled
def return_against(axis: Axis, comparisons: list[Comparison]) -> Figure:
    """One panel for each task and model."""
    wanted = [(comparison, model) for comparison in comparisons for model in comparison.models]
    planners = list(dict.fromkeys(name for c in comparisons for name in c.planners))
    figure, axes = panels(len(wanted))
    for ax, (comparison, model) in zip(axes, wanted, strict=True):
        ax.set(xscale="log", xlabel=XLABELS[axis], ylabel="mean return")
        _panel(ax, axis, comparison, model, planners)
        title = comparison.title + ("" if model == "known" else f", model {model}")
        ax.set_title(plain(title), wrap=True)
        compute_ticks(ax, [1000 * b for b in comparison.budgets] if axis == "deadline" else [])
    planner_legend(figure, planners)
    footnotes(figure, bar_notes(comparisons), comparisons)
    return figure


def bar_notes(comparisons: list[Comparison]) -> list[str]:
    how = adjustment([(c, model) for c in comparisons for model in c.models])
    valid = all(cell.valid for comparison in comparisons for cell in comparison.scored())
    return [f"Bars are 95% confidence intervals{how}."] + ([] if valid else [CROSSES])


def footnotes(figure: Figure, notes: list[str], comparisons: list[Comparison]) -> None:
    timed = [comparison for comparison in comparisons if comparison.timed]
    notes = [*notes, machine_note(timed)] if timed else notes
    lines = [textwrap.fill(note, int(11.5 * figure.get_figwidth())) for note in notes]
    figure.supxlabel(plain("\n".join(lines)), size=11, color="0.4")


def compute_ticks(ax: Any, at: list[float]) -> None:
    """For a logarithmic x axis: `at`, if they fit. It is widened, lest one budget leave it none."""
    left, right = ax.get_xlim()
    widening = max(1, 4 * left / right) ** 0.5
    ax.set_xlim(left / widening, right * widening)
    usual = LogLocator(subs=(1, 3) if right < 200 * left else (1,))
    apart = at and (np.diff(np.log(at)) > np.log(right / left) / 7).all()
    ax.xaxis.set_major_locator(FixedLocator(at) if apart else usual)
    ax.xaxis.set_major_formatter(lambda x, _: f"{x:,.0f}" if x >= 100 else f"{x:.3g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def planner_legend(figure: Figure, planners: list[str]) -> None:
    handles = [Line2D([], [], **line_style(name, planners)) for name in planners]
    across = int(figure.get_figwidth() // (0.8 + 0.1 * max(map(len, planners))))
    legend_rows = -(-len(planners) // max(1, across))
    columns = -(-len(planners) // legend_rows)
    figure.legend(handles, map(plain, planners), loc="outside upper center", ncols=columns)


def _panel(ax: Any, axis: Axis, comparison: Comparison, model: str, planners: list[str]) -> None:
    scored = comparison.scored(model)
    if not scored:
        return
    curves, levels = {}, {}
    for planner in planners:
        cells = sorted((c for c in scored if c.planner == planner), key=lambda cell: cell.budget)
        spent = [cell.per("transitions", "decisions") for cell in cells]
        if cells and max(spent) < comparison.setting["horizon"]:
            levels[planner] = cells[-1]  # it spends next to nothing at any budget
        elif cells:
            curves[planner] = cells
    bars = {}
    for planner, cells in curves.items():
        spent = [_spent(cell, axis, comparison) for cell in cells]
        bars[planner] = [comparison.error_bars[cell] for cell in cells]
        means = feasible_means(ax, spent, cells, colour(planner))
        ax.errorbar(spent, means, bars[planner], elinewidth=1, **line_style(planner, planners))

    low, below = ax.get_ylim()[0] if curves else -np.inf, []
    for planner, cell in levels.items():
        mean, style = cell.estimate.mean, line_style(planner, planners)
        if mean < low:
            below.append(f"{planner} {mean:,.0f}" if mean <= -1000 else f"{planner} {mean:.4g}")
        elif cell.valid:
            ax.axhline(mean, **style | {"marker": "", "zorder": 1})
        else:
            ax.axhline(mean, 0.02, 0.98, color=colour(planner), **_CROSS)
    if below:
        note = textwrap.fill(f"Below the axis: {', '.join(below)}", 55)
        ax.annotate(plain(note), (0.5, 0), xycoords=ax.xaxis.label, **_UNDER)
    if drawn := [cell for cells in curves.values() for cell in cells]:
        stretch_near_best(ax, drawn, np.concatenate([*bars.values()]))


def feasible_means(ax: Any, spent: Any, cells: list[Cell], shade: str) -> Array:
    """The means to join by a line. Invalid cells leave gaps, and are drawn as crosses."""
    means, valid = np.transpose([(cell.estimate.mean, cell.valid) for cell in cells])
    if not valid.all():
        ax.plot(spent, np.where(valid, np.nan, means), color=shade, **_CROSS)
    return np.where(valid, means, np.nan)


def stretch_near_best(ax: Any, cells: list[Cell], bars: Array) -> None:
    """Where poor returns would flatten the good ones, make the axis logarithmic far from the best.

    It stays linear over the good cells' error bars, so it never magnifies what is only noise.
    """
    means = np.array([cell.estimate.mean for cell in cells])
    counted = np.array([cell.valid for cell in cells])
    counted |= not counted.any()
    best = means[counted].max()
    if not (shortfalls := best - means[counted & (means < best)]).size:
        return
    good_bars = np.nan_to_num(bars[counted & (means >= np.median(means[counted]))])
    quartile = np.quantile(shortfalls, 0.25, method="lower")
    width = max(np.median(good_bars), quartile, 1e-6 * np.ptp(means))
    if np.ptp(means) < 10 * width:
        return

    def forward(y: Array) -> Array:
        return np.arcsinh((y - best) / width)

    def inverse(z: Array) -> Array:
        return best + width * np.sinh(z)

    lines = np.concatenate([np.asarray(line.get_ydata(), float) for line in ax.lines])
    top = np.nanmax([*lines, best + width, *(means + bars)[means == best]])
    low, high = forward(np.nanmin(lines)) - 0.5, forward(top) + 0.3
    ax.set_yscale("function", functions=(forward, inverse))
    ax.set(ylim=inverse(np.array([low, high])), ylabel="mean return (stretched)")
    # Evenly spread ticks, each rounded as far as its distance from its neighbours allows.
    even = inverse(np.linspace(low, high, 8))
    units = 10 ** np.floor(np.log10(np.minimum(np.diff(even)[1:], np.diff(even)[:-1]) / 1.5))
    ax.set_yticks(np.round(even[1:-1] / units) * units + 0)
    ax.yaxis.set_major_formatter(lambda y, _: f"{y:,.12g}".replace("-", "\N{MINUS SIGN}"))


def _spent(cell: Cell, axis: Axis, comparison: Comparison) -> float:
    if axis == "deadline":
        return 1000 * cell.budget
    if axis == "seconds":
        return cell.seconds("steps", comparison.machines[0])
    return cell.per("transitions", "steps")
