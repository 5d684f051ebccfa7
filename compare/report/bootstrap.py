"""Means over tasks, with intervals by the stratified bootstrap (Agarwal et al. 2021).

A table of scores has a column for each planner, and a row for each episode, indexed by `LEVELS`.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from compare.report.statistics import ERROR_RATE

# Variants of one task, such as pendulum and pendulum(mass=2), draw the same starts from a seed.
# They are one stratum, and are resampled together.
LEVELS = ["stratum", "task", "budget", "model_seed", "seed"]
RESAMPLES = 4000
MOST_GROUPS = 200  # more seeds than this are resampled in groups, which bounds the memory


def widening(n: int, error_rate: float) -> float:
    """With n draws, the percentile interval is narrower than Student's by this factor."""
    level = 1 - error_rate / 2
    return float(np.sqrt(n / (n - 1)) * stdtrit(n - 1, level) / ndtri(level))


def bootstrap(scores: pd.DataFrame, error_rate: float = ERROR_RATE) -> pd.DataFrame:
    """Each column's `score`, `low` and `high`. Tasks weigh alike, and so do a task's budgets."""
    index = scores.index.to_frame(index=False)
    cell = index.groupby(["task", "budget"]).ngroup()
    cells, sizes = cell.groupby(index["task"]).transform("nunique"), np.bincount(cell)[cell]
    weights = 1 / (index["task"].nunique() * cells.to_numpy() * sizes)
    means = scores.groupby(cell.to_numpy()).transform("mean")
    residuals = weights[:, None] * (scores - means).to_numpy()

    rng = np.random.default_rng(0)  # the same episodes always give the same report
    errors = np.zeros((RESAMPLES, scores.shape[1]))
    for rows in index.groupby("stratum").indices.values():
        for level in "seed", "model_seed":
            groups = pd.factorize(index[level].to_numpy()[rows])[0] % MOST_GROUPS
            if (n := groups.max() + 1) > 1:
                sums = np.zeros((n, scores.shape[1]))
                np.add.at(sums, groups, residuals[rows])
                counts = rng.multinomial(n, np.full(n, 1 / n), RESAMPLES)
                errors += widening(n, error_rate) * counts @ sums

    mean = weights @ scores.to_numpy()
    low, high = mean + np.quantile(errors, [error_rate / 2, 1 - error_rate / 2], axis=0)
    found = pd.DataFrame({"score": mean, "low": low, "high": high}, scores.columns)
    if index["seed"].groupby(cell).nunique().min() < 2:
        found[["low", "high"]] = np.nan
    return found.round(12)  # so that the order of a sum decides no tie
