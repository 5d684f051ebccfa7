"""UCT's search read for drawing: each action's Q, N and bonus, one phase at a time."""

from dataclasses import dataclass, field
from math import log, sqrt

import numpy as np

from compare.view.pad import number
from planners import graph
from planners.searched import GraphPlan
from planners.tree import NONE, Tree
from tasks.settings import Array

PHASES = ("select", "expand", "play out", "back up")


@dataclass
class Branch:
    """A state, or an action tried in one. The two alternate down the tree."""

    label: Array
    visits: float = 0.0
    q: float = np.nan
    bonus: float = np.nan
    children: list["Branch"] = field(default_factory=list)
    lit: bool = False  # on the way that this simulation took
    hidden: bool = False  # not added yet, though room is kept for it
    playout: float | None = None  # the return of a playout from here, when that is on show


def bonus(exploration: float, spread: float, visits: float, tries: float) -> float:
    """UCB1's, in units of the range of returns seen."""
    if not tries:
        return np.nan
    return exploration * (spread if spread > 0 else 1.0) * sqrt(log(visits) / tries)


def simulations(tree: Tree) -> int:
    return int(tree.nodes["visits"][0])


def read_tree(tree: Tree, exploration: float, most: int = 600) -> list[Branch]:
    """The first `most` nodes, root first."""
    nodes = tree.nodes[: min(tree.size[0], most)]
    rows = nodes[["parent", "time", "visits", "total", "least", "most"]].tolist()
    branches: list[Branch] = []
    for label, (parent, time, visits, total, _, _) in zip(tree.labels, rows, strict=False):
        branch = Branch(label, visits, total / visits if visits else np.nan)
        if parent != NONE:
            branches[parent].children.append(branch)
        if time == NONE:
            _, _, above, _, least, greatest = rows[parent]
            branch.bonus = bonus(exploration, greatest - least, above, visits)
        branches.append(branch)
    return branches


def read_phase(
    before: Tree | None, after: Tree, phase: str, exploration: float
) -> tuple[Branch, str]:
    """One simulation, from the difference that it made to the tree; and what to say of it."""
    size = int(after.size[0])
    earlier = after._replace(nodes=after.nodes[:size].copy())
    earlier.nodes[["visits", "total", "least", "most"]] = 0.0, 0.0, np.inf, -np.inf
    old = int(before.size[0]) if before else 1
    if before:
        earlier.nodes[:old] = before.nodes[:old]
    way = np.flatnonzero(after.nodes["visits"][:size] > earlier.nodes["visits"])
    gained = after.nodes["total"][way] - earlier.nodes["total"][way]

    branches = read_tree(after if phase == "back up" else earlier, exploration, size)
    for node in way.tolist():
        branches[node].lit, branches[node].hidden = True, node >= old and phase == "select"
    if phase in ("play out", "back up"):
        branches[way[-1]].playout = float(gained[-1])
    words = {
        "select": "follow the highest Q + bonus" if way[way < old][-1] else "stay at the root",
        "expand": ("nothing new", "a new outcome", "try a new action")[size - old],
        "play out": f"from there on it earns {number(gained[-1])}",
        "back up": f"the root sees a return of {number(gained[0])}",
    }
    return branches[0], words[phase]


def read_graph(plan: GraphPlan, exploration: float) -> Branch:
    """A merged search has no tree; this is its present state's row of the table."""
    table, left, x = plan.graph, plan.problem.horizon, plan.problem.origin
    values = np.full(len(plan.grid), np.nan)
    row = graph.action_values(table, plan.key(plan.start, x), left, values)
    visits = table.visits[row, left]
    root = Branch(x, visits.sum())
    for action in np.flatnonzero(visits):
        extra = bonus(exploration, table.span[1] - table.span[0], root.visits, visits[action])
        root.children.append(Branch(plan.grid[action], visits[action], values[action], extra))
        index = table.first[row, action]
        while index != NONE:
            seen = table.outcomes[index]
            root.children[-1].children.append(Branch(table.keys[seen["row"]], seen["count"]))
            index = seen["next"]
    return root
