"""`Program`: a graph written out as a list, with its numbers taken out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from models.kernels.graph import (
    COMPARISONS,
    Cell,
    Graph,
    Node,
    in_order,
    is_min_or_max,
    never_negative,
)
from tasks.settings import Array

# At a step of one of these, or at the edge of its domain, the last bit of an operand matters.
_STEPS = COMPARISONS | {"floor", "ceil", "trunc", "rint", "fmod", "signbit", "copysign"}
_DOMAIN_ENDS_AT_ZERO = {"sqrt", "power", "log", "log2", "log10"}
_DOMAIN_ENDS_AT_ONE = {"arcsin", "arccos", "arctanh", "arccosh", "log1p"}


class Program(NamedTuple):
    """Settings and tables are data, so a new mass or map compiles nothing."""

    operations: tuple[tuple[Any, ...], ...]  # a name, a detail, and the indices of the operands
    results: tuple[int, ...]
    constants: int  # so many come first in the data, and the tables follow

    @classmethod
    def of(cls, graph: Graph, results: Sequence[Cell]) -> tuple["Program", Array]:
        """The program that gives these results, and its data."""
        nodes, indices = list(in_order(results)), dict[Node, int]()
        operations, constants = list[tuple[Any, ...]](), list[float]()
        sensitive = _sensitive(nodes)

        def index(cell: Cell) -> int:
            if type(cell) is Node:
                return indices[cell]
            operations.append(("constant", len(constants)))
            constants.append(cell)
            return len(operations) - 1

        for node in nodes:
            name = "exact_power" if node.name == "power" and node in sensitive else node.name
            operations.append((name, node.detail, *map(index, node.operands)))
            indices[node] = len(operations) - 1
        ends = tuple(map(index, results))
        data = np.concatenate([constants, *map(np.frombuffer, graph.tables)])
        return cls(tuple(operations), ends, len(constants)), data

    def replay(self, graph: Graph, rules: dict[str, Callable[..., Cell]]) -> list[Cell]:
        """The results in another graph, where a rule stands in for the operation of its name."""
        values: list[Cell] = []
        for name, detail, *indices in self.operations:
            operands = [values[i] for i in indices]
            if name in rules:
                values.append(rules[name](*operands, *([] if detail is None else [detail])))
            else:
                values.append(graph.rebuilt(name, operands, detail))
        return [values[i] for i in self.results]


class Recording(NamedTuple):
    """A program with its numbers: all that a traced function does."""

    program: Program
    data: bytes
    parameters: int = 0  # how many more numbers it must be given


def _sensitive(nodes: list[Node]) -> set[Node]:
    """The nodes whose rounding could tip a threshold, as x ** 2 does in sqrt(1 - x ** 2)."""
    found: set[Node] = set()
    for node in reversed(nodes):
        operands, name = node.operands, node.name
        if name in ("isnan", "isinf", "iszero") or (
            name in COMPARISONS and _is_zero_test(*operands)
        ):
            continue
        if name == "where" and is_min_or_max(*operands):
            operands = operands[1:] if node in found else ()
        elif name == "where":
            operands = operands if node in found else operands[:1]
        elif name in _DOMAIN_ENDS_AT_ZERO and not _is_polynomial(node):
            operands = operands if node in found or not never_negative(operands[0]) else ()
        elif not (node in found or name in _DOMAIN_ENDS_AT_ONE or name in _STEPS - COMPARISONS):
            operands = ()
        found.update(operand for operand in operands if type(operand) is Node)
    return found


def _is_polynomial(node: Node) -> bool:
    return node.name == "power" and node.detail in (2, 3, 4)


def _is_zero_test(a: Cell, b: Cell) -> bool:
    return 0.0 in (a, b) and never_negative(a) and never_negative(b)
