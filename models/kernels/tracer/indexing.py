"""Reading and writing parts of traced arrays, and look-ups by an index that is traced."""

import operator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from models.kernels.graph import Cell, Node, both, negation, op, where
from models.kernels.tracer.paths import Untraceable, current, defer_if
from models.kernels.tracer.values import (
    Traced,
    by_type,
    cast,
    each,
    is_known,
    is_number,
    known,
    letter,
    lift,
    objects,
    read_only,
    result,
    storage,
)
from tasks.settings import Array


def in_range(index: Cell, size: int) -> Cell:
    """From 0 to size - 1, where a negative index counts from the end."""
    defer_if(negation(both(index >= -size, index < size)))
    return where(index < 0, index + size, index)


def branch_on(index: Cell, size: int) -> int:
    """Each position is a branch of its own, found by bisection."""
    position, low, high = in_range(index, size), 0, size
    while (middle := (low + high) // 2) > low:
        low, high = (low, middle) if current.get().decide(position < middle) else (middle, high)
    return low


class Window(NamedTuple):
    """A slice such as `t : t + 4`, whose length is known."""

    start: Cell
    length: int

    def first(self, size: int) -> Cell:
        defer_if(negation(both(self.start >= 0, self.start <= size - self.length)))
        return self.start


def window(part: Any) -> Any:
    """The part of an index as a `Window`, if it is one."""
    if not (isinstance(part, slice) and part.step is None):
        return part
    if not (isinstance(part.start, Traced) and isinstance(part.stop, Traced)):
        return part
    start, stop = part.start.as_integer().cells, part.stop.as_integer().cells
    (base, low), (same, high) = _offset(start), _offset(stop)
    return Window(start, int(high - low)) if base is same and high > low else part


def _offset(cell: Cell) -> tuple[Cell, float]:
    """An integer as another, plus one that is known."""
    if type(cell) is Node and cell.name in ("add", "subtract") and is_number(cell.operands[1]):
        base, offset = _offset(cell.operands[0])
        return base, op(cell.name, offset, cell.operands[1])
    return cell, 0.0


def _settled(part: Any) -> Any:
    """One part of an index as NumPy takes it, unless it is a traced integer."""
    if isinstance(part, Window):
        return part
    if isinstance(part, slice):
        ends = (part.start, part.stop, part.step)
        return slice(*(None if end is None else operator.index(end) for end in ends))
    if is_known(part):
        return known(part)
    part = lift(part)
    kinds = set(map(letter, part.types))
    if kinds == {"i"} or letter(part.type) == "i":
        return part
    if letter(part.type) != "b":
        raise IndexError("an index must be an integer")
    return np.array(each(current.get().decide, part.cells), dtype=bool)  # the shape depends on it


def _positions(shape: tuple[int, ...], parts: list[Any]) -> Any:
    """Where the elements that an index picks lie in the flat array, as cells."""
    size, traced = int(np.prod(shape)), [isinstance(part, Traced | Window) for part in parts]
    if any(np.asarray(p).dtype == bool for p, t in zip(parts, traced, strict=True) if not t):
        raise Untraceable("it indexes by a mask and a traced integer at once")
    plain = [np.zeros(p.shape, int)[()] if isinstance(p, Traced) else p for p in parts]
    plain = [slice(p.length) if isinstance(p, Window) else p for p in plain]
    first, offsets = np.arange(size).reshape(shape)[tuple(plain)], list[Any]()
    axes = [i for i, part in enumerate(parts) if part is not None]
    for i in np.flatnonzero(traced).tolist():
        after_ellipsis = any(part is Ellipsis for part in parts[:i])
        axis = axes.index(i) + (len(shape) - len(axes)) * after_ellipsis
        stride = float(np.prod(shape[axis + 1 :]))
        if isinstance(parts[i], Window):
            offsets.append(parts[i].first(shape[axis]) * stride)
            continue
        offset = each(partial(in_range, size=shape[axis]), parts[i].cells) * stride
        if parts[i].shape:  # NumPy says which of its elements goes where
            numbered = np.arange(offset.size).reshape(offset.shape)
            along = np.arange(offset.size).reshape(-1, *[1] * (len(shape) - axis - 1))
            spread = np.broadcast_to(along, (*shape[:axis], offset.size, *shape[axis + 1 :]))
            offset = offset.reshape(-1)[spread[(*plain[:i], numbered, *plain[i + 1 :])]]
        offsets.append(offset)
    return each(lambda start, *more: reduce(operator.add, more) + float(start), first, *offsets)


def pick(flat: Array, position: Cell) -> Cell:
    if type(position) is not Node:
        return flat[int(position) % len(flat)]
    if flat.dtype != object:
        return position.graph.look_up(flat, position)
    if all(type(cell) is Node and cell.name == "parameter" for cell in flat):
        numbers = np.array([cell.detail for cell in flat], float)
        return position.graph.parameter(position.graph.look_up(numbers, position))
    found = flat[0]
    for k in range(1, len(flat)):
        found = where(op("equal", position, k), flat[k], found)
    return found


def _parts(index: Any, windows: bool = False) -> list[Any]:
    parts = index if isinstance(index, tuple) else (index,)
    return [_settled(window(part) if windows else part) for part in parts]


def get(array: Traced, index: Any) -> Any:
    fixed = storage(array.cells) is None
    parts = _parts(index, windows=fixed)
    if not any(isinstance(part, Traced | Window) for part in parts):
        cells = array.cells[tuple(parts)]
        if isinstance(cells, np.ndarray) and not np.may_share_memory(cells, array.cells):
            cells = cells.astype(object)
        return result(cells if isinstance(cells, np.ndarray | Node) else float(cells), array.types)
    flat = array.cells.reshape(-1)
    flat = flat.astype(float, copy=False) if is_known(Traced(read_only(flat), float)) else flat
    cells = each(partial(pick, flat), _positions(array.shape, parts))
    copies = any(np.ndim(getattr(p, "cells", p)) for p in parts if not isinstance(p, Window))
    if isinstance(cells, np.ndarray) and not copies:
        if not fixed:  # a view, which later writes must show in
            return get(array, tuple(p.__index__() if isinstance(p, Traced) else p for p in parts))
        cells.flags.writeable = False
    return result(cells, array.types)


def put(array: Traced, index: Any, value: Any) -> None:
    if not array.cells.flags.writeable:
        raise Untraceable("it changes an array outside itself")
    new = lift(value)
    new = by_type(lambda like: cast(new, like.type), Traced(0.0, array.types))
    cells = new.cells.astype(object)[()] if new.is_array else new.cells
    is_mask = isinstance(index, Traced) and set(index.types) == {np.bool}
    if is_mask and index.shape == array.shape and not new.shape:  # so no shape depends on it
        array.cells[...] = each(where, index.cells, cells, array.cells)
        return
    parts = _parts(index)
    if not any(isinstance(part, Traced) for part in parts):
        if new.shape and not isinstance(array.cells[tuple(parts)], np.ndarray):
            raise ValueError("an element of an array is set to a sequence")
        array.cells[tuple(parts)] = cells
        return
    positions = objects(_positions(array.shape, parts))
    numbers = np.arange(array.cells.size, dtype=float).reshape(array.shape)
    written = np.broadcast_to(objects(cells).copy(), positions.shape)
    for position, cell in zip(positions.flat, written.flat, strict=True):
        here = each(partial(op, "equal"), position, numbers)
        array.cells[...] = each(where, here, cell, array.cells)


Traced.define(getitem=get, setitem=put)
