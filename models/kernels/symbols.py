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
_ON_TRUTHS = {
    "bitwise_and": "logical_and", "multiply": "logical_and", "minimum": "logical_and",
    "bitwise_or": "logical_or", "maximum": "logical_or", "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}  # fmt: skip
Operation = tuple[Any, ...]  # a name, then the places on the tape of its operands


class Untraceable(Exception):
    """The function does something that a tape cannot hold."""


class Tape:
    def __init__(self) -> None:
        self.operations: dict[Operation, Symbol] = {}  # in order, each written once
        self.constants: dict[str, int] = {}  # by their text, the slot of each in the kernel's data
        self.assumed: dict[int, bool] = {}  # which way the branches go on this run
        self.fork: Symbol | None = None  # the first branch of the run that is not yet assumed

    def write(self, *operation: Any, exact: bool = False) -> "Symbol":
        if len(self.operations) > LONGEST_TAPE:
            raise Untraceable("it is too long")
        symbol = Symbol(self, len(self.operations), operation[0] in _TRUTHS, exact)
        return self.operations.setdefault(operation, symbol)

    def place(self, value: Any) -> int:
        if not isinstance(value, Symbol):
            slot = self.constants.setdefault(float(value).hex(), len(self.constants))
            value = self.write("constant", slot, exact=True)
        return int(value.place)


def _ufunc(_: Any, ufunc: Any, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
    """Any NumPy ufunc, on symbols or on arrays that hold some."""
    arrays = [np.asarray(value, dtype=object) for value in inputs]
    options.pop("dtype", None)
    if method == "reduce" and ufunc is np.add:  # which counts truths, where `+` would not
        arrays[0] = _counted(arrays[0])
    if method == "reduce" and ufunc in (np.logical_and, np.logical_or):
        options["initial"] = ufunc.identity  # or a lone number would come back as it is
    each = ufunc if ufunc is np.matmul else _elementwise(ufunc)
    result = getattr(each, method)(*arrays, **options)
    if out and isinstance(out[0], np.ndarray):
        out[0][...] = result
        return out[0]
    if not isinstance(result, np.ndarray):
        return result
    is_mask = ufunc.__name__ in _TRUTHS and not is_symbolic(result)
    return result.astype(bool) if is_mask else result.view(Symbols)


def is_symbolic(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype == object and any(map(is_symbolic, value.flat))
    if isinstance(value, list | tuple):
        return any(map(is_symbolic, value))
    return isinstance(value, Symbol)


class Symbol(NDArrayOperatorsMixin):
    """An `exact` one, such as the time, falls on thresholds, so it must round as in Python."""

    shape, ndim, size = (), 0, 1

    def __init__(self, tape: Tape, place: int, is_truth: bool, exact: bool) -> None:
        self.tape, self.place, self.is_truth, self.exact = tape, place, is_truth, exact

    __array_ufunc__ = _ufunc

    def __bool__(self) -> bool:
        if self.place not in self.tape.assumed:
            self.tape.fork = self if self.tape.fork is None else self.tape.fork
            raise Untraceable("it branches")
        return self.tape.assumed[self.place]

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
        if not (is_symbolic(self) or is_float(dtype)):
            return np.asarray(self).astype(dtype)
        if not is_float(dtype):
            raise Untraceable("it changes the type of an array")
        return _counted(np.asarray(self)).view(Symbols)


def is_float(dtype: Any) -> bool:
    return bool(np.dtype(dtype) == np.float64)


def as_float(value: Any) -> Any:
    """Stands in for `float`."""
    value = value.item() if isinstance(value, Symbols) else value
    if isinstance(value, Symbol):
        return where(value, 1.0, 0.0) if value.is_truth else value
    return float(value)


as_float.dtype = np.dtype(float)  # type: ignore[attr-defined]  # so that NumPy takes it for one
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
    first, last, exact = values[0], values[-1], all(symbol.exact for symbol in symbols)
    constant = not isinstance(last, Symbol)
    if name in ("positive", "conjugate"):
        return first
    if name == "clip":
        return np.minimum(np.maximum(first, values[1]), last)
    if name == "divide" and constant and not exact:
        return first * (1 / np.float64(last))
    if name == "power" and constant and last in (0.5, 1, 2, 3, 4):
        return np.sqrt(first) if last == 0.5 else reduce(np.multiply, [as_float(first)] * int(last))
    ambiguous = truths and name in ("add", "subtract")  # Python's truths add up, NumPy's do not
    if ambiguous or ufunc.nout > 1 or vars(np).get(name) is not ufunc:
        raise Untraceable(f"it uses {name}")
    name, tape = _ON_TRUTHS.get(name, name) if truths else name, symbols[0].tape
    return tape.write(name, *map(tape.place, values), exact=exact)


def where(condition: Any, yes: Any, no: Any) -> Any:
    if not isinstance(condition, Symbol) or yes is no:
        return yes if yes is no or condition else no
    tape, exact = condition.tape, all(getattr(value, "exact", True) for value in (yes, no))
    return tape.write("where", *map(tape.place, (condition, yes, no)), exact=exact)
