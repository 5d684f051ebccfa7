"""The expression graph: arithmetic on single numbers, with no arrays, types or branches left.

Every value is a double, and a boolean is 0 or 1. An operation is named after its NumPy function.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import special

from tasks.settings import Array

COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})
BOOLEAN = COMPARISONS | {"logical_and", "logical_or", "logical_not", "isnan", "isinf", "iszero"}
BOOLEAN |= {"signbit"}
_NOT_IN_NUMPY: dict[str, Callable[..., Any]] = {
    "fma": lambda a, b, c: a * b + c,
    "iszero": np.logical_not,
    "float32": np.float32,
    "erf": special.erf,
    "erfc": special.erfc,
}


def _operator(name: str, swapped: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if isinstance(operands[-1], np.ndarray):
            return NotImplemented
        return op(name, *(operands[::-1] if swapped else operands))

    return method


class Node:
    """One operation. `detail` is what is fixed when compiling, such as the number of a row."""

    __slots__ = ("detail", "graph", "name", "operands")

    def __init__(self, graph: "Graph", name: str, operands: tuple[Any, ...], detail: Any) -> None:
        self.graph, self.name, self.operands, self.detail = graph, name, operands, detail

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __neg__, __abs__ = _operator("negative"), _operator("absolute")

    def __bool__(self) -> bool:
        raise TypeError("a node has no value yet; use `where`")


Cell = Any  # a Node, or a float that is known already


class Graph:
    """Each operation is made once, however often it is asked for."""

    def __init__(self) -> None:
        self.nodes: dict[tuple[Any, ...], Node] = {}
        self.tables: dict[bytes, int] = {}  # the numbers of each, and where they start

    def node(self, name: str, *operands: Cell, detail: Any = None) -> Node:
        key = name, detail, *(c if type(c) is Node else float(c).hex() for c in operands)
        if key not in self.nodes:
            self.nodes[key] = Node(self, name, operands, detail)
        return self.nodes[key]

    def rebuilt(self, name: str, operands: list[Cell], detail: Any) -> Cell:
        """A node of another graph in this one, where some of its operands may have become known."""
        if name == "where":
            return where(*operands)
        if operands and Node not in map(type, operands):
            return op(name, *operands)
        return self.node(name, *operands, detail=detail)

    def row(self, number: int) -> Node:
        """An input."""
        return self.node("row", detail=number)

    def parameter(self, number: Cell) -> Node:
        """An input that is the same in every column. Which one may depend on the column."""
        if type(number) is Node:
            return self.node("look_up_parameter", number)
        return self.node("parameter", detail=int(number))

    def look_up(self, table: Array, index: Node) -> Node:
        """table[index], for a flat table. It stays inside the table whatever the index is."""
        start = self.tables.setdefault(table.tobytes(), sum(map(len, self.tables)) // 8)
        inside = where(both(index >= 0, index < len(table)), index, 0.0)
        return self.node("look_up", inside + start)


def op(name: str, *operands: Cell) -> Cell:
    for operand in operands:
        if type(operand) is Node:
            return operand.graph.node(name, *operands)
    with np.errstate(all="ignore"):
        return float((_NOT_IN_NUMPY.get(name) or getattr(np, name))(*map(float, operands)))


def where(condition: Cell, yes: Cell, no: Cell) -> Cell:
    if type(condition) is not Node:
        return yes if condition else no
    if yes is no or (Node not in (type(yes), type(no)) and float(yes).hex() == float(no).hex()):
        return yes
    if condition.name == "logical_not":
        return where(condition.operands[0], no, yes)
    return condition.graph.node("where", condition, yes, no)


def truth(a: Cell) -> Cell:
    return a if type(a) is Node and a.name in BOOLEAN else op("not_equal", a, 0.0)


def negation(a: Cell) -> Cell:
    if type(a) is Node and a.name == "logical_not":
        return a.operands[0]
    return op("logical_not", truth(a))


def both(a: Cell, b: Cell) -> Cell:
    if type(a) is not Node:
        return truth(b) if a else 0.0
    if type(b) is not Node or a is b:
        return truth(a) if a is b or b else 0.0
    return 0.0 if a is negation(b) else op("logical_and", truth(a), truth(b))


def either(a: Cell, b: Cell) -> Cell:
    if type(a) is not Node:
        return 1.0 if a else truth(b)
    if type(b) is not Node or a is b:
        return truth(a) if a is b or not b else 1.0
    return 1.0 if a is negation(b) else op("logical_or", truth(a), truth(b))


def boolean_where(condition: Cell, yes: Cell, no: Cell) -> Cell:
    return yes if yes is no else either(both(condition, yes), both(negation(condition), no))


def never_negative(a: Cell, depth: int = 12) -> bool:
    """Whether it is plain from its form, as for a sum of squares. It may still be NaN."""
    if type(a) is not Node:
        return bool(a >= 0)
    if a.name in ("absolute", "sqrt", "exp", "hypot") or (a.name, a.detail) == ("power", 2):
        return True
    if a.name == "multiply" and a.operands[0] is a.operands[1]:
        return True
    closed = a.name in ("add", "multiply") and depth > 0
    return closed and all(never_negative(operand, depth - 1) for operand in a.operands)


def is_min_or_max(condition: Node, yes: Cell, no: Cell) -> bool:
    return condition.name in COMPARISONS and condition.operands in ((yes, no), (no, yes))


def in_order(results: Iterable[Cell]) -> Iterator[Node]:
    """The nodes that the results need, each after its operands."""
    seen: set[Node] = set()
    stack: list[tuple[Any, Iterator[Cell]]] = [(None, iter(results))]
    while stack:
        for operand in stack[-1][1]:
            if type(operand) is Node and operand not in seen:
                seen.add(operand)
                stack.append((operand, iter(operand.operands)))
                break
        else:
            if (node := stack.pop()[0]) is not None:
                yield node
