"""The normalised score, which puts the episodes of unlike tasks on one scale from 0 to 1."""

import numpy as np
import pandas as pd

from compare.report.statistics import ROUNDING
from compare.report.summary import OPTIMAL, RANDOM, Comparison

LOWEST = 0.01  # for a valid episode, so that it is above every invalid one


def scored_episodes(comparison: Comparison) -> pd.DataFrame:
    """The rows, with score = 1 - shortfall / scale. An episode that is not valid scores 0.

    The shortfall is from the best valid return on the same seed, by any planner at any budget.
    """
    cells = [cell for cell in comparison.cells.values() if cell.planner != OPTIMAL]
    rows = pd.concat([cell.rows for cell in cells], ignore_index=True)
    late = np.repeat([cell.late for cell in cells], [len(cell.rows) for cell in cells])
    valid = (rows["status"] == "ok") & ~(rows["violation"] > rows["tolerance"]) & ~late
    returns = rows["return"].where(valid)
    best = returns.groupby(rows["seed"]).max()
    shortfalls = rows["seed"].map(best) - returns
    scale = _scale(best.dropna(), shortfalls, rows["planner"] == RANDOM)
    return rows.assign(score=(1 - shortfalls / scale).clip(LOWEST).fillna(0.0))


def _scale(
    best: "pd.Series[float]", shortfalls: "pd.Series[float]", random: "pd.Series[bool]"
) -> float:
    """The shortfall of `random`, unless that is so large that all the others would look alike.

    It is made of medians, so that no wild episode moves it.
    """
    size = best.abs().median()
    behind = shortfalls > ROUNDING * size
    of_random, of_planners = (shortfalls[behind & whose].median() for whose in (random, ~random))
    # Where the planners nearly tie, their differences are set against those between the seeds.
    spread = 2 * (best - best.median()).abs().median()
    spread = spread if spread > ROUNDING * size else size / 100
    scale = np.fmin(of_random, np.fmax(10 * of_planners, spread))
    return float(scale) if scale > 0 else 1.0
