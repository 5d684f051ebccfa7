"""A short vector that lives in registers and does NumPy's arithmetic.

Numba's arrays are allocated on the heap, and its tuples have no arithmetic. With this type,
`x + dt * (A @ x)` compiles to straight-line code that vectorises across a block's columns.
"""

import operator
from collections import namedtuple
from functools import cache, reduce
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, overload, register_model

from tasks.maths import vector


class Vector(types.NamedUniTuple):
    """A named tuple underneath, because `+` joins plain ones."""


register_model(Vector)(models.UniTupleModel)


@cache
def vector_type(*shape: int) -> Any:
    """Floats of this shape: a matrix is a vector of rows."""
    if not shape:
        return types.float64
    fields = namedtuple("Vector", [f"x{i}" for i in range(shape[0])])  # type: ignore[misc]
    return Vector(vector_type(*shape[1:]), shape[0], fields)


def _shape(kind: Any) -> tuple[int, ...] | None:
    if isinstance(kind, types.Float | types.Integer | types.Boolean):
        return ()
    if isinstance(kind, Vector):
        return (kind.count, *(_shape(kind.dtype) or ()))
    return None


def floats(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """The value as nested Python lists of LLVM floats."""
    if isinstance(kind, types.BaseTuple):
        items = cgutils.unpack_tuple(builder, value, len(kind))
        return [floats(context, builder, *pair) for pair in zip(items, kind, strict=True)]
    return context.cast(builder, value, kind, types.float64)


def pack(context: Any, builder: Any, numbers: Any, kind: Any) -> Any:
    """Nested lists of LLVM floats as a value of this type."""
    if not isinstance(numbers, list):
        return numbers
    return context.make_tuple(
        builder, kind, [pack(context, builder, f, kind.dtype) for f in numbers]
    )


def _define(operation: Any, result_shape: Any, compute: Any) -> None:
    """Teach Numba a binary operation in which at least one side is a Vector."""

    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            shapes = [_shape(kind) for kind in arguments]
            if None in shapes or not any(shapes) or (shape := result_shape(*shapes)) is None:
                return None
            return vector_type(*shape)(*arguments)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = (floats(context, builder, *p) for p in zip(values, signature.args, strict=True))
        return pack(context, builder, compute(context, builder, a, b), signature.return_type)

    for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(operation, *pair)(emit)


def _define_elementwise(operation: Any) -> None:
    def compute(context: Any, builder: Any, a: Any, b: Any) -> Any:
        if not isinstance(a, list) and not isinstance(b, list):
            scalar = context.get_function(operation, types.float64(types.float64, types.float64))
            return scalar(builder, (a, b))
        size = len(a if isinstance(a, list) else b)
        a, b = (side if isinstance(side, list) else [side] * size for side in (a, b))
        return [compute(context, builder, *pair) for pair in zip(a, b, strict=True)]

    _define(operation, lambda a, b: (a or b) if a == b or not (a and b) else None, compute)


def _product_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...] | None:
    fits = a and b and a[-1] == b[0] and len(a) + len(b) <= 3
    return a[:-1] + b[1:] if fits else None


def _product(context: Any, builder: Any, a: Any, b: Any) -> Any:
    if isinstance(a[0], list):
        return [_product(context, builder, row, b) for row in a]
    if isinstance(b[0], list):
        return [_product(context, builder, a, column) for column in zip(*b, strict=True)]
    return reduce(builder.fadd, map(builder.fmul, a, b))


# No in-place forms: `x += 1` also changes x's other names, which only an array can do.
for _operation in operator.add, operator.sub, operator.mul, operator.truediv, operator.pow:
    _define_elementwise(_operation)
_define(operator.matmul, _product_shape, _product)


@overload(operator.neg, jit_options={"forceinline": True}, strict=False)
def _negative(a: Any) -> Any:
    return (lambda a: -1.0 * a) if isinstance(a, Vector) else None


@intrinsic
def _as_vector(typing: Any, coordinates: Any) -> Any:
    kind = vector_type(len(coordinates))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return pack(context, builder, floats(context, builder, values[0], coordinates), kind)

    return kind(coordinates), emit


@overload(vector, jit_options={"forceinline": True}, strict=False)
def _vector(*coordinates: Any) -> Any:
    return lambda *coordinates: _as_vector(coordinates)
