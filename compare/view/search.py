"""`SearchView`: the state of a search at one stage of a decision, read from the plan's trace."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from compare.view import branches
from compare.view.branches import PHASES, Branch
from compare.view.canvas import Style, number
from compare.view.frame import Frame
from compare.view.scene import Scene
from models.dynamics import Trajectory
from planners import Plan
from planners.sampler import Generation
from planners.sampling.splines import resample
from planners.search.graph import GraphPlan
from planners.search.tree import Tree
from tasks.settings import Array


class Series(NamedTuple):
    """Paths that are drawn alike."""

    name: str
    steps: Array  # [T], from now
    states: Array  # [..., T, nx]
    style: Style
    actions: Array | None = None  # [N, T - 1, nu], of the candidates of a search


@dataclass
class SearchView:
    caption: str = ""
    finished: bool = True  # the plan is made, and may be shown
    trace: list[Any] = field(default_factory=list)  # the trace so far
    candidates: list[Series] = field(default_factory=list)
    root: Branch | None = None
    merged: bool = False  # the root is one row of a table


def stages(plan: Plan | None) -> list[tuple[int, str]]:
    """The stops on the way to a plan: an entry of its trace, and for a tree the phase."""
    found: list[tuple[int, str]] = []
    done = 0
    for i, entry in enumerate(plan.trace if plan else []):
        if isinstance(entry, Tree):
            # A tree kept from the last decision, or grown in one go, has no phases to show.
            single, done = branches.simulations(entry) == done + 1, branches.simulations(entry)
            found += [(i, phase) for phase in (PHASES if single else [""])]
        elif isinstance(entry, Generation | Trajectory):
            found.append((i, ""))
    return found


def view_search(frame: Frame, most_paths: int = Scene.most_paths) -> SearchView:
    if not (plan := frame.plan):
        verdict = {True: ", with success", False: ", without success", None: ""}
        success = frame.task.success(frame.states[-1])
        return SearchView(
            "The episode is over" + verdict[None if success is None else bool(success)]
        )
    stops = stages(plan)
    stop = stops[frame.stage] if frame.stage is not None and frame.stage < len(stops) else None
    search = SearchView(finished=stop is None, trace=plan.trace[: stop[0] + 1 if stop else None])
    latest = search.trace[-1] if search.trace else None
    exploration = getattr(frame.planner, "exploration", 0.0)

    # A finished search of both kinds shows both.
    for kind, read in (Generation, _sampling), (Trajectory, _improving):
        if any(isinstance(entry, kind) for entry in ([latest] if stop else search.trace)):
            read(search, frame, plan, most_paths)
    if isinstance(latest, Tree) and stop and stop[1]:
        before = search.trace[-2] if stop[0] else None
        search.root, words = branches.read_phase(before, latest, stop[1], exploration)
        search.caption = f"Simulation {branches.simulations(latest)}, {stop[1]}: {words}"
    elif isinstance(latest, Tree):
        search.root = branches.read_tree(latest, exploration)[0]
        search.caption = f"The tree after {branches.simulations(latest):,} simulations"
    elif isinstance(plan, GraphPlan):
        search.root, search.merged = branches.read_graph(plan, exploration), True

    if search.finished:
        search.caption = f"Spent {plan.problem.meter.transitions:,} transitions"
        if search.root or not frame.has_no_mean_path:  # or else it would be one outcome of many
            search.caption += f"; the predicted return is {number(plan.predicted_return)}"
    return search


def _sampling(search: SearchView, frame: Frame, plan: Plan, most_paths: int) -> None:
    generations = [entry for entry in search.trace if isinstance(entry, Generation)]
    first, last = generations[0], generations[-1]
    elites = last.elites[np.argsort(-last.returns[last.elites])]
    chosen = "elites" if len(elites) > 1 else "best"
    earliest = first.candidates[: 0 if first is last else most_paths]
    groups = [
        ("first samples", earliest, Style("#999999", 1.2, 0.45)),
        ("samples", last.candidates[:most_paths], Style(frame.colour, 1.4, 0.55)),
        (chosen, last.candidates[elites[: 1 + most_paths // 4]], Style(frame.accent, 2, 0.9)),
    ]
    if search.finished and frame.dynamics.stochastic:  # leave room for the fan
        groups = groups[1:]
    # All in one pass through the model, since each pass costs more than each path.
    knots = np.concatenate([group[1] for group in groups])
    actions = resample(plan.problem, knots, plan.problem.horizon)
    states, at = frame.paths(actions), 0
    for name, members, style in groups:
        rows, at = slice(at, at + len(members)), at + len(members)
        if len(members):
            search.candidates.append(Series(name, frame.window, states[rows], style, actions[rows]))
    search.caption = (
        f"Iteration {len(search.trace)} of {len(plan.trace)}: {len(last.returns):,} samples, "
        f"the best return is {number(last.returns.max())}"
    )


def _improving(search: SearchView, frame: Frame, plan: Plan, most_paths: int) -> None:
    *before, last = [entry for entry in search.trace if isinstance(entry, Trajectory)]
    before = before[:: len(before) // most_paths + 1]
    if search.finished:
        before.append(last)
    for name, paths, style in (
        ("iterates", before, Style(frame.colour, 1.7, 0.5)),
        ("this iterate", [] if search.finished else [last], Style(frame.colour, 3.5)),
    ):
        if paths:
            states = _stacked([path.states for path in paths], plan.problem.horizon + 1)
            actions = _stacked([path.actions for path in paths], plan.problem.horizon)
            search.candidates.append(Series(name, frame.window, states, style, actions))
    search.caption = (
        f"Iteration {len(search.trace)} of {len(plan.trace)}: "
        f"this trajectory's return is {number(last.total, 5)}"
    )


def _stacked(rows: list[Array], length: int) -> Array:
    """Paths that may have ended early, filled up with NaN."""
    stack = np.full((len(rows), length, rows[0].shape[1]), np.nan)
    for place, row in zip(stack, rows, strict=True):
        place[: len(row)] = row
    return stack
