"""Means with intervals, and which planners can be told from the best.

Returns are indexed by (model_seed, seed), so a difference is paired on the episodes that two
planners share.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtr, stdtrit

ERROR_RATE = 0.05
ROUNDING = 1e-9  # a smaller share of a return is no difference
Mark = Literal["best", "close", "undecided", "infeasible", "late", ""]


class Estimate(NamedTuple):
    mean: float
    half_width: float  # NaN from a single episode

    @property
    def precision(self) -> float:
        """A table gives two digits of this: the half-width, or without one, six of the mean."""
        size = abs(self.mean)
        return self.half_width if self.half_width > ROUNDING * size else 1e-4 * size

    @property
    def decimals(self) -> int:
        return max(0, 1 - math.floor(math.log10(self.precision))) if self.precision else 0


def estimate(values: "pd.Series[float]", error_rate: float = ERROR_RATE) -> Estimate:
    """Student's interval. With several fits, those over seeds and over fits add in squares.

    That is Banerjee's rule. Satterthwaite's covers too little with few fits, since it grants more
    degrees of freedom just when the fits happen to agree.
    """
    values = values.dropna()
    if len(values) < 2:
        return Estimate(float(values.mean()), np.nan)
    numbers, squares = values.to_numpy(), 0.0
    for level in range(values.index.nlevels):
        groups = pd.factorize(values.index.get_level_values(level))[0]
        means = np.bincount(groups, numbers) / np.bincount(groups)
        if (n := len(means)) > 1:
            squares += stdtrit(n - 1, 1 - error_rate / 2) ** 2 * means.var(ddof=1) / n
    return Estimate(float(numbers.mean()), float(np.sqrt(squares)))


class Lead:
    """One planner's returns minus another's, on the episodes that they share.

    A difference under a tenth of the last digit that a table shows is a tie.
    """

    def __init__(self, ours: "pd.Series[float]", theirs: "pd.Series[float]") -> None:
        gaps, shown = (ours - theirs).dropna(), estimate(ours)
        unit = 10.0**-shown.decimals if shown.precision else 0.0
        self.gaps = gaps.where(gaps.abs() > max(unit / 10, ROUNDING * abs(shown.mean)), 0.0)
        self.wins, self.losses = int((self.gaps > 0).sum()), int((self.gaps < 0).sum())
        self.seeds = gaps.index.get_level_values(-1).nunique()

    def testable(self, level: float) -> bool:
        """Of two equals that succeed half the time, one succeeds alone on all n seeds in 4^-n.

        Student's test would take that for certainty, so a lower level needs more seeds.
        """
        return bool(0.25**self.seeds <= level / 2)

    def significant(self, level: float) -> bool:
        """One-sided. Student's test and the sign test, for heavy tails, share the level."""
        gap = estimate(self.gaps, error_rate=level)
        independent = len(self.gaps) == self.seeds  # episodes on several fits are not
        by_sign = independent and bdtr(self.losses, self.wins + self.losses, 0.5) <= level / 2
        return self.testable(level) and bool(gap.mean > gap.half_width or by_sign)


def marks(returns: dict[str, "pd.Series[float]"]) -> dict[str, Mark]:
    """The best planner, and those that may be as good. The rest are worse, and get no mark."""
    if not returns:
        return {}
    best = _best(returns)
    leads = {name: Lead(returns[best], returns[name]) for name in returns if name != best}
    # Any planner could have come out best, so Bonferroni shares the error rate among all ordered
    # pairs. As in Holm's method, a planner that is ruled out leaves its share to the others.
    while leads:
        level = ERROR_RATE / (len(leads) * (len(leads) + 1))
        left = {name: lead for name, lead in leads.items() if not lead.significant(level)}
        if len(left) == len(leads):
            break
        leads = left

    found: dict[str, Mark] = dict.fromkeys(returns, "")
    margin = estimate(returns[best]).half_width
    for name, lead in leads.items():
        near = lead.gaps.mean() <= margin and lead.wins <= 0.75 * len(lead.gaps)
        tied = lead.seeds and not lead.gaps.any()
        found[name] = "close" if tied or (near and lead.testable(level)) else "undecided"
    return found | {best: "best"}


def _best(returns: dict[str, "pd.Series[float]"]) -> str:
    """The one whose mean beats the most others', each on the episodes that the two share."""
    table = pd.concat(returns, axis=1).to_numpy()
    beaten = [(np.nansum(own[:, None] - table, axis=0) > 0).sum() for own in table.T]
    ranks = dict(zip(returns, zip(beaten, np.nanmean(table, axis=0), strict=True), strict=True))
    return max(ranks, key=ranks.__getitem__)
