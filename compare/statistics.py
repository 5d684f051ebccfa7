"""Means with intervals, paired by seed."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit


class Estimate(NamedTuple):
    mean: float
    half_width: float  # NaN from a single episode


def estimate(values: "pd.Series[float]", error_rate: float = 0.05) -> Estimate:
    """Student's interval for values indexed by (model_seed, seed).

    With several fitted models, the variances between seeds and between fits add up, and
    Satterthwaite's rule gives the degrees of freedom. This errs a little on the wide side.
    """
    values = values.dropna()
    numbers, variance, weight = values.to_numpy(), 0.0, 0.0
    for level in range(values.index.nlevels):
        groups = pd.factorize(values.index.get_level_values(level))[0]
        means = np.bincount(groups, numbers) / np.bincount(groups)
        if len(means) > 1:
            part = means.var(ddof=1) / len(means)
            variance, weight = variance + part, weight + part**2 / (len(means) - 1)
    if len(numbers) < 2:
        return Estimate(float(numbers[0]) if len(numbers) else np.nan, np.nan)
    t = stdtrit(variance**2 / weight, 1 - error_rate / 2) if weight else 0.0
    return Estimate(float(numbers.mean()), float(t * np.sqrt(variance)))


def leaders(returns: dict[str, "pd.Series[float]"]) -> tuple[str | None, list[str]]:
    """The best mean, and those that paired tests cannot tell from it.

    Bonferroni shares 5% among the rivals. Half of a rival's share goes to Student's test, and half
    to losing on every seed, which catches a planner too erratic for the first.
    """
    if not returns:
        return None, []
    best = max(returns, key=lambda name: returns[name].mean())
    rate, tied = 0.05 / max(1, len(returns) - 1), []
    rounding = 1e-9 * abs(returns[best].mean())
    for name in returns.keys() - {best}:
        gaps = (returns[best] - returns[name]).dropna()
        gap, seeds = estimate(gaps, rate), gaps.index.get_level_values(-1).nunique()
        always = (gaps > rounding).all() and 0.5**seeds <= rate / 2
        if not (always or gap.mean > gap.half_width + rounding):
            tied.append(name)
    return best, sorted(tied)
