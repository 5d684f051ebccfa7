"""Refuse the operations that Numba would compile to mean something else than they do in Python."""

import operator
from typing import Any

from numba import types
from numba.core.compiler import Compiler
from numba.core.errors import TypingError

from models.kernels.vectors import Vector

_COMPARISONS = operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne


class Faithful(Compiler):
    def compile_extra(self, function: Any) -> Any:
        result = super().compile_extra(function)
        for expression in self.state.calltypes:
            if getattr(expression, "op", "") in ("binop", "inplace_binop"):
                operation = expression.fn if expression.op == "binop" else expression.immutable_fn
                kinds = [self.state.typemap[side.name] for side in (expression.lhs, expression.rhs)]
                if reason := _objection(operation, kinds):
                    raise TypingError(reason, expression.loc)
        return result


def _objection(operation: Any, kinds: list[Any]) -> str | None:
    """A vector is a tuple underneath, and a slice of one is a plain tuple of floats."""
    vectors = [k for k in kinds if isinstance(k, types.BaseTuple) and types.float64 in k.types]
    if operation in _COMPARISONS and vectors:
        return "it compares tuples or arrays of numbers"
    if operation is operator.add and not all(isinstance(kind, Vector) for kind in vectors):
        return "it adds tuples or slices"
    if operation is operator.add and all(isinstance(kind, types.Boolean) for kind in kinds):
        return "it adds two truths, which NumPy takes for `or`; put each in float()"
    return None
