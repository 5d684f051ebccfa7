"""Copy a user's function so that it sees stand-ins for its globals; the original is untouched."""

from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from tasks.fingerprint import is_users, names_in


def blank_copy(original: FunctionType) -> FunctionType:
    """Its globals are filled in later, since helpers may call one another in a circle."""
    # Numba's cache imports the module named here, and a worker has no user's module.
    scope = original.__globals__ | {"__name__": __name__}
    cells = tuple(CellType() for _ in original.__closure__ or ())
    return FunctionType(original.__code__, scope, None, None, cells)


def fill_in(copy: FunctionType, original: FunctionType, stand_in: Callable[[Any], Any]) -> None:
    for name in original.__globals__.keys() & names_in(original.__code__):
        copy.__globals__[name] = stand_in(original.__globals__[name])
    for cell, old in zip(copy.__closure__ or (), original.__closure__ or (), strict=True):
        cell.cell_contents = stand_in(old.cell_contents)
    copy.__defaults__ = original.__defaults__ and tuple(map(stand_in, original.__defaults__))
    copy.__kwdefaults__ = {k: stand_in(v) for k, v in (original.__kwdefaults__ or {}).items()}


def is_own(thing: Any, user: FunctionType) -> bool:
    """Whether a function or class was written along with `user`, rather than in a library."""
    package, beside = (str(f.__module__).partition(".")[0] for f in (thing, user))
    return is_users(package) or package in ("tasks", "compare", beside)
