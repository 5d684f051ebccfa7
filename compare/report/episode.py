"""The figure of one episode."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from compare.report.statistics import ROUNDING
from compare.report.style import colour, panels, plain, styled
from tasks.settings import Array

if TYPE_CHECKING:
    from compare.harness import Episode

RED = "#B3261E"
MOST_FLATTENING = 20  # a line spans at least a twentieth of its axis,
MOST_PANELS = 4  # unless the states, the actions or the inequalities would need more axes than this


@styled
def episode_figure(episode: "Episode") -> Figure:
    """States, actions and rewards against time, and then the constraints."""
    sizes = constraints.sizes if (constraints := episode.dynamics.constraints) else [0, 0, 0]
    along, *final = np.split(episode.constraint_values, np.cumsum(sizes)[:2], axis=1)
    groups = [
        (label, symbol, values, columns)
        for label, symbol, values in [
            ("state", "x", episode.states),
            ("action", "u", episode.actions),
            ("reward", "r", episode.rewards[:, None]),
            ("inequalities", "c", along),
        ]
        for columns in alike_in_size(values)
    ]
    at_end, tolerance = any(sizes[1:]), episode.task.constraint_tolerance
    figure, axes = panels(len(groups) + at_end, width=10, height=2.1, most=1)
    for ax, (label, symbol, values, columns) in zip(axes, groups, strict=False):
        values = values[:, columns]
        if label == "reward":
            ax.plot(values, color=colour(episode.planner.label))
        else:
            names = [f"{symbol}[{i}]" for i in columns]
            _lines(ax, names, values, drawstyle="steps-post" if label == "action" else "default")
        if label == "inequalities":
            steps, broken = np.nonzero(values > tolerance)
            ax.plot(steps, values[steps, broken], "x", color=RED)
            _shade_forbidden(ax)
        ax.set(ylabel=label, xlim=(0, episode.steps))
    axes[len(groups) - 1].set_xlabel("step")
    if at_end:
        _final_constraints(axes[-1], final[0][-1], final[1][-1], tolerance)
    title = f"{episode.planner.label} on {episode.task.label}: return {episode.total_reward:.5g}"
    title += "" if episode.feasible else f", violation {episode.violation:.2g}"
    figure.suptitle(plain(title), wrap=True)
    return figure


def alike_in_size(values: Array) -> list[list[int]]:
    """Groups of the columns of [T, n] that can share an axis, so that none of them looks flat."""
    low, high = values.min(axis=0), values.max(axis=0)
    # A constant cannot look flatter than it is, but it can flatten the others.
    ranges = np.where(high - low > ROUNDING * np.abs(high), high - low, np.inf)

    def flattening(columns: list[int]) -> float:
        return float((high[columns].max() - low[columns].min()) / ranges[columns].min())

    groups: list[list[int]] = []
    for i in np.argsort(low - high, kind="stable").tolist():
        group = min(groups, key=lambda group: flattening([*group, i]), default=[])
        if group and (flattening([*group, i]) <= MOST_FLATTENING or len(groups) == MOST_PANELS):
            group.append(i)
        else:
            groups.append([i])
    return sorted(map(sorted, groups))


def _lines(ax: Any, labels: list[str], values: Array, **style: Any) -> None:
    ax.plot(values, label=labels, **style)
    if len(labels) <= 12:
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), ncols=-(-len(labels) // 4))


def _shade_forbidden(ax: Any) -> None:
    ax.axhline(0, color=RED, linewidth=1)
    low, high = ax.get_ylim()
    high = max(high, -0.2 * low)
    ax.axhspan(0, high, color=RED, alpha=0.1, linewidth=0)
    ax.set_ylim(low, high)


def _final_constraints(ax: Any, inequalities: Array, equalities: Array, tolerance: float) -> None:
    """A bar for each, which is red if it is broken."""
    names = [f"[{i}] ≤ 0" for i in range(len(inequalities))]
    names += [f"[{i}] = 0" for i in range(len(equalities))]
    broken = np.append(inequalities, np.abs(equalities)) > tolerance
    bars = ax.bar(
        names, np.append(inequalities, equalities), 0.4, color=np.where(broken, RED, "0.6")
    )
    ax.axhline(0, color=RED, linewidth=1)
    ax.use_sticky_edges = False
    ax.margins(y=0.3)
    ax.set_ylabel("final constraints")
    if len(names) <= 12:
        ax.bar_label(bars, fmt="%.2g")
    else:
        ax.set_xticks([])
