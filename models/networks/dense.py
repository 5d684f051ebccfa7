"""Single-precision matrix products for small layers, where a call to BLAS costs too much.

Matrices are flat arrays, and their rows are padded to a multiple of 16 numbers.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from models.kernels.jit import called, inline
from tasks.settings import Array

_FEATURES = (
    binding.get_host_cpu_features().flatten()
    if config.CPU_FEATURES is None
    else config.CPU_FEATURES
)
# A tile of the product stays in registers: 6 rows by this many columns, which fills them.
TILE_ROWS, TILE_COLUMNS = 6, 64 if "+avx512f" in _FEATURES else 16


@inline
def padded(n: int) -> int:
    return (n + 15) // 16 * 16


def aligned_zeros(*shape: int) -> Array:
    """Single precision, starting on a cache line."""
    memory = np.zeros(math.prod(shape) + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


single, word = ir.FloatType(), ir.IntType(64)
lanes, lane_numbers = ir.VectorType(single, 16), ir.VectorType(ir.IntType(32), 16)


def _at(builder: Any, address: Any, kind: Any, *terms: tuple[Any, Any]) -> Any:
    """A pointer to the number at address + count step + ..."""
    pointer = builder.inttoptr(address, single.as_pointer())
    for count, step in terms:
        count, step = (word(n) if isinstance(n, int) else n for n in (count, step))
        pointer = builder.gep(pointer, [builder.mul(count, step)])
    return builder.bitcast(pointer, kind.as_pointer())


def _tile(rows: int, columns: int) -> Any:
    """c[rows, columns] = bias + a b, given addresses and strides."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, a_down, a_across, b, bias, c, stride, inner = arguments
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(lanes, [lanes] * 3), "llvm.fmuladd.v16f32"
        )
        at, across = partial(_at, builder), range(columns // 16)
        start = [builder.load(at(bias, lanes, (j, 16)), align=4) for j in across]
        sums = [[cgutils.alloca_once_value(builder, value) for value in start] for _ in range(rows)]
        with cgutils.for_range(builder, inner) as loop:
            right = [
                builder.load(at(b, lanes, (loop.index, stride), (j, 16)), align=4) for j in across
            ]
            for i in range(rows):
                number = builder.load(at(a, single, (i, a_down), (loop.index, a_across)))
                left = builder.insert_element(lanes(ir.Undefined), number, word(0))
                left = builder.shuffle_vector(left, left, lane_numbers([0] * 16))
                for total, other in zip(sums[i], right, strict=True):
                    builder.store(builder.call(fused, [left, other, builder.load(total)]), total)
        for i in range(rows):
            for j in across:
                builder.store(builder.load(sums[i][j]), at(c, lanes, (i, stride), (j, 16)), align=4)
        return context.get_dummy_value()

    @intrinsic
    def tile(
        typing: Any,
        a: Any,
        down: Any,
        across: Any,
        b: Any,
        bias: Any,
        c: Any,
        stride: Any,
        inner: Any,
    ) -> Any:
        return types.none(*[types.int64] * 8), emit

    return tile


_full, _narrow = _tile(TILE_ROWS, TILE_COLUMNS), _tile(TILE_ROWS, 16)
_one_row, _one_narrow_row = _tile(1, 64), _tile(1, 16)


@called
def product(
    a: Array, down: int, across: int, b: Array, bias: Array, c: Array, shape: tuple[int, int, int]
) -> None:
    """c = bias + a b, of shape (rows, inner, padded columns), with a[i, k] at i down + k across."""
    rows, inner, columns = shape
    at_a, at_b = np.int64(a.ctypes.data), np.int64(b.ctypes.data)
    at_bias, at_c = np.int64(bias.ctypes.data), np.int64(c.ctypes.data)
    tiled = rows - rows % TILE_ROWS
    j = 0
    while j < columns and tiled:
        wide = columns - j >= TILE_COLUMNS
        for i in range(0, tiled, TILE_ROWS):
            left, out = at_a + 4 * i * down, at_c + 4 * (i * columns + j)
            if wide:
                _full(left, down, across, at_b + 4 * j, at_bias + 4 * j, out, columns, inner)
            else:
                _narrow(left, down, across, at_b + 4 * j, at_bias + 4 * j, out, columns, inner)
        j += TILE_COLUMNS if wide else 16
    j = 0
    while j < columns and tiled < rows:
        wide = columns - j >= 64
        for i in range(tiled, rows):
            left, out = at_a + 4 * i * down, at_c + 4 * (i * columns + j)
            if wide:
                _one_row(left, down, across, at_b + 4 * j, at_bias + 4 * j, out, columns, inner)
            else:
                _one_narrow_row(
                    left, down, across, at_b + 4 * j, at_bias + 4 * j, out, columns, inner
                )
        j += 64 if wide else 16


@intrinsic
def _flip(typing: Any, a: Any, down: Any, rows: Any, b: Any, stride: Any) -> Any:
    """b = a' for a 16 by 16 tile, of which so many rows exist. Four riffle shuffles do it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (a, down, rows, b, stride), tile = arguments, []
        for i in map(word, range(16)):
            exists = builder.icmp_signed("<", i, rows)
            row = _at(builder, a, lanes, (builder.select(exists, i, word(0)), down))
            tile.append(builder.select(exists, builder.load(row, align=4), lanes(None)))
        halves = [lane_numbers([h + j // 2 + j % 2 * 16 for j in range(16)]) for h in (0, 8)]
        for _ in range(4):
            tile = [builder.shuffle_vector(*tile[i::8], half) for i in range(8) for half in halves]
        for i, row in enumerate(tile):
            builder.store(row, _at(builder, b, lanes, (i, stride)), align=4)
        return context.get_dummy_value()

    return types.none(*[types.int64] * 5), emit


@called
def transpose(a: Array, rows: int, columns: int, b: Array) -> None:
    """b = a', for a [rows, padded columns]; b's rows are padded with zeros."""
    at_a, at_b, stride = np.int64(a.ctypes.data), np.int64(b.ctypes.data), padded(rows)
    for j in range(0, columns, 16):
        for i in range(0, rows, 16):
            source, target = at_a + 4 * (i * columns + j), at_b + 4 * (j * stride + i)
            _flip(source, columns, rows - i, target, stride)
