"""Does replanning keep a legged robot up when it is pushed, or when its mass is wrongly modelled?

This repeats Tassa, Erez and Todorov (2012) in small, on a planar biped that is asked to stand. The
open-loop plan is the actions that iLQR's MPC takes on the planner's own model, with no push.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from compare import run_episode
from compare.report.render import Table
from compare.report.style import colour
from compare.studies.slides import GREY, Finding, legend_below, log_ticks, slide
from compare.view.animation import image
from compare.view.canvas import Canvas
from compare.view.mujoco.scene import robot_scene
from compare.view.picture import WIDTH
from models import Known
from planners import ICEM, ILQR
from tasks import World
from tasks.mujoco import Biped
from tasks.settings import Array

BUDGET = 600  # enough for one iteration of iLQR in each step
PLANNERS = {"ilqr": ILQR(restarts=0), "icem": ICEM(knots=4, iterations=3, beta=2, sigma=0.4)}
OPEN_LOOP = "open loop"
PUSH_STEP, POSES = 5, 7


class Cause(NamedTuple):
    column: str
    absent: float  # its value when nothing is amiss
    phrase: str
    label: str
    unit: str


PUSH = Cause("push", 0, "Under a push", "push (m/s)", " m/s")
MASS = Cause("mass", 1, "With a wrong mass", "model's mass / true mass", "\N{MULTIPLICATION SIGN}")


def measure(
    pushes: Sequence[float] = (0.3, 0.6, 0.9, 1.2), masses: Sequence[float] = (0.25, 0.8, 4),
    seeds: int = 4, steps: int = 60,
) -> pd.DataFrame:  # fmt: skip
    task = Biped(steps=steps)
    rows = [
        (name, push, mass, seed, len(states) > steps and task.success(states[-1]), states)
        for mass, tried in [(1, (0, *pushes)), *((mass, [0]) for mass in masses)]
        for seed in range(seeds)
        for name, push, states in episodes(task, mass, tried, seed)
    ]
    return pd.DataFrame(rows, columns=["controller", "push", "mass", "seed", "up", "states"])


def episodes(
    task: Biped, mass: float, pushes: Sequence[float], seed: int
) -> Iterator[tuple[str, float, Array]]:
    """The states under each controller and push. `mass` is the model's, over the true one."""
    model = Known(believed={"mass": mass}).bind(task)
    nominal = run_episode(task.replace(mass=mass), PLANNERS["ilqr"], BUDGET, seed).actions
    for push in pushes:
        world = task.world(push=push)
        world.push_times = {PUSH_STEP}
        for name, planner in PLANNERS.items():
            episode = run_episode(task, planner, BUDGET, seed, model=model, world=world)
            yield name, push, episode.states
        yield OPEN_LOOP, push, replay(world, nominal, seed)


def replay(world: World, actions: Array, seed: int) -> Array:
    states = [world.reset(seed)]
    for u in actions:
        x, _, done = world.step(u)
        states.append(x)
        if done:
            break
    return np.array(states)


def withstood(rows: pd.DataFrame, cause: Cause) -> list[float]:
    """The unbroken run of values, about the undisturbed one, at which no episode falls."""
    up = rows.groupby(cause.column)["up"].all()
    falls = (~up).cumsum()
    return list(up.index[up & up[cause.absent] & (falls == falls[cause.absent])])


def verdict(rows: pd.DataFrame, cause: Cause) -> str:
    if len(safe := withstood(rows, cause)) > 1:
        return f"stays up from {safe[0]:g} to {safe[-1]:g}{cause.unit}"
    share = rows.groupby(cause.column)["up"].mean()
    mildest = min(share.index[share < 1], key=lambda value: abs(value - cause.absent))
    return f"{'may fall' if share[mildest] else 'falls'} at {mildest:g}{cause.unit}"


def present(rows: pd.DataFrame) -> Finding:
    sentences, tables, figures = [], [], {}
    for cause, other in (PUSH, MASS), (MASS, PUSH):
        part = rows[rows[other.column] == other.absent]
        groups = part.groupby("controller", sort=False)
        verdicts = ", ".join(f"{name} {verdict(group, cause)}" for name, group in groups)
        sentences.append(f"{cause.phrase}, {verdicts}.")
        counts = part.pivot_table("up", "controller", cause.column, "sum", sort=False)
        counts = counts.sort_index(axis=1).astype(int)
        upright = f"episodes of {rows['seed'].nunique()} that end upright"
        cells = [[name, *map(str, row)] for name, row in counts.iterrows()]
        header = ["controller", *(f"{value:g}" for value in counts)]
        tables.append(Table(f"The {upright}, by the {cause.label}", header, cells))
        figures[cause.column] = _slide(part, cause, counts, upright)
    return Finding(" ".join(sentences), tables, figures)


def _slide(rows: pd.DataFrame, cause: Cause, counts: pd.DataFrame, upright: str) -> Figure:
    """The counts, and beside them the first seed of the hardest case that MPC withstands."""
    mpc, fixed = rows[rows["controller"] != OPEN_LOOP], rows[rows["controller"] == OPEN_LOOP]
    title = f"{cause.phrase}, MPC {verdict(mpc, cause)}; open loop {verdict(fixed, cause)}"
    figure, (ax, *strips) = slide(title, "AB;AC;AD", width_ratios=(2, 3))
    shown, steps = max(withstood(mpc, cause), default=cause.absent), max(map(len, rows.states)) - 1
    first = rows[(rows[cause.column] == shown) & (rows["seed"] == 0)]
    sizes = 13, 8, 6  # so that lines which coincide all show
    for name, states, strip, size in zip(
        first.controller, first.states, strips, sizes, strict=True
    ):
        ink = GREY if name == OPEN_LOOP else colour(name)
        ax.plot(counts.loc[name], "o-", color=ink, label=name, markersize=size, linewidth=size / 3)
        _poses(strip, states, steps)
        strip.set_ylabel(name, color=ink, fontweight="bold")
    ax.set(xlabel=cause.label, xticks=counts.columns, ylabel=upright)
    ax.set_yticks(range(rows["seed"].nunique() + 1))
    if cause is MASS:
        log_ticks(ax, counts.columns)
    strips[0].set_title(f"the first seed at {shown:g}{cause.unit}")
    strips[-1].set_xlabel("seconds")
    legend_below(figure, ax)
    return figure


def _poses(ax: Any, states: Array, steps: int) -> None:
    """The robot at even times, drawn a metre apart. If it falls, the fall is the last."""
    task, every, last = Biped(), steps / (POSES - 1), len(states) - 1
    times = np.minimum(np.arange(0, last + every, every), last).astype(int)
    left, right, bottom, top = -0.6, POSES - 0.4, -0.02, 1.45

    def paint(sheet: Canvas) -> None:
        for i, x in enumerate(states[times]):
            shift = task.qpos(x, "x")[0] - i
            canvas = sheet.within(sheet.rect, (left + shift, right + shift), (bottom, top))
            robot_scene(task).draw_robot(canvas, x)

    strip, seconds = image(paint, WIDTH, WIDTH * (top - bottom) / (right - left)), every * task.dt
    ax.imshow(strip, extent=seconds * np.array([left, right, bottom, top]))
    ax.set(xticks=seconds * np.arange(POSES), yticks=[])
    ax.grid(False)
    ax.spines["left"].set_visible(False)
    if not task.success(states[-1]):
        ax.text(1, 0.8, f"falls at {last * task.dt:.2g} s", ha="right", transform=ax.transAxes)
