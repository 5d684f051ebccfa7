"""The ranking's statistics beside rliable's on the same scores, and how often they cover.

It needs `pip install rliable 'pandas<3'`.
"""

import numpy as np
import pandas as pd
from rliable import library, metrics

from compare.report.bootstrap import LEVELS, bootstrap, widening


def table(scores):
    """From [tasks, seeds, planners]."""
    tasks, seeds, _ = scores.shape
    rows = [(task, task, 1, 0, seed) for task in range(tasks) for seed in range(seeds)]
    index = pd.MultiIndex.from_tuples(rows, names=LEVELS)
    return pd.DataFrame(scores.reshape(len(rows), -1), index)


def agreement():
    scores = np.random.default_rng(1).beta([9, 3, 1], 1, (8, 10, 3))
    theirs = {planner: scores[:, :, planner].T for planner in range(3)}

    def statistics(runs):
        return np.array([metrics.aggregate_mean(runs), 1 - metrics.aggregate_optimality_gap(runs)])

    means, ends = library.get_interval_estimates(theirs, statistics, reps=20_000)
    shares, bands = library.create_performance_profile(theirs, [0.9], reps=20_000)
    for name, values, points, intervals in (
        ("mean score", scores, means, ends),
        ("share over 0.9", 1.0 * (scores > 0.9), shares, bands),
    ):
        for planner, (score, low, high) in bootstrap(table(values)).iterrows():
            plain = score + np.array([low - score, high - score]) / widening(10, 0.05)
            print(
                f"{name}: planlab {score:.6f} {plain.round(4)} before widening; "
                f"rliable {points[planner].round(6)} {intervals[planner][:, 0].round(4)}"
            )


def coverage(tries=4000):
    rng = np.random.default_rng(0)
    shapes = {
        "symmetric": (lambda size: rng.beta(4, 4, size), 0.5),
        "skewed": (lambda size: rng.beta(3, 0.5, size), 3 / 3.5),
        "fails in 10%": (lambda size: rng.beta(19, 1, size) * (rng.random(size) > 0.1), 0.855),
    }
    for name, (draw, truth) in shapes.items():
        for tasks, seeds in (1, 10), (3, 3), (3, 10), (24, 5):
            score, low, high = bootstrap(table(draw((tasks, seeds, tries)))).to_numpy().T
            needed = (truth - score) * np.array([[1], [widening(seeds, 0.05)]])
            ours, plain = ((low - score <= needed) & (needed <= high - score)).mean(axis=1)
            print(f"{name}, {tasks} tasks, {seeds} seeds: {ours:.1%}; not widened {plain:.1%}")


if __name__ == "__main__":
    agreement()
    coverage()
