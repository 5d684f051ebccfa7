"""The figures of the rankings: scores, and the share of tasks solved against compute."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from compare.report.plots import XLABELS, compute_ticks, footnotes, planner_legend
from compare.report.ranking import SOLVED, Ranking
from compare.report.style import colour, line_style, panels, plain, styled

SCORE_TICKS = [0, 0.5, 0.8, 0.9, 0.95, 0.98, 1]
# Logarithmic in the distance from 1, so that the good planners get most of the room.
SCORE_SCALE = (lambda score: -np.log(np.maximum(1.02 - score, 1e-9)), lambda z: 1.02 - np.exp(-z))
STRICT = 0.99


@styled
def ranking_figure(rankings: list[Ranking]) -> Figure:
    """Each ranking's overall scores, and beside them its scores at each budget."""
    wanted = [(r, by_budget) for r in rankings for by_budget in (False, True)[: 1 + has_curve(r)]]
    tallest = max(len(ranking.planners) for ranking in rankings)
    figure, axes = panels(len(wanted), width=6.2, height=max(4.2, 0.3 * tallest), most=2)
    planners = _planners(rankings)
    for ax, (ranking, by_budget) in zip(axes, wanted, strict=True):
        if by_budget:
            _curves(ax, ranking, {b: s.table for b, s in ranking.by_budget.items()}, planners)
            ax.set_yscale("function", functions=SCORE_SCALE)
            ax.set(ylim=(-0.15, 1.003), ylabel="score")
        else:
            table = ranking.overall.table
            for place, (planner, (score, low, high)) in enumerate(table.iterrows()):
                style = line_style(str(planner), planners)
                ax.plot([low, high], [place, place], color=colour(str(planner)))
                ax.plot(score, place, **style, markersize=9)
            ax.set_yticks(range(len(table)), map(plain, table.index))
            ax.set_xscale("function", functions=SCORE_SCALE)
            ax.set(xlim=(-0.15, 1.003), ylim=(len(table) - 0.5, -0.6), xlabel="overall score")
        (ax.yaxis if by_budget else ax.xaxis).set_ticks(
            SCORE_TICKS, map("{:g}".format, SCORE_TICKS)
        )
        ax.set_title(plain(ranking.title), wrap=True)
    note = (
        "Bars are 95% intervals. A score of 1 is the best return found; the axis stretches there."
    )
    footnotes(figure, [note], [c for ranking in rankings for c in ranking.comparisons])
    return figure


@styled
def profile_figure(rankings: list[Ranking]) -> Figure:
    wanted = [(ranking, solved) for ranking in rankings for solved in (SOLVED, STRICT)]
    figure, axes = panels(len(wanted), width=6.2, most=2)
    planners = _planners(rankings)
    for ax, (ranking, solved) in zip(axes, wanted, strict=True):
        _curves(ax, ranking, ranking.profile(solved), planners)
        ax.set(ylim=(-0.03, 1.03), ylabel="share of tasks solved")
        ax.yaxis.set_major_formatter("{x:.0%}")
        title = ", ".join(filter(None, [f"to a score of {solved}", ranking.title]))
        ax.set_title(plain(title), wrap=True)
    planner_legend(figure, planners)
    note = "A task counts by the share of its episodes that reach the score and are not failures."
    footnotes(figure, [note], [c for ranking in rankings for c in ranking.comparisons])
    return figure


def has_curve(ranking: Ranking) -> bool:
    return bool(np.isfinite(ranking.budgets).sum() > 1)


def _planners(rankings: list[Ranking]) -> list[str]:
    return list(dict.fromkeys(name for ranking in rankings for name in ranking.planners))


def _curves(
    ax: Any, ranking: Ranking, tables: Mapping[float, pd.DataFrame], planners: list[str]
) -> None:
    budgets = [budget for budget in tables if budget < np.inf]
    at = [1000 * budget if ranking.timed else budget for budget in budgets]
    for i, planner in enumerate(ranking.planners):
        score, low, high = np.transpose([tables[b].reindex([planner]).iloc[0] for b in budgets])
        aside = 1.15 ** (i / len(ranking.planners) - 0.5)  # so that no bar hides another
        x = aside * np.array(at)
        bars = np.abs([score - low, high - score])
        ax.errorbar(x, score, bars, elinewidth=0.8, **line_style(planner, planners))
    ax.set_xscale("log")
    ax.set_xlabel(XLABELS["deadline"] if ranking.timed else "budget (model transitions per step)")
    compute_ticks(ax, at)
