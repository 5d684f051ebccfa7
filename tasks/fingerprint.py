"""A digest of a value and the code behind it, so that nothing stale is ever reused."""

import dataclasses
import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

PACKAGES = ("tasks", "models", "planners")
_ROOT = Path(__file__).parent.parent


def fingerprint(value: Any) -> str:
    """Equal in every process; changes with a setting, a function's code or a global it reads."""
    digest = hashlib.sha256()
    for part in _parts(value, set()):
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()[:16]


def names_in(code: CodeType) -> list[str]:
    """The global and attribute names that a function mentions, inner functions included."""
    inner = [name for c in code.co_consts if isinstance(c, CodeType) for name in names_in(c)]
    return [*code.co_names, *inner]


def is_users(module_name: str | None) -> bool:
    """Whether a module is the user's own, rather than planlab or an installed library."""
    package = (module_name or "").partition(".")[0]
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    installed = "site-packages" in path or "dist-packages" in path
    ours = package in PACKAGES or package == "compare"
    return not (installed or ours or package in sys.stdlib_module_names)


@cache
def _source(module: str) -> bytes:
    """Stands for installed code: all of planlab's, or a library module's file."""
    if module == "planlab":
        files = sorted(path for package in PACKAGES for path in (_ROOT / package).rglob("*.py"))
    elif module.partition(".")[0] in PACKAGES:
        return _source("planlab")
    else:
        file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
        files = [file] if file.suffix == ".py" else []
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    value = getattr(value, "py_func", value)  # see through a user's @njit
    if value is None or isinstance(value, str | bytes | int | float | complex | np.generic):
        yield value.item() if isinstance(value, np.generic) else value
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (value.dtype.str, value.shape, value.tobytes())
    elif isinstance(value, set | frozenset):
        yield sorted(map(fingerprint, value))
    elif isinstance(value, tuple | list | dict):
        yield len(value)
        for item in value.items() if isinstance(value, dict) else value:
            yield from _parts(item, seen)
    elif isinstance(value, type | FunctionType | CodeType | ModuleType):
        if id(value) not in seen:
            seen.add(id(value))
            yield from _parts(_code_behind(value), seen)
    elif isinstance(value, property):
        yield from _parts(value.fget, seen)
    elif isinstance(value, cached_property):
        yield from _parts(value.func, seen)
    elif isinstance(value, staticmethod | classmethod):
        yield from _parts(value.__func__, seen)
    elif isinstance(value, partial):
        yield from _parts((value.func, value.args, value.keywords), seen)
    elif dataclasses.is_dataclass(value):
        settings = [getattr(value, field.name) for field in dataclasses.fields(value)]
        yield from _parts((type(value), settings), seen)
    elif _is_plain_object(value) and id(value) not in seen:
        seen.add(id(value))
        cached = [k for k, v in inspect.getmembers(type(value)) if isinstance(v, cached_property)]
        state = {k: v for k, v in getattr(value, "__dict__", {}).items() if k not in cached}
        yield from _parts((type(value), state), seen)
    else:
        yield getattr(value, "__name__", type(value).__qualname__)


def _is_plain_object(value: Any) -> bool:
    module = type(value).__module__
    return is_users(module) or module.partition(".")[0] in PACKAGES


def _code_behind(value: type | FunctionType | CodeType | ModuleType) -> Any:
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__
    if not is_users(module):
        return module, value.__name__, _source(module)
    if isinstance(value, FunctionType):
        names = names_in(value.__code__)
        used = [value.__globals__.get(name) for name in names]
        used += [cell.cell_contents for cell in value.__closure__ or ()]
        modules = [m for m in used if inspect.ismodule(m) and is_users(m.__name__)]
        used += [getattr(module, name, None) for module in modules for name in names]
        return value.__code__, value.__defaults__, used
    if isinstance(value, type):
        members = sorted(item for item in vars(value).items() if not item[0].startswith("__"))
        return value.__bases__, members
    return module
