"""NumPy, `math` and Python's built-in functions, as a traced function sees them."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from models.kernels.symbols import Symbols, Untraceable, as_float, is_float, is_symbolic, where
from tasks.settings import Array

MODULES = np, np.linalg, math
_NUMPY_NAMES = {"pow": "power"} | {f"a{f}": f"arc{f}" for f in ("sin", "cos", "tan", "tan2")}
# These treat objects as they do numbers. Others need not: `nan_to_num` passes them over.
_GENERAL = """
    all amax amin any append argmax argmin array array_split asarray atleast_1d atleast_2d average
    block column_stack concatenate copy cross cumprod cumsum delete diag diff dot einsum empty_like
    expand_dims flip full full_like hstack inner kron max mean min ndim norm ones_like outer polyval
    prod ravel repeat reshape roll shape size sort split squeeze stack std sum swapaxes take
    tensordot tile trace transpose var vdot vstack zeros_like
"""
GENERAL = frozenset(_GENERAL.split())


def stand_in(value: Any) -> Any:
    """For a function of one of these modules; otherwise None."""
    name = getattr(value, "__name__", "")
    if not (callable(value) and any(vars(module).get(name) is value for module in MODULES)):
        return None
    if isinstance(value, type):
        return as_float if value is np.float64 else value
    if vars(math).get(name) is value:
        return partial(_call_math, value, vars(np).get(_NUMPY_NAMES.get(name, name)))
    return partial(_call_ufunc if isinstance(value, np.ufunc) else _call_numpy, value)


def read_only(array: Array) -> Array:
    return np.broadcast_to(array, array.shape, subok=True)


def as_symbols(value: Any) -> Symbols:
    return np.asarray(value, object).view(Symbols)


def _call_math(function: Any, ufunc: Any, *values: Any) -> Any:
    alike = isinstance(ufunc, np.ufunc) and ufunc.nin == len(values) and ufunc is not np.remainder
    return ufunc(*values) if alike and is_symbolic(values) else function(*values)


def _call_ufunc(ufunc: Any, first: Any, *others: Any, **options: Any) -> Any:
    return ufunc(as_symbols(first) if is_symbolic(first) else first, *others, **options)


def _call_numpy(function: Any, *values: Any, **options: Any) -> Any:
    """Its results can always take symbols, as `np.zeros(n)` must."""
    general, symbolic = function.__name__ in GENERAL, is_symbolic([*values, *options.values()])
    if general and (symbolic or any(isinstance(value, Symbols) for value in values)):
        values = tuple(object if value is as_float else value for value in values)  # a dtype
        if is_float(options.get("dtype") or int):
            options["dtype"] = object
        result = function(*values, **options)
    elif not symbolic:
        result = function(*map(_plain, values), **options)
    elif function in _SPECIAL:
        result = _SPECIAL[function](*values, **options)
    else:
        raise Untraceable(f"it uses {function.__name__}")
    takes_symbols = isinstance(result, np.ndarray) and result.dtype in (float, object)
    return as_symbols(result) if takes_symbols and result.flags.writeable else result


def _plain(value: Any) -> Any:
    return read_only(np.array(value.tolist())) if isinstance(value, Symbols) else value


def _solve(a: Any, b: Any) -> Any:
    """Gaussian elimination, in which the larger pivot is chosen without a branch."""
    rows = as_symbols(np.column_stack([a, b]))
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


def _whole(value: Any) -> Any:
    return np.trunc(as_float(value)) if is_symbolic(value) else int(value)


_whole.dtype = np.dtype(int)  # type: ignore[attr-defined]


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return as_symbols(a).clip(min if a_min is None else a_min, max if a_max is None else a_max)


_SPECIAL: dict[Any, Any] = {
    np.where: _where,
    np.clip: _clip,
    np.linalg.solve: _solve,
    np.linalg.inv: lambda a: _solve(a, np.eye(len(a))),
}
BUILT_IN = {
    "float": as_float,
    "int": _whole,
    "min": partial(_extreme, np.less),
    "max": partial(_extreme, np.greater),
}
