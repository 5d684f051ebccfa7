"""What does replanning save under pushes and a wrong mass, and what does identifying the mass add?

A plan is played blind for `hold` steps. Each episode is set against the same start with no pushes,
the right mass and a new plan at every step.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import pandas as pd

from compare import fitting, run_episode
from compare.studies.slides import (
    BLUE,
    GREY,
    ORANGE,
    Finding,
    curve,
    legend_below,
    log_ticks,
    pivot,
    slide,
)  # fmt: skip
from models import Identified, Known
from planners import ICEM
from tasks import Pendulum, PointMass

TASKS = [PointMass(steps=60, horizon=30), Pendulum(steps=120, horizon=30)]  # both of mass 1
PLANNER = ICEM(samples=200, iterations=5, elites=10, beta=2, sigma=0.5)
BELIEVED, PUSH = 0.6, 0.3
MODELS = {
    "right mass": Known(),
    "wrong mass": Known(mass=BELIEVED),  # type: ignore[call-arg]
    "identified": Identified(mass=BELIEVED, data=100),  # type: ignore[call-arg]
}
STYLES: list[dict[str, Any]] = [
    {"color": GREY, "lw": 6, "marker": ""},
    {"color": ORANGE},
    {"color": BLUE, "ls": "--"},
]


def measure(holds: Sequence[int] = (1, 3, 10, 30), seeds: int = 20) -> pd.DataFrame:
    rows = []
    for task, push, (name, model) in itertools.product(TASKS, (0, PUSH), MODELS.items()):
        believed = fitting.ready(model, task, push=push).bind(task)  # the data is pushed too
        for hold, seed in itertools.product(holds, range(seeds)):
            episode = run_episode(task, PLANNER, seed=seed, model=believed, hold=hold, push=push)
            rows.append((task.name(), push, name, hold, seed, episode.total_reward))
    frame = pd.DataFrame(rows, columns=["task", "push", "model", "hold", "seed", "return"])
    ideal = frame.groupby(["task", "seed"])["return"].transform("first")
    return frame.assign(lost=ideal - frame["return"])


def present(rows: pd.DataFrame) -> Finding:
    figure, axes = slide(
        f"Replanning against pushes and a mass believed to be {BELIEVED}, not 1", "AB;CD"
    )
    tables, clauses, (often, seldom) = [], [], rows["hold"].agg(["min", "max"])
    for ax, ((task, push), group) in zip(
        axes, rows.groupby(["task", "push"], sort=False), strict=True
    ):
        for name, style in zip(MODELS, STYLES, strict=True):
            curve(ax, group[group["model"] == name], "hold", "lost", label=name, **style)
        title = f"{task}, {'pushed' if push else 'calm'}"
        ax.set(title=title, xlabel="steps between plans", ylabel="return lost")
        log_ticks(ax, group["hold"])
        tables.append(pivot(f"Return lost on {title}, by hold", group, "model", "hold", "lost"))
        if push:
            lost = group.groupby(["model", "hold"])["lost"].mean()
            clauses.append(
                f"on {task}, replanning at hold {often} rather than {seldom} takes the loss from "
                f"{lost['wrong mass', seldom]:.1f} to {lost['wrong mass', often]:.1f}, and "
                f"identifying the mass takes it to {lost['identified', often]:.1f} (the right "
                f"mass: {lost['right mass', often]:.1f})"
            )
    axes[1].sharey(axes[0])
    axes[3].sharey(axes[2])
    for ax in axes:
        ax.autoscale(axis="y")
    legend_below(figure, axes[0])
    sentence = f"With pushes and the wrong mass: {'; '.join(clauses)}."
    return Finding(sentence, tables, {"robustness": figure})
