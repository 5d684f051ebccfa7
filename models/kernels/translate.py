"""Make a task's plain methods, its helpers and its `self` understood by Numba."""

import inspect
import math
import numbers
from collections.abc import Callable, Iterator
from functools import cache
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload_method, register_jitable, register_model
from numba.np.arrayobj import populate_array

from models.kernels import elementary
from models.kernels.faithful import Faithful
from models.kernels.jit import ARITHMETIC
from models.kernels.rewrite import blank_copy, fill_in, is_own
from models.kernels.vectors import pack, vector_type
from tasks import maths
from tasks.fingerprint import fingerprint, is_users, names_in
from tasks.settings import Array

LARGEST_VECTOR = 256  # above this many numbers, unrolled code takes too long to compile
_OPTIONS = ARITHMETIC | {"forceinline": True, "boundscheck": True}


class Layout(NamedTuple):
    """How a value lies in a flat array. It holds no numbers, so a new mass compiles nothing."""

    kind: str  # "float64", "int64", "bool", "constant", "method" or "object"
    detail: Any  # a shape, the constant, the function, or (name, Layout) pairs


def flatten(task: Any, methods: tuple[str, ...]) -> tuple[Layout, Array]:
    """Every attribute that these methods may read, as a layout and eight-byte slots."""
    slots = [np.zeros(0)]
    layout = _flatten(task, set(methods), slots, depth=0)
    assert layout is not None
    return layout, np.concatenate(slots)


def _flatten(value: Any, names: set[str], slots: list[Array], depth: int) -> Layout | None:
    if value is None or isinstance(value, str):
        return Layout("constant", value)
    if inspect.ismethod(value):
        return Layout("method", value.__func__)
    if isinstance(value, FunctionType):
        return None
    plain_sequence = isinstance(value, tuple | list) and not hasattr(value, "_fields")
    if plain_sequence or isinstance(value, numbers.Real | np.generic | np.ndarray):
        try:
            array = np.asarray(value)
        except ValueError:  # ragged
            return None
        kind = {"f": "float64", "i": "int64", "u": "int64", "b": "bool"}.get(array.dtype.kind)
        if kind is None:
            return None
        data = array.astype(kind).tobytes()
        slots.append(np.frombuffer(data + bytes(-len(data) % 8)))
        return Layout(kind, array.shape)
    if depth > 2:
        return None
    names = _mentioned(value, names)
    found = [(name, getattr(value, name)) for name in sorted(names) if hasattr(value, name)]
    fields = [(name, _flatten(item, names, slots, depth + 1)) for name, item in found]
    return Layout("object", tuple((name, layout) for name, layout in fields if layout))


def _mentioned(value: Any, names: set[str]) -> set[str]:
    """These names, and all that the value's methods of these names lead on to."""
    names, waiting = set(names), list(names)
    while waiting:
        function = getattr(type(value), waiting.pop(), None)
        if isinstance(function, FunctionType):
            new = set(names_in(function.__code__)) - names
            waiting += new
            names |= new
    return {name for name in names if not name.startswith("__")}


@register_jitable(**_OPTIONS)
def _clip(x: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(x, low), high)


_FAST = {"sin": elementary.sin, "cos": elementary.cos, "exp": elementary.exp}


@cache
def _stand_in(module: ModuleType, vectorised: bool) -> ModuleType:
    """NumPy or math, with the functions swapped that Numba lacks or cannot vectorise."""
    copy = ModuleType(f"{module.__name__}_{vectorised}")
    vars(copy).update(vars(module), __name__=copy.__name__, clip=_clip)
    vars(copy).update(_FAST if vectorised else {})
    return copy


class Translator:
    """Translates for one of two styles: register vectors (vectorised) or NumPy arrays."""

    def __init__(self, layout: Layout, vectorised: bool) -> None:
        self.layout, self.vectorised = layout, vectorised
        self.options = _OPTIONS | {"pipeline_class": Faithful}
        if not vectorised:  # the last resort, so it rounds as Python does
            self.options["fastmath"] = False
        self._copies: dict[Any, Any] = {}
        self._types: dict[Layout, Any] = {}

    def function(self, original: Any) -> Any:
        """A copy that Numba can call, whose helpers are such copies too."""
        if original not in self._copies:
            copy = blank_copy(original)
            copy.__qualname__ += f"_{fingerprint(original)}"  # cached namesakes must not collide
            self._copies[original] = copy
            fill_in(copy, original, lambda value: self._global(value, original))
            register_jitable(**self.options)(copy)
        return self._copies[original]

    def _global(self, value: Any, user: FunctionType) -> Any:
        if value is np or value is math:
            return _stand_in(value, self.vectorised)
        for module in np, math:
            name = getattr(value, "__name__", None)
            if isinstance(name, str) and vars(module).get(name) is value:
                return getattr(_stand_in(module, self.vectorised), name)
        if isinstance(value, ModuleType) and is_users(value.__name__):  # as in water.drag(x)
            copy = ModuleType(f"{value.__name__}_{len(self._copies)}")
            for name in vars(value).keys() & names_in(user.__code__):
                part = vars(value)[name]
                setattr(copy, name, part if part is value else self._global(part, user))
            return copy
        if value is maths.vector:
            return value if self.vectorised else self.function(value)
        own = isinstance(value, FunctionType) and is_own(value, user)
        return self.function(value) if own else value

    def loader(self) -> Callable[..., Any]:
        """A compiled function from the address of the slots to `self`."""
        kind = self._type(self.layout)

        @intrinsic
        def load(typing: Any, address: Any) -> Any:
            def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                position = [0]

                def take(size: int) -> Any:
                    position[0] += size + -size % 8
                    offset = ir.IntType(64)(position[0] - size - -size % 8)
                    return builder.gep(values[0], [offset])

                return self._load(context, builder, self.layout, take)

            return kind(address), emit

        return load

    def _fields(self, layout: Layout) -> Iterator[tuple[str, Layout]]:
        return ((name, part) for name, part in layout.detail if part.kind != "method")

    def _type(self, layout: Layout) -> Any:
        kind, detail = layout
        if kind == "constant":
            return types.none if detail is None else types.unicode_type
        if kind == "object":
            if layout not in self._types:
                self._types[layout] = self._object_type(layout)
            return self._types[layout]
        number = getattr(types, kind)
        if self.vectorised and kind == "float64" and 0 < math.prod(detail) <= LARGEST_VECTOR:
            return vector_type(*detail)
        return types.Array(number, len(detail), "C", readonly=True) if detail else number

    def _object_type(self, layout: Layout) -> Any:
        fields = dict(self._fields(layout))
        own_type = type("Self", (types.NamedTuple,), {})  # so that its methods are its alone
        register_model(own_type)(models.TupleModel)
        for name, part in layout.detail:
            if part.kind == "method":
                self._add_method(own_type, name, part.detail)
        record = type(f"Self{id(own_type)}", (), {"_fields": tuple(fields)})
        return own_type([self._type(part) for part in fields.values()], record)

    def _add_method(self, own_type: type, name: str, function: FunctionType) -> None:
        def choose(*arguments: Any, **keywords: Any) -> Any:
            return self.function(function)

        choose.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        overload_method(own_type, name, jit_options=self.options, strict=False)(choose)

    def _load(self, context: Any, builder: Any, layout: Layout, take: Callable[[int], Any]) -> Any:
        kind, detail = self._type(layout), layout.detail
        if layout.kind == "constant":
            return context.get_constant_generic(builder, kind, detail)
        if layout.kind == "object":
            parts = [self._load(context, builder, part, take) for _, part in self._fields(layout)]
            return context.make_tuple(builder, kind, parts)
        number, width = getattr(types, layout.kind), np.dtype(layout.kind).itemsize
        memory = take(width * math.prod(detail))
        memory = builder.bitcast(memory, context.get_data_type(number).as_pointer())
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder)
            strides = [width * math.prod(detail[axis + 1 :]) for axis in range(len(detail))]
            shape, strides = ([cgutils.intp_t(n) for n in part] for part in (detail, strides))
            populate_array(array, memory, shape, strides, cgutils.intp_t(width), None)
            return array._getvalue()
        loaded = np.empty(math.prod(detail), dtype=object)
        for i in range(len(loaded)):
            loaded[i] = context.unpack_value(builder, number, cgutils.gep(builder, memory, i))
        return pack(context, builder, loaded.reshape(detail).tolist(), kind)
