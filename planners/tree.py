"""UCT's tree, kept in arrays, and the four phases of one simulation.

States and actions alternate down the tree: a state's children are the actions tried there, and an
action's children are the outcomes seen. Node 0 is the root.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from models.kernels.block import copy
from models.kernels.jit import compiled, inline
from planners import stepper as model
from planners.stepper import Stepper
from tasks.settings import Array

NONE = -1
STRIDE = 1_000_000_007  # a prime, so that steps of this length visit a whole grid, well spread
NODE = np.dtype(
    [
        *[(link, np.int32) for link in ("parent", "child", "sibling", "children")],
        ("time", np.int32),  # the episode's step in a state; NONE in an action
        ("visits", np.float64),  # N
        ("total", np.float64),  # the returns from here on, added up
        ("lost", np.float64),  # visits that gave NaN, and so added nothing to the total
        ("least", np.float64),  # the range of those returns, which scales the bonus
        ("most", np.float64),
        ("reward", np.float64),  # for arriving in this state
        ("done", np.bool_),
        ("repeats", np.bool_),  # this action has had the same outcome twice
        ("first", np.int64),  # the grid's action to try first here
    ],
    align=True,
)


class Tree(NamedTuple):
    nodes: Array  # [capacity] of NODE
    labels: Array  # [capacity, max(nx, nu)]: each node's state or action
    size: Array  # [1]

    @classmethod
    def seedling(cls, x: Array, t: int, nu: int) -> "Tree":
        tree = cls(np.zeros(1, NODE), np.zeros((1, max(len(x), nu))), np.ones(1, np.int64))
        tree.labels[0, : len(x)] = x
        tree.nodes[["parent", "child", "sibling", "time", "least", "most"]] = (
            NONE,
            NONE,
            NONE,
            t,
            np.inf,
            -np.inf,
        )
        return tree

    def with_room(self, extra: int) -> "Tree":
        size = self.size[0]
        nodes, labels = np.zeros(size + extra, NODE), np.empty((size + extra, self.labels.shape[1]))
        nodes[:size], labels[:size] = self.nodes[:size], self.labels[:size]
        return Tree(nodes, labels, self.size.copy())

    def children(self, node: int) -> list[int]:
        """In the order that they were added."""
        found, child = [], self.nodes[node]["child"]
        while child != NONE:
            found.append(int(child))
            child = self.nodes[child]["sibling"]
        return found[::-1]

    def below(self, root: int) -> "Tree":
        """A copy of one node's subtree."""
        kept = np.zeros(self.size[0], bool)
        _mark_descendants(self.nodes, root, kept)
        nodes, renumbered = self.nodes[: len(kept)][kept], np.append(kept.cumsum() - 1, NONE)
        for link in "parent", "child", "sibling":
            nodes[link] = renumbered[nodes[link]]
        nodes["parent"][0] = nodes["sibling"][0] = NONE
        return Tree(nodes, self.labels[: len(kept)][kept], np.array([len(nodes)]))


@compiled
def _mark_descendants(nodes: Array, root: int, kept: Array) -> None:
    kept[root] = True
    for node in range(root + 1, len(kept)):  # a child always comes after its parent
        kept[node] = kept[nodes[node].parent]


class Rules(NamedTuple):
    exploration: float
    widening: float  # a node visited N times may have about N ** widening children
    playout_depth: int
    stochastic: bool


@compiled
def search(tree: Tree, s: Stepper, rules: Rules, start: int, simulations: int) -> int:
    """Simulate until this many are done, the budget is spent or the arrays are full."""
    for finished in range(simulations):
        if s.allowed - s.taken[0] < s.sim.stop - start or tree.size[0] + 2 > len(tree.nodes):
            return finished
        model.begin(s, tree.labels[0])
        node, t, size = 0, start, tree.size[0]
        while tree.size[0] == size and t < s.sim.stop and not tree.nodes[node].done:
            if may_try_new_action(tree, node, s, rules):
                action = expand(tree, node, s)
            else:
                action = select(tree, node, rules.exploration)
            node = outcome(tree, action, s, rules, t)
            t += 1
        ended = tree.nodes[node].done
        back_up(
            tree, node, 0.0 if ended else playout(s, t, min(s.sim.stop, t + rules.playout_depth))
        )
    return simulations


@inline
def select(tree: Tree, node: int, exploration: float) -> int:
    """UCB1, with the bonus in units of the range of returns seen at this node."""
    here = tree.nodes[node]
    spread = here.most - here.least if here.most > here.least else 1.0
    bonus = exploration * spread * model.root_log(here.visits)
    worst = here.least - spread if here.least < np.inf else 0.0  # what a NaN counts as
    best, best_score, action = here.child, -np.inf, here.child
    while action != NONE:
        tried = tree.nodes[action]
        score = (tried.total + tried.lost * worst) / tried.visits + bonus / sqrt(tried.visits)
        if score >= best_score:
            best, best_score = action, score
        action = tried.sibling
    return best


@inline
def may_try_new_action(tree: Tree, node: int, s: Stepper, rules: Rules) -> bool:
    here = tree.nodes[node]
    if s.levels:
        return here.children < model.grid_size(s)
    return here.children <= here.visits**rules.widening


@inline
def expand(tree: Tree, node: int, s: Stepper) -> int:
    here = tree.nodes[node]
    if s.levels:
        if not here.children:
            here.first = int(model.uniform(s) * model.grid_size(s))
        model.grid_action(s, (here.first + here.children * STRIDE) % model.grid_size(s))
    else:
        model.random_action(s)
    return add(tree, node, s.action, NONE)


@inline
def outcome(tree: Tree, action: int, s: Stepper, rules: Rules, t: int) -> int:
    """The state that the action leads to this time."""
    here = tree.nodes[action]
    child = here.child
    if rules.stochastic or child == NONE:
        copy(s.state, tree.labels[here.parent], s.sim.nx)
        copy(s.action, tree.labels[action], s.sim.nu)
        reward, done = model.advance(s, t)
        while child != NONE:
            seen = tree.nodes[child]
            if (
                seen.reward == reward
                and seen.done == done
                and model.same(s.state, tree.labels[child])
            ):
                here.repeats = True
                return child
            child = seen.sibling
        if here.repeats or here.children <= here.visits**rules.widening:
            child = add(tree, action, s.state, t + 1)
            tree.nodes[child].reward, tree.nodes[child].done = reward, done
            return child
        # Continuous noise never repeats. To grow deeper, go on from an outcome already seen.
        child = here.child
        for _ in range(int(model.uniform(s) * here.children)):
            child = tree.nodes[child].sibling
    return child


@inline
def playout(s: Stepper, start: int, stop: int) -> float:
    total = 0.0
    for t in range(start, stop):
        reward, done = model.playout_step(s, t)
        total += reward
        if done:
            break
    return total


@inline
def back_up(tree: Tree, node: int, value: float) -> None:
    while node != NONE:
        here = tree.nodes[node]
        here.visits += 1
        if np.isfinite(value):
            here.total += value
            here.least, here.most = min(here.least, value), max(here.most, value)
        else:
            here.lost += 1
        value += here.reward
        node = here.parent


@inline
def add(tree: Tree, parent: int, label: Array, time: int) -> int:
    index: int = tree.size[0]
    tree.size[0] += 1
    node, above = tree.nodes[index], tree.nodes[parent]
    node.parent, node.child, node.sibling = parent, NONE, above.child
    node.time, node.least, node.most = time, np.inf, -np.inf
    above.child = index
    above.children += 1
    copy(tree.labels[index], label, len(label))
    return index
