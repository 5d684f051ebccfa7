"""UCT's tree, kept in arrays.

States and actions alternate down the tree: a state's children are the actions tried there, and an
action's children are the outcomes seen. Node 0 is the root.
"""

from typing import Any, NamedTuple

import numpy as np

from models.kernels.block import copy
from models.kernels.jit import compiled, inline
from planners.stepper import same
from tasks.settings import Array

NONE = -1
NODE = np.dtype(
    [
        *[(link, np.int32) for link in ("parent", "child", "sibling", "children")],
        ("time", np.int32),  # the episode's step in a state; NONE in an action
        ("visits", np.int64),  # N
        ("total", np.float64),  # the returns from here on, added up
        ("lost", np.int64),  # visits that gave NaN, and so added nothing to the total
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
        labels = np.zeros((1, max(len(x), nu)))
        labels[0, : len(x)] = x
        root = NONE, NONE, NONE, 0, t, 0, 0.0, 0, np.inf, -np.inf, 0.0, False, False, 0
        return cls(np.array([root], NODE), labels, np.array([1]))

    def with_room(self, extra: int) -> "Tree":
        size = self.size[0]
        nodes, labels = np.zeros(size + extra, NODE), np.empty((size + extra, self.labels.shape[1]))
        nodes[:size].view(np.uint8)[:] = self.nodes[:size].view(np.uint8)  # not field by field
        labels[:size] = self.labels[:size]
        return Tree(nodes, labels, self.size.copy())

    def children(self, node: int) -> list[int]:
        """In the order that they were added."""
        found, siblings, child = [], self.nodes["sibling"], self.nodes["child"].item(node)
        while child != NONE:
            found.append(child)
            child = siblings.item(child)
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


@inline
def at(tree: Tree, node: int) -> Any:
    """A node's record. An unsigned index spares the test for a negative one."""
    return tree.nodes[np.uint32(node)]


@inline
def add(tree: Tree, parent: int, label: Array, time: int) -> int:
    index: int = tree.size[0]
    tree.size[0] += 1
    node, above = at(tree, index), at(tree, parent)
    node.parent, node.child, node.sibling = parent, NONE, above.child
    node.time, node.least, node.most = time, np.inf, -np.inf
    above.child = index
    above.children += 1
    copy(tree.labels[index], label, len(label))
    return index


@inline
def find_outcome(tree: Tree, action: int, state: Array, reward: float, done: bool) -> int:
    """The child of this action that is this very outcome, or NONE."""
    child: int = at(tree, action).child
    while child != NONE:
        seen = at(tree, child)
        if seen.reward == reward and seen.done == done and same(state, tree.labels[child]):
            break
        child = seen.sibling
    return child


@inline
def nth_child(tree: Tree, node: int, n: int) -> int:
    child: int = at(tree, node).child
    for _ in range(n):
        child = at(tree, child).sibling
    return child
