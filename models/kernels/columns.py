"""Compiled reads and writes of one column of a block, by rows that are known when compiling."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.errors import TypingError
from numba.extending import intrinsic, overload, register_jitable

from models.kernels.vectors import floats, pack, vector_type

_INLINE = {"forceinline": True}


class Span(NamedTuple):
    """Rows of a block; a size of None marks one row that holds an `int`."""

    first: int
    size: int | None
    choices: int = 0  # of that `int`, if it is a discrete action


def access(builder: Any, values: Any, row: int, stored: Any = None) -> Any:
    """Load or store one cell. The tag tells LLVM that rows never overlap, so it can vectorise."""
    memory, width, column = values[:3]
    cell = builder.gep(memory, [builder.add(builder.mul(width, ir.IntType(64)(row)), column)])
    instruction = builder.load(cell) if stored is None else builder.store(stored, cell)
    node, zero = builder.module.add_metadata, ir.IntType(64)(0)
    tag = node([f"row {row}", node(["block"]), zero])
    instruction.set_metadata("tbaa", node([tag, tag, zero]))
    return instruction


def reader(span: Span, vectorised: bool) -> Any:
    """Reads rows as a vector or an array, or one row as an `int`."""
    first, size, _ = span

    @intrinsic
    def read(typing: Any, memory: Any, width: Any, column: Any) -> Any:
        kind = types.int64 if size is None else vector_type(size)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if size is None:
                return builder.fptosi(access(builder, values, first), ir.IntType(64))
            return pack(
                context, builder, [access(builder, values, first + i) for i in range(size)], kind
            )

        return kind(memory, width, column), emit

    def read_array(memory: Any, width: int, column: int) -> Any:
        values = np.empty(size or 0)
        for i in range(len(values)):
            values[i] = memory[(first + i) * width + column]
        return values

    return read if vectorised or size is None else register_jitable(**_INLINE)(read_array)


def writer(span: Span) -> Any:
    """Writes a number, tuple, vector, list or array to these rows."""
    first, size = span.first, span.size or 1

    @intrinsic
    def write_numbers(typing: Any, memory: Any, width: Any, column: Any, value: Any) -> Any:
        if (len(value) if isinstance(value, types.BaseTuple) else 1) != size:
            raise TypingError(f"it must return {size} numbers")

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            numbers = floats(context, builder, values[3], value)
            for i, number in enumerate(numbers if isinstance(numbers, list) else [numbers]):
                access(builder, values, first + i, number)
            return context.get_dummy_value()

        return types.none(memory, width, column, value), emit

    def write(memory: Any, width: int, column: int, value: Any) -> None:
        if len(value) != size:
            raise ValueError
        for i in range(size):
            memory[(first + i) * width + column] = value[i]

    @overload(write, jit_options=_INLINE, strict=False)
    def choose(memory: Any, width: Any, column: Any, value: Any) -> Any:
        if isinstance(value, types.Array | types.List):
            return write
        return lambda memory, width, column, value: write_numbers(memory, width, column, value)

    return write
