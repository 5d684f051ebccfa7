"""What a traced function sees in place of NumPy, `math`, `self` and its other surroundings.

It may read them but not change them, and whatever could act on the outside is unusable.
"""

import dis
import math
import numbers
from enum import Enum
from functools import partial, reduce
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from models.kernels.rewrite import blank_copy, fill_in, is_own
from models.kernels.symbols import Symbol, Symbols, Untraceable, as_float, is_float, where
from tasks.fingerprint import is_users
from tasks.settings import Array

_LIBRARIES = np, np.linalg, math
_UNCHANGING = type(None), numbers.Number, np.generic, str, Enum, range, slice, type(np.r_)
_NUMPY_NAMES = {"pow": "power"} | {f"a{f}": f"arc{f}" for f in ("sin", "cos", "tan", "tan2")}


class View:
    """An object whose attributes are stand-ins, and cannot be set."""

    __slots__ = ("_object", "_stand_ins")

    def __init__(self, original: Any, stand_ins: "StandIns") -> None:
        self._object, self._stand_ins = original, stand_ins

    def __getattr__(self, name: str) -> Any:
        return self._stand_ins(getattr(self._object, name))

    def __bool__(self) -> bool:
        return bool(self._object)

    def __eq__(self, other: Any) -> bool:
        return bool(self._object == getattr(other, "_object", other))


def _refuse(*arguments: Any) -> Any:
    raise Untraceable("it uses or changes something outside itself")


class FixedList(list[Any]):
    append = extend = insert = pop = remove = clear = reverse = _refuse
    sort = __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse  # type: ignore[assignment]


class Unusable:
    __getattribute__ = __bool__ = __eq__ = __call__ = _refuse


class StandIns:
    def __init__(self, task: Any, function: FunctionType) -> None:
        self.task, self.first = task, function
        self.made: dict[int, tuple[Any, Any]] = {}  # by id, so that `is` gives what it did

    def __call__(self, value: Any) -> Any:
        if isinstance(value, _UNCHANGING):
            return value
        if id(value) not in self.made:
            self.made[id(value)] = value, self.make(getattr(value, "py_func", value))
        return self.made[id(value)][1]

    def make(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return _read_only(value)
        if isinstance(value, list):
            return FixedList(map(self, value))
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(self, value))
        if isinstance(value, dict):
            return MappingProxyType({key: self(item) for key, item in value.items()})
        if isinstance(value, MethodType):
            return partial(self(value.__func__), self(value.__self__))
        if stand_in := _from_library(value):
            return stand_in
        if isinstance(value, FunctionType):
            usable = is_own(value, self.first) and _keeps_to_itself(value)
            return self.function(value) if usable else Unusable()
        if isinstance(value, ModuleType):
            own = value in _LIBRARIES or is_users(value.__name__) or value.__name__ == "tasks"
        else:
            own = is_own(value if isinstance(value, type) else type(value), self.first)
        return View(value, self) if own else Unusable()

    def function(self, original: FunctionType) -> FunctionType:
        def parent() -> View:
            cell = (original.__closure__ or ())[original.__code__.co_freevars.index("__class__")]
            return View(super(cell.cell_contents, self.task), self)

        copy = blank_copy(original)
        self.made[id(original)] = original, copy
        for name, stand_in in (_BUILT_IN | {"super": parent}).items():
            copy.__globals__.setdefault(name, stand_in)
        fill_in(copy, original, self)
        return copy


def _keeps_to_itself(function: FunctionType) -> bool:
    """Whether it sets no outer variable, imports nothing and catches no exception."""
    return not any(
        op.opname in ("STORE_GLOBAL", "IMPORT_NAME", "PUSH_EXC_INFO")
        or (op.opname == "STORE_DEREF" and op.argval in function.__code__.co_freevars)
        for op in dis.get_instructions(function)
    )


def _read_only(array: Array) -> Array:
    return np.broadcast_to(array, array.shape, subok=True)


def _from_library(value: Any) -> Any:
    name = getattr(value, "__name__", None)
    if not (isinstance(name, str) and any(vars(m).get(name) is value for m in _LIBRARIES)):
        return None
    if isinstance(value, ModuleType):
        return None
    if value is np.float64:
        return as_float
    if vars(math).get(name) is value:
        return partial(_call_math, value, vars(np).get(_NUMPY_NAMES.get(name, name)))
    return value if isinstance(value, np.ufunc | type) else partial(_call_numpy, value)


def _call_math(function: Any, ufunc: Any, *values: Any) -> Any:
    alike = isinstance(ufunc, np.ufunc) and ufunc.nin == len(values) and ufunc is not np.remainder
    return ufunc(*values) if alike and _symbolic(values) else function(*values)


def _call_numpy(function: Any, *values: Any, **options: Any) -> Any:
    """Its results can always take symbols, as `np.zeros(n)` must."""
    if options.get("dtype") and is_float(options["dtype"]):
        options["dtype"] = None if _symbolic(values) else float
    if _symbolic([*values, *options.values()]):
        result = _SPECIAL.get(function, function)(*values, **options)
    else:
        result = function(*map(_plain, values), **options)
    takes_symbols = isinstance(result, np.ndarray) and result.dtype in (float, object)
    return np.asarray(result, object).view(Symbols) if takes_symbols else result


def _symbolic(value: Any) -> bool:
    if isinstance(value, list | tuple | Symbols):
        return any(map(_symbolic, value.flat if isinstance(value, Symbols) else value))
    return isinstance(value, Symbol)


def _plain(value: Any) -> Any:
    return _read_only(np.array(value.tolist())) if isinstance(value, Symbols) else value


def _solve(a: Any, b: Any) -> Any:
    """Gaussian elimination, in which the larger pivot is chosen without a branch."""
    rows = np.column_stack([a, b]).astype(object).view(Symbols)
    n = len(rows)
    for j in range(n):
        for i in range(j + 1, n):
            rows[[j, i]] = _where(abs(rows[i, j]) > abs(rows[j, j]), rows[[i, j]], rows[[j, i]])
        rows[j, j:] = rows[j, j:] / rows[j, j]
        for i in sorted({*range(n)} - {j}):
            rows[i, j:] = rows[i, j:] - rows[i, j] * rows[j, j:]
    return rows[:, n:].reshape(np.shape(b))


def _where(*parts: Any) -> Any:
    return np.frompyfunc(where, 3, 1)(*(np.asarray(part, object) for part in parts))


def _extreme(beats: Any, *values: Any) -> Any:
    """Python's `min` or `max`."""
    items = values if len(values) > 1 else values[0]
    return reduce(lambda held, other: where(beats(other, held), other, held), items)


_SPECIAL: dict[Any, Any] = {
    np.where: _where,
    np.clip: lambda a, low, high: np.asarray(a, object).view(Symbols).clip(low, high),
    np.linalg.solve: _solve,
    np.linalg.inv: lambda a: _solve(a, np.eye(len(a))),
}
_BUILT_IN = {
    "float": as_float,
    "min": partial(_extreme, np.less),
    "max": partial(_extreme, np.greater),
}
_BUILT_IN |= dict.fromkeys(["print", "open", "isinstance", "type", "setattr"], Unusable())
