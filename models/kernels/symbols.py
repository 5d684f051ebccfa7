"""Numbers that write down what is done to them.

NumPy does the slicing, stacking and broadcasting of arrays of these, as it would for any objects.
What is left on the tape is arithmetic on single numbers, which compiles to vector instructions.
"""

from functools import cache, partial, reduce
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

LONGEST_TAPE = 5000  # beyond this, compiling takes longer than it saves
_TRUTHS = {"greater", "greater_equal", "less", "less_equal", "equal", "not_equal", "isnan"}
_TRUTHS |= {"isfinite", "logical_and", "logical_or", "logical_xor", "logical_not"}
_LOGICAL = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "invert": "not"}
Operation = tuple[Any, ...]  # a name, then the places on the tape of its operands


class Untraceable(Exception):
    """The function does something that a tape cannot hold."""


class Tape:
    def __init__(self) -> None:
        self.operations: dict[Operation, Symbol] = {}  # in order, each written once
        self.constants: dict[str, int] = {}  # by their text, the slot of each in the kernel's data
        self.assumed: dict[int, bool] = {}  # which way the branches go on this run
        self.fork: Symbol | None = None  # the first branch of the run that is not yet assumed

    def write(self, *operation: Any) -> "Symbol":
        if len(self.operations) > LONGEST_TAPE:
            raise Untraceable("it is too long")
        return self.operations.setdefault(operation, Symbol(self, len(self.operations), operation))

    def place(self, value: Any) -> int:
        if not isinstance(value, Symbol):
            slot = self.constants.setdefault(float(value).hex(), len(self.constants))
            value = self.write("constant", slot)
        return int(value.place)


def _ufunc(_: Any, ufunc: Any, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
    """Any NumPy ufunc, on symbols or on arrays that hold some."""
    arrays = [np.asarray(value, dtype=object) for value in inputs]
    options.pop("dtype", None)
    if method == "reduce" and ufunc is np.add:  # which counts truths, where `+` would not
        arrays[0] = _counted(arrays[0])
    each = ufunc if ufunc is np.matmul else _elementwise(ufunc)
    result = getattr(each, method)(*arrays, **options)
    if out and isinstance(out[0], np.ndarray):
        out[0][...] = result
        return out[0]
    return result.view(Symbols) if isinstance(result, np.ndarray) else result


class Symbol(NDArrayOperatorsMixin):
    choices = 0  # if it is one of 0 to choices - 1
    shape, ndim, size = (), 0, 1

    def __init__(self, tape: Tape, place: int, operation: Operation) -> None:
        self.tape, self.place, self.is_truth = tape, place, operation[0] in _TRUTHS

    __array_ufunc__ = _ufunc

    def __bool__(self) -> bool:
        if self.place not in self.tape.assumed:
            self.tape.fork = self if self.tape.fork is None else self.tape.fork
            raise Untraceable("it branches")
        return self.tape.assumed[self.place]

    def __index__(self) -> int:
        if not self.choices:
            raise Untraceable("it needs the value of a number")
        return next((k for k in range(self.choices - 1) if self == k), self.choices - 1)

    def __getattr__(self, name: str) -> Any:
        """On an array of objects, NumPy's `sqrt` calls each one's method of that name."""
        if not isinstance(ufunc := getattr(np, name, None), np.ufunc):
            raise AttributeError(name)
        return partial(ufunc, self)

    def item(self) -> "Symbol":
        return self


class Symbols(np.ndarray):
    """An array of symbols and plain numbers, whose comparisons do not branch."""

    __array_ufunc__ = _ufunc

    def astype(self, dtype: Any, *options: Any, **more: Any) -> Any:
        if not is_float(dtype):
            raise Untraceable("it changes the type of an array")
        return _counted(np.asarray(self)).view(Symbols)


def is_float(dtype: Any) -> bool:
    return dtype is as_float or np.dtype(dtype) == np.float64


def as_float(value: Any) -> Any:
    """Stands in for `float`."""
    value = value.item() if isinstance(value, Symbols) else value
    if isinstance(value, Symbol):
        return where(value, 1.0, 0.0) if value.is_truth else value
    return float(value)


_counted = np.frompyfunc(as_float, 1, 1)


@cache
def _elementwise(ufunc: Any) -> Any:
    return np.frompyfunc(partial(_apply, ufunc), ufunc.nin, 1, identity=ufunc.identity)


def _apply(ufunc: Any, *values: Any) -> Any:
    name, symbols = ufunc.__name__, [value for value in values if isinstance(value, Symbol)]
    if not symbols:
        return ufunc(*values)
    truths = all(
        v.is_truth if isinstance(v, Symbol) else isinstance(v, bool | np.bool) for v in values
    )
    first, last = values[0], values[-1]
    constant = not isinstance(last, Symbol)
    if name in ("positive", "conjugate"):
        return first
    if name == "clip":
        return np.minimum(np.maximum(first, values[1]), last)
    if name == "divide" and constant:
        return first * (1 / np.float64(last))
    if name == "power" and constant and last in (0.5, 1, 2, 3, 4):
        return np.sqrt(first) if last == 0.5 else reduce(np.multiply, [as_float(first)] * int(last))
    if truths and name in _LOGICAL:
        name = f"logical_{_LOGICAL[name]}"
    elif (truths and name == "add") or ufunc.nout > 1 or vars(np).get(name) is not ufunc:
        raise Untraceable(f"it uses {name}")
    return symbols[0].tape.write(name, *map(symbols[0].tape.place, values))


def where(condition: Any, yes: Any, no: Any) -> Any:
    if not isinstance(condition, Symbol) or yes is no:
        return yes if yes is no or condition else no
    return condition.tape.write("where", *map(condition.tape.place, (condition, yes, no)))
