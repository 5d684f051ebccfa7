"""What a traced function sees in place of NumPy, `math`, `self` and its other surroundings.

It may read them but not change them, and whatever could act on the outside is unusable.
"""

import dataclasses
import dis
import numbers
from enum import Enum, EnumType
from functools import partial
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from models.kernels import library
from models.kernels.rewrite import blank_copy, fill_in, is_own
from models.kernels.symbols import LONGEST_TAPE, Symbol, Symbols, Untraceable
from tasks.fingerprint import is_users

_AS_THEY_ARE = type(None), numbers.Number, np.generic, str, Enum, EnumType, range, slice
_AS_THEY_ARE += type(np.r_), Symbol, Symbols  # type: ignore[assignment]


class View:
    """An object whose attributes are stand-ins, and cannot be set."""

    __slots__ = ("_object", "_stand_ins")

    def __init__(self, original: Any, stand_ins: "StandIns") -> None:
        self._object, self._stand_ins = original, stand_ins

    def __getattr__(self, name: str) -> Any:
        return self._stand_ins(getattr(self._object, name))

    def __call__(self, *values: Any, **options: Any) -> Any:
        if not isinstance(self._object, type):
            return self._stand_ins(self._object.__call__)(*values, **options)
        record = dataclasses.is_dataclass(self._object) or issubclass(self._object, tuple)
        if not record or hasattr(self._object, "__post_init__"):
            _refuse()
        return self._stand_ins(self._object(*values, **options))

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
        if isinstance(value, _AS_THEY_ARE):
            return value
        if id(value) not in self.made:
            self.made[id(value)] = value, self.make(getattr(value, "py_func", value))
        return self.made[id(value)][1]

    def make(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            small = value.dtype == float and value.size < LONGEST_TAPE  # a copy may get symbols
            return library.read_only(library.as_symbols(value) if small else value)
        if isinstance(value, list):
            return FixedList(map(self, value))
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(self, value))
        if isinstance(value, dict):
            return MappingProxyType({key: self(item) for key, item in value.items()})
        if isinstance(value, MethodType):
            return partial(self(value.__func__), self(value.__self__))
        if stand_in := library.stand_in(value):
            return stand_in
        if isinstance(value, FunctionType):
            usable = is_own(value, self.first) and _keeps_to_itself(value)
            return self.function(value) if usable else Unusable()
        if isinstance(value, ModuleType):
            own = value in library.MODULES or is_users(value.__name__) or value.__name__ == "tasks"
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


_BUILT_IN = library.BUILT_IN | dict.fromkeys(
    ["print", "open", "isinstance", "type", "setattr"], Unusable()
)
