"""Matrices whose sizes are known when compiling, so that they can stay in registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from numba.np.arrayobj import populate_array

from models.kernels.jit import inline
from tasks.settings import Array

LARGEST_SIDE = 8  # beyond this, BLAS is faster than unrolled loops


@intrinsic
def new(typing: Any, shape: Any) -> Any:
    """Like `np.empty`, but on the caller's stack. No side may exceed LARGEST_SIDE."""
    kind = types.Array(types.float64, len(shape), "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sides, eight = cgutils.unpack_tuple(builder, arguments[0]), cgutils.intp_t(8)
        memory = cgutils.alloca_once(builder, ir.DoubleType(), LARGEST_SIDE ** len(sides))
        strides = [builder.mul(side, eight) for side in sides[1:]] + [eight]
        array = context.make_array(kind)(context, builder)
        populate_array(array, memory, sides, strides, eight, None)
        return array._getvalue()

    return (kind(shape), emit) if len(shape) <= 2 else None


@inline
def multiply(a: Array, b: Array, out: Array) -> None:
    """Like `np.dot`. With the rows outermost, LLVM would vectorise it by slow scatters."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = a[i, 0] * b[0, j]
    for m in range(1, b.shape[0]):
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                out[i, j] += a[i, m] * b[m, j]


@register_jitable(_nrt=True)
def blas(a: Array, b: Array, out: Array) -> None:
    """`np.dot` for the matrices that are not small."""
    np.dot(a, b, out)


@inline
def assign(target: Array, source: Array, size: int) -> None:
    """`target[:] = source`, given a size that the compiler knows."""
    for i in range(size):
        target.flat[i] = source.flat[i]
