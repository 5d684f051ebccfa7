"""`Traced`: a number or an array whose value is not known yet, with its Python type."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from models.kernels.graph import Cell, Node, boolean_where, both, either, in_order, op, truth, where
from models.kernels.tracer.paths import MOST_NODES, Untraceable, current, defer_if, undefined_if
from tasks.settings import Array

LARGEST_INTEGER = 2.0**53 - 1  # up to here, arithmetic on doubles is exact
MOST_VALUES = 32  # that are tried in turn, where Python needs a real `int`
# The type of `max(x, 0)` depends on x, so each possible type comes with its condition.
Types = dict[type, Cell]


class Traced:
    """`cells` is one cell for a number. For an array it is an array of them, so that NumPy itself
    does the slicing and the views; a read-only one may hold plain floats.
    """

    __slots__ = ("cells", "types")
    __array_ufunc__ = None  # so that NumPy's numbers leave their arithmetic with these to us
    attributes: ClassVar[dict[str, Callable[["Traced"], Any]]] = {}

    def __init__(self, cells: Any, types: Types | type) -> None:
        if isinstance(cells, np.ndarray) and cells.flags.writeable and cells.dtype != object:
            cells = cells.astype(object)
        self.cells = cells
        self.types = {types: 1.0} if isinstance(types, type) else types
        if len(self.types) == 1:
            self.types = dict.fromkeys(self.types, 1.0)

    @classmethod
    def define(cls, **operators: Callable[..., Any]) -> None:
        """Other files add the operators, since they need this class themselves."""
        for name, method in operators.items():
            setattr(cls, f"__{name}__", method)

    if TYPE_CHECKING:

        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...
        def __mul__(self, other: Any) -> Any: ...

    @property
    def is_array(self) -> bool:
        return isinstance(self.cells, np.ndarray)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape if self.is_array else ()

    @property
    def type(self) -> type:
        """Its type on the present path."""
        *others, last = self.types
        return next((kind for kind in others if current.get().decide(self.types[kind])), last)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray if self.is_array else self.type, name):
            raise AttributeError(f"a traced value has no `{name}`")
        if name not in self.attributes:
            raise Untraceable(f"it uses `.{name}`")
        return self.attributes[name](self)

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[Any]:
        return (result(self.cells[i], self.types) for i in range(len(self)))

    def __bool__(self) -> bool:
        if np.size(self.cells) != 1:
            raise ValueError("the truth value of an array is ambiguous")
        return current.get().decide(truth(single(self)))

    def as_integer(self) -> "Traced":
        kinds = self.types if all(map(_is_integer, self.types)) else [self.type]
        if self.shape or not all(map(_is_integer, kinds)):
            raise TypeError("a traced value that is no integer is used as one")
        return Traced(single(self), int)

    def __index__(self) -> int:
        """Each value is a branch of its own."""
        cell, trace = self.as_integer().cells, current.get()
        if type(cell) is Node and all(node.name != "row" for node in in_order([cell])):
            raise Untraceable("it needs the value of a parameter")
        for value in range(MOST_VALUES) if type(cell) is Node else [int(cell)]:
            if trace.decide(op("equal", cell, value)):
                return value
        raise IndexError(f"an integer outside 0 to {MOST_VALUES - 1} is used as a key or a size")

    def __hash__(self) -> int:
        return hash(self.__index__())

    def __array__(self, *arguments: Any, **options: Any) -> Array:
        raise Untraceable("it hands a traced value to a library")

    def __repr__(self) -> str:
        raise ValueError("a traced value is put into text")

    def __format__(self, specification: str) -> str:
        return repr(self)


def _is_integer(kind: type) -> bool:
    return issubclass(kind, int | np.integer)


def single(value: Traced) -> Cell:
    return value.cells.item() if value.is_array else value.cells


def letter(kind: type) -> str:
    """b, i or f."""
    dtype = np.dtype(kind)
    if dtype.kind not in "biuf" or (dtype.kind == "f" and dtype.itemsize not in (4, 8)):
        raise Untraceable(f"it uses numbers of type {dtype}")
    return dtype.kind.replace("u", "i")


def is_number(value: Any) -> bool:
    return type(value) in (bool, int, float) or isinstance(value, np.number | np.bool)


def is_scalar(value: Any) -> bool:
    return is_number(value) or (isinstance(value, Traced) and not value.is_array)


def lift(value: Any) -> Traced:
    """A number, an array, or nested lists of them, as a traced value."""
    if isinstance(value, Traced):
        return value
    if is_number(value):
        if letter(type(value)) == "i" and (abs(int(value)) > 1e300 or float(value) != int(value)):
            raise Untraceable("it uses an integer that no float equals")
        return Traced(float(value), type(value))
    if type(value) is np.ndarray:
        if letter(value.dtype.type) == "i" and np.any(np.abs(value * 1.0) > LARGEST_INTEGER):
            raise Untraceable("it uses an integer that no float equals")
        return Traced(read_only(value.astype(float, copy=False)), value.dtype.type)
    if not isinstance(value, list | tuple | range):
        raise TypeError(f"a {type(value).__name__} is used as a number")
    if is_known(value):
        return fresh(np.array(known(value)))
    items = [lift(item) for item in value]
    return Traced(np.stack([objects(item.cells) for item in items]), promoted(items))


def fresh(array: Array) -> Traced:
    """A new array, which may be written to."""
    value = lift(array)
    return Traced(value.cells.astype(object), value.types)


def objects(cells: Any) -> Array:
    return np.asarray(cells, dtype=object)


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def storage(cells: Array) -> Array | None:
    """The array whose elements these are, if traced code can write to it."""
    while isinstance(cells.base, np.ndarray):
        cells = cells.base
    return cells if cells.dtype == object and cells.flags.writeable else None


def result(cells: Any, types: Types | type) -> Any:
    """A number that is known is an ordinary one again."""
    value = Traced(cells, types)
    return known(value) if not value.is_array and is_known(value) else value


def is_known(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(is_known, value))
    if not isinstance(value, Traced):
        return True
    if len(value.types) > 1 or not value.is_array:
        return len(value.types) == 1 and type(value.cells) is not Node
    return value.cells.dtype != object or Node not in map(type, value.cells.flat)


def known(value: Any) -> Any:
    """The real thing, for a value that `is_known`. An array is a read-only copy."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(known, value))
    if not isinstance(value, Traced):
        return value
    if value.is_array:
        return read_only(value.cells.astype(float, copy=False).astype(value.type, copy=False))
    return value.type(value.cells)


def each(function: Callable[..., Cell], *cells: Any) -> Any:
    """Apply a function of cells, with broadcasting."""
    if not any(isinstance(part, np.ndarray) for part in cells):
        return function(*cells)
    if np.broadcast(*cells).size + len(current.get().graph.nodes) > MOST_NODES:
        raise Untraceable("it is too long")
    return np.frompyfunc(function, len(cells), 1)(*cells)


def numpy_types(value: Traced) -> Types:
    return promoted([value])


def promoted(values: Sequence[Traced]) -> Types:
    """The types of an array that is made of these."""

    def pair(a: Types, b: Types) -> Types:
        types: Types = {}
        for (first, when), (second, and_when) in product(a.items(), b.items()):
            kind = np.promote_types(first, second).type
            types[kind] = either(types.get(kind, 0.0), both(when, and_when))
        return dict.fromkeys(types, 1.0) if len(types) == 1 else types

    return reduce(pair, (value.types for value in values), {np.bool: 1.0})


def select(condition: Cell, yes: Traced, no: Traced) -> Traced:
    """For two numbers, or two arrays of one shape."""
    kinds = {kind: 0.0 for side in (yes, no) for kind in side.types}
    types = {k: boolean_where(condition, *(s.types.get(k, 0.0) for s in (yes, no))) for k in kinds}
    choose = boolean_where if all(letter(kind) == "b" for kind in kinds) else where
    cells = each(partial(choose, condition), yes.cells, no.cells)
    return Traced(objects(cells) if yes.is_array else cells, types)


def by_type(function: Callable[..., Traced], *values: Traced) -> Traced:
    """Apply a function that needs each value to have one type, for each that it may have."""
    if all(len(value.types) == 1 for value in values):
        return function(*values)
    found = None
    for choice in product(*(value.types.items() for value in values)):
        condition = reduce(both, (when for _, when in choice))
        if type(condition) is Node or condition:
            with current.get().within(condition):
                typed = (Traced(v.cells, kind) for v, (kind, _) in zip(values, choice, strict=True))
                new = function(*typed)
            found = new if found is None else select(condition, new, found)
    assert found is not None
    return found


def fitted(cell: Cell, kind: type) -> Cell:
    """The result of arithmetic on doubles, as a value of this type."""
    if kind is np.float32:
        return op("float32", cell)
    if letter(kind) != "i":
        return cell
    if kind in (int, np.int64):
        defer_if(op("less", LARGEST_INTEGER, op("absolute", cell)))
    else:
        limits: Any = np.iinfo(kind)
        defer_if(either(cell < limits.min, cell > min(limits.max, LARGEST_INTEGER)))
    return cell + 0.0  # an integer has no negative zero


def cast(value: Traced, kind: type, raises: bool = False) -> Traced:
    """As `astype`. For NaN and infinity `int` raises, where NumPy's result is its own affair."""

    def convert(typed: Traced) -> Traced:
        source, target = letter(typed.type), letter(kind)
        if typed.type is kind or source == "b" or kind in (float, np.float64):
            return Traced(typed.cells, kind)
        if target == "b":
            return Traced(each(truth, typed.cells), kind)
        cells = each(whole, typed.cells) if (source, target) == ("f", "i") else typed.cells
        return Traced(each(partial(fitted, kind=kind), cells), kind)

    def whole(cell: Cell) -> Cell:
        (undefined_if if raises else defer_if)(either(op("isnan", cell), op("isinf", cell)))
        return op("trunc", cell)

    cells = by_type(convert, value).cells
    return Traced(objects(cells) if value.is_array and not value.shape else cells, kind)
