"""The cheapest budget at which each planner does what tuned CEM does with 100,000 transitions.

Usage: python benchmarks/contest.py [PLANNER ...]. It can be stopped, and goes on where it was.
"""

import sys

import numpy as np

from compare import Results, sweep
from compare.render import Table
from compare.tables import MARKS, interval

FOLDER = "results/contest"
TASKS = ["pendulum", "cartpole", "acrobot", "obstacles", "quadrotor"]
SEEDS = {"seeds": 20, "first_seed": 1000}
GRID = [100 * 2**k for k in range(11)]
# CEM as tuned without knots and with them; on each task, the stricter of the two counts.
CEMS = [
    'cem(iterations=12, inertia=0.3, sigma=0.2, execute="best")',
    'cem(knots=4, iterations=2, elite_share=0.05, inertia=0.0, execute="best")',
]
ICEM = "icem(elites=3, beta=3)"  # as tuned
NAMES = {CEMS[0]: "cem, tuned", CEMS[1]: "cem with knots, tuned", ICEM: "icem, tuned"}
WHOLE_GRID = [*CEMS, ICEM, "hybrid", "shooting", "mppi", "cmaes"]
UP_TO_12800 = ["lqr", "ilqr", "ddp", "gradient", "collocation", "uct"]  # slow for each transition


def tables(results):
    tasks = Results(results.frame[results.frame["budget"].isin(GRID)]).comparisons
    targets = []
    for task in results.comparisons:
        cem = max(task.cells[name, "known", 100_000].estimate.mean for name in CEMS)
        floor = task.cells["random", "known", 100_000].estimate.mean
        targets.append(cem - 0.01 * (cem - floor))
    planners = [name for name in WHOLE_GRID + UP_TO_12800 if name in tasks[0].planners]
    needs = {
        name: np.array(
            [
                t.cheapest(name, "known", goal) or np.inf
                for t, goal in zip(tasks, targets, strict=True)
            ]
        )
        for name in planners
    }
    cem = np.minimum(*(needs[name] for name in CEMS))

    names = [task.setting["task"] for task in tasks]
    cheapest = Table(
        "The cheapest budget that reaches the target", ["planner", *names, "times less than CEM"]
    )
    cheapest.rows.append(["the target", *(f"{goal:.1f}" for goal in targets), ""])
    returns = Table("Return at 12,800 transitions a step", ["planner", *names])
    for name, budgets in needs.items():
        top = GRID[-1] if name in WHOLE_GRID else 12_800
        shown = [f"{budget:,.0f}" if budget < np.inf else f"over {top:,}" for budget in budgets]
        ratio = np.exp(np.log(cem / budgets).mean()) if np.isfinite(budgets).all() else None
        label = NAMES.get(name, name)
        cheapest.rows.append([label, *shown, f"{ratio:.1f}" if ratio else ""])
        cells = [task.cells[name, "known", 12_800] for task in tasks]
        returns.rows.append([label, *(interval(c.estimate) + MARKS[c.mark] for c in cells)])
    return cheapest, returns


if __name__ == "__main__":
    chosen = sys.argv[1:] or WHOLE_GRID + UP_TO_12800
    sweep(TASKS, CEMS, [100_000], out=FOLDER, reference=False, **SEEDS)
    for planners, budgets in (WHOLE_GRID, GRID), (UP_TO_12800, GRID[:8]):
        if wanted := [name for name in planners if name in chosen or name in CEMS]:
            sweep(TASKS, wanted, budgets, out=FOLDER, reference=False, **SEEDS)
    print(*(table.markdown() for table in tables(Results.load(FOLDER))), sep="\n")
