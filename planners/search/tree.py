"""UCT's tree: its nodes, the plan that reads them, and how it is kept between decisions.

States and actions alternate down the tree: a state's children are the actions tried there, and an
action's children are the outcomes seen. Node 0 is the root.
"""

from collections.abc import Callable, Iterator
from math import log1p
from typing import Any, NamedTuple

import numpy as np

from models.kernels.jit import compiled, inline
from planners.plan import Plan
from planners.problem import ALL_NAN, PlanningError, Problem
from planners.search.stepper import Stepper, can_simulate, copy, in_time
from tasks.settings import Array

NONE = -1
TRACED = 50  # simulations that a trace shows one by one
LOGS = np.log(np.arange(1024).clip(1))
LINKS = "index", "parent", "child", "sibling"  # `child` is the newest, and `sibling` the one before
Node = Any  # one record of NODE
NODE = np.dtype(
    [
        *[(link, np.int32) for link in LINKS],
        ("children", np.int32),  # how many
        ("time", np.int32),  # the episode's step in a state; NONE in an action
        ("visits", np.int64),
        ("total", np.float64),  # the sum of the returns from here on
        ("lowest", np.float64),  # of those returns
        ("highest", np.float64),
        ("reward", np.float64),  # for arriving in this state
        ("nans", np.uint32),  # visits whose return was not finite, and is left out of the total
        ("done", np.bool_),
        ("repeats", np.bool_),  # this action has had the same outcome twice
    ],
    align=True,  # 72 bytes, a stride that is quick to index by
)

# The columns of `Tree.violations`: that of an action's own step; the risk from a node on; the
# least in any simulation from there; and the total return and number of the simulations with it.
STEP, RISK, LEAST, TOTAL, COUNT = COLUMNS = range(5)


class SearchSettings(NamedTuple):
    simulations: int  # at most
    exploration: float
    widening: float
    playout_depth: int


class Tree(NamedTuple):
    nodes: Array  # [capacity] of NODE
    states: Array  # [capacity, nx], filled in for the nodes that are states
    actions: Array  # [capacity, nu], and for those that are actions
    shuffles: Array  # [capacity]: picks the order in which a state tries the grid's actions
    violations: Array  # [capacity, 5], or [capacity, 0] on a task without constraints
    size: Array  # [1]

    @classmethod
    def rooted_at(cls, x: Array, t: int, nu: int, constrained: bool = False) -> "Tree":
        root = np.array([(0, NONE, NONE, NONE, 0, t, 0, 0, np.inf, -np.inf, 0, 0, 0, 0)], NODE)
        violations = np.zeros((1, len(COLUMNS) * constrained))
        return cls(root, x[None], np.zeros((1, nu)), np.array([0]), violations, np.array([1]))

    def with_room(self, extra: int) -> "Tree":
        n, nx, nu = len(self.nodes) + extra, self.states.shape[1], self.actions.shape[1]
        arrays = np.empty(n, NODE), np.empty((n, nx)), np.empty((n, nu)), np.empty(n, int)
        violations = np.zeros((n, self.violations.shape[1]))
        violations[: len(self.nodes)] = self.violations
        _copy_nodes(larger := Tree(*arrays, violations, self.size.copy()), self)
        return larger

    def nodes_in(self, which: slice | Array) -> "Tree":
        """These nodes alone, with no room to spare."""
        arrays = [array[which] for array in self[:-1]]
        return Tree._make([*arrays, np.array([len(arrays[0])])])

    def children(self, node: int) -> Array:
        """In the order that they were added."""
        found, siblings, child = [], self.nodes["sibling"], self.nodes["child"].item(node)
        while child != NONE:
            found.append(child)
            child = siblings.item(child)
        return np.array(found[::-1], int)

    def statistics(self, actions: Array) -> tuple[Array, Array]:
        """Each action's Q, which is NaN if it has given nothing else, and its visits."""
        Q, visits = np.empty(len(actions)), np.empty(len(actions))
        _statistics(self.nodes, actions, Q, visits)
        return Q, visits

    def subtree(self, root: int) -> "Tree":
        inside = np.zeros(len(self.nodes), bool)
        _mark_descendants(self.nodes, root, inside)
        tree, renumbered = self.nodes_in(inside), np.append(inside.cumsum() - 1, NONE)
        for link in LINKS:
            tree.nodes[link] = renumbered[tree.nodes[link]]
        tree.nodes["parent"][0] = tree.nodes["sibling"][0] = NONE
        return tree


UNVISITED = Tree.rooted_at(np.empty(0), NONE, 0).nodes  # what a new node starts as


@compiled
def _copy_nodes(target: Tree, source: Tree) -> None:
    for i in range(len(source.nodes)):
        target.nodes[i], target.shuffles[i] = source.nodes[i], source.shuffles[i]
        copy(target.states[i], source.states[i])
        copy(target.actions[i], source.actions[i])


@compiled
def _mark_descendants(nodes: Array, root: int, inside: Array) -> None:
    inside[root] = True
    for node in range(root + 1, len(inside)):  # a child always comes after its parent
        inside[node] = inside[nodes[node].parent]


@inline
def mean_return(state: Node, action: Node) -> float:
    """Q. A NaN counts as one whole range below the lowest return seen in the state."""
    total: float = action.total
    if action.nans and state.lowest < np.inf:
        total += action.nans * (state.lowest - return_range(state.lowest, state.highest))
    return total / action.visits


@compiled
def _statistics(nodes: Array, actions: Array, Q: Array, visits: Array) -> None:
    for i in range(len(actions)):
        action = nodes[actions[i]]
        Q[i] = mean_return(nodes[action.parent], action) if action.nans < action.visits else np.nan
        visits[i] = action.visits


@inline
def return_range(lowest: float, highest: float) -> float:
    return highest - lowest if highest > lowest else 1.0


@inline
def violation_of(violations: Array, action: Any) -> Any:
    return np.maximum(violations[action, LEAST], violations[action, RISK])


@inline
def exceeds(violation: Any, least: float) -> Any:
    """By more than rounding."""
    return violation > least * (1 + 1e-9)


@inline
def ln(N: int) -> float:
    """Looked up if it can be, as each level waits for it. LLVM would call `log` on both paths."""
    return LOGS[np.uint64(N)] if len(LOGS) > N else log1p(N - 1)


@inline
def children(nodes: Array, node: Node) -> Iterator[Node]:
    """The newest first. A generator copies its arguments, so it takes no whole tree."""
    index = node.child
    while index != NONE:
        yield _node(nodes, index)
        index = _node(nodes, index).sibling


@inline
def path_to_root(nodes: Array, node: Node) -> Iterator[Node]:
    index = node.index
    while index != NONE:
        yield _node(nodes, index)
        index = _node(nodes, index).parent


@inline
def nth_child(tree: Tree, node: Node, n: int) -> Node:
    child = _node(tree.nodes, node.child)
    for _ in range(n):
        child = _node(tree.nodes, child.sibling)
    return child


@inline
def add_child(tree: Tree, parent: Node) -> Node:
    tree.nodes[tree.size[0]] = UNVISITED[0]
    node = _node(tree.nodes, tree.size[0])
    node.index, node.parent, node.sibling = tree.size[0], parent.index, parent.child
    parent.child = node.index
    parent.children += 1
    tree.size[0] += 1
    return node


@inline
def _node(nodes: Array, index: int) -> Node:
    """An unsigned index spares the test for a negative one."""
    return nodes[np.uint32(index)]


def final_choice(Q: Array, visits: Array, choose: str) -> int:
    """The best mean or the most visited; the other breaks ties, and NaN ranks last."""
    usable = -np.inf < Q
    keys = (visits, Q, usable) if choose == "mean" else (Q, visits, usable)
    chosen: int = np.lexsort(keys).item(-1)
    if not usable[chosen]:
        raise PlanningError(ALL_NAN)
    return chosen


class TreePlan(Plan):
    """Acts by the node that holds the state; off the tree, by the most visited branch."""

    def __init__(self, problem: Problem, tree: Tree, choose: str) -> None:
        super().__init__(problem)
        self.tree, self.choose = tree, choose
        self.first_choice = self.choice(0)

    def action(self, t: int, x: Array) -> Array:
        if t == self.start:
            action = self.first_choice
        elif (state := self.find(t, x)) is not None:
            action = self.choice(state)
        else:
            action = self.along_main_branch(t)
        return self.problem.actions.rest if action is None else self.tree.actions[action]

    @property
    def predicted_return(self) -> float:
        """The mean over the simulations that began with the chosen action and count in Q."""
        node = self.tree.nodes[self.first_choice]
        return float(node["total"] / (node["visits"] - node["nans"]))

    def choice(self, state: int) -> int | None:
        if not len(actions := self.tree.children(state)):
            return None
        if self.problem.constraints:
            violation = violation_of(self.tree.violations, actions)
            actions = actions[~exceeds(violation, violation.min())]
        return int(actions[final_choice(*self.tree.statistics(actions), self.choose)])

    def find(self, t: int, x: Array) -> int | None:
        """The most visited node for state x at step t. The world may round differently."""
        nodes = self.tree.nodes
        level = np.flatnonzero((nodes["time"] == t) & ~nodes["done"])
        level = level[np.isclose(self.tree.states[level], x, 1e-9, 1e-12).all(axis=1)]
        return int(level[nodes["visits"][level].argmax()]) if len(level) else None

    def along_main_branch(self, t: int) -> int | None:
        node, visits = self.first_choice, self.tree.nodes["visits"]
        for _ in range(2 * (t - self.start)):
            if node is not None:
                node = max(self.tree.children(node), key=visits.__getitem__, default=None)
        return node


def grow_tree(
    search: Callable[..., int], problem: Problem, previous: Plan | None, model: Stepper,
    settings: SearchSettings,
) -> Tree:  # fmt: skip
    """Search on in the previous tree, if its returns stop where these do, or else in a new one."""
    tree = Tree.rooted_at(model.origin, problem.t, problem.nu, bool(problem.constraints))
    left = settings.simulations
    if isinstance(previous, TreePlan) and problem.continues(earlier := previous.problem):
        state = previous.find(problem.t, model.origin)
        if state is not None and earlier.t + earlier.horizon == model.stop:
            tree = previous.tree.subtree(state)
    while left and can_simulate(model):
        batch = 1 if problem.trace is not None and len(problem.trace) < TRACED else left
        steps = min(problem.remaining, 2**22) if problem.clock else model.budget
        tree = tree.with_room(2 * min(batch, int(4 * steps // problem.horizon)) + 2)
        left -= in_time(problem, search, tree, model, settings, batch)
        tree = tree.nodes_in(slice(tree.size[0]))
        problem.show(tree)
        if problem.out_of_time:
            break
    problem.meter.candidates += settings.simulations - left
    return tree
