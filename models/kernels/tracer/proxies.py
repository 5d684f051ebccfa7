"""What a traced function sees in place of `self`, its globals and its other surroundings.

It may read them but not change them, and whatever could act on the outside is unusable.
"""

import dataclasses
import inspect
from contextlib import suppress
from enum import Enum, EnumType
from functools import cached_property, partial, partialmethod
from itertools import product
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from models.kernels.tracer import bytecode, library, source
from models.kernels.tracer.containers import (
    FixedDict,
    FixedList,
    FixedSet,
    FixedText,
    FixedTuple,
    NamedTuple,
)
from models.kernels.tracer.library import Function, Proxy
from models.kernels.tracer.paths import Untraceable
from models.kernels.tracer.statements import rejoined, walked
from models.kernels.tracer.values import Traced, is_number, lift
from tasks.digest import digest
from tasks.errors import is_users

_AS_THEY_ARE = type(None), type(...), range, slice, Traced, Proxy
_BUILT_ON = int, float, str, list, dict, set, tuple, np.ndarray  # a subclass may change anything


class Unusable(Proxy):
    def __init__(self, name: str) -> None:
        self._name = name

    def refuse(self, *arguments: Any, **options: Any) -> Any:
        raise Untraceable(f"it uses {self._name}")

    __getattr__ = __bool__ = __eq__ = __call__ = __getitem__ = __iter__ = __hash__ = refuse
    __repr__ = refuse


class View(Proxy):
    """An object whose attributes are proxies, and cannot be set."""

    _viewed: Any
    _proxies: "Proxies"

    def __init__(self, original: Any, proxies: "Proxies", fields: Any = None) -> None:
        """`fields` are those of a record that the traced function made."""
        vars(self).update(_viewed=original, _proxies=proxies, _changeable=fields)

    def __getattr__(self, name: str) -> Any:
        original = self._viewed
        member = getattr(type(original), name, None)
        if isinstance(member, property) and self._changeable:
            return self._proxies(member.fget)(self._proxies(original))
        if name == "_replace" and isinstance(original, tuple):
            made = self._proxies(type(original))
            return lambda **changes: made(**original._asdict() | changes)  # type: ignore[attr-defined]
        if isinstance(member, cached_property) and self._changeable:
            raise Untraceable(f"it reads the cached `{name}` of an object that it made")
        value = getattr(original, name)
        if isinstance(member, property) and digest(value) != digest(getattr(original, name)):
            raise Untraceable(f"its `{name}` changes whenever it is read")
        return self._proxies(value)

    def _viewed_above(self, kind: type) -> Any:
        return View(super(kind, self._viewed), self._proxies)

    def __setattr__(self, name: str, value: Any) -> None:
        raise Untraceable(f"it sets the attribute `{name}`")

    def __call__(self, *values: Any, **options: Any) -> Any:
        kind = self._viewed
        if not isinstance(kind, type):
            return self.__getattr__("__call__")(*values, **options)
        if issubclass(kind, Exception):
            return Exception()  # the Python will raise the real one
        fields = (*values, *options.values())
        if not _is_record(kind) or not _is_plain(fields):
            raise Untraceable(f"it makes a {kind.__name__}")
        return self._proxies.record(kind(*values, **options), fields)

    def __bool__(self) -> bool:
        return bool(self._viewed)

    def __eq__(self, other: Any) -> bool:
        return bool(self._viewed == getattr(other, "_viewed", other))

    def __hash__(self) -> int:
        return hash(self._viewed)

    def __repr__(self) -> str:
        raise Untraceable("it puts an object into text")


def _forwarded(view: View, name: str, *operands: Any) -> Any:
    return view.__getattr__(name)(*operands)


def _operator(view: View, name: str, other: Any) -> Any:
    return _forwarded(view, name, other) if hasattr(view._viewed, name) else NotImplemented


for _name in "__getitem__", "__iter__", "__len__", "__contains__", "__neg__", "__abs__":
    setattr(View, _name, partialmethod(_forwarded, _name))
for _form, _name in product(["", "i", "r"], ["add", "sub", "mul", "truediv"]):
    setattr(View, f"__{_form}{_name}__", partialmethod(_operator, f"__{_form}{_name}__"))


def _written_methods(kind: type) -> set[str]:
    """Those that are in a class's source, and so were not made by the standard library."""
    return {
        name
        for base in kind.__mro__
        for name, member in vars(base).items()
        if isinstance(member, FunctionType)
        and member.__code__.co_qualname.rpartition(".")[0].endswith(base.__name__)
        and base.__module__ != "enum"
    }


def _is_plain(value: Any) -> bool:
    """Whether it is its own proxy, or can have one that never goes out of date."""
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return is_number(value) or isinstance(value, (*_AS_THEY_ARE, str, Enum))


def _is_record(kind: type) -> bool:
    """A named tuple or a dataclass that does nothing with its fields but hold them."""
    if issubclass(kind, tuple):
        names = {*getattr(kind, "_fields", ()), *_written_methods(kind)}
        return hasattr(kind, "_fields") and not any(n[:2] == "__" or hasattr((), n) for n in names)
    constructors = {"__init__", "__post_init__", "__new__", "__setattr__"}
    return dataclasses.is_dataclass(kind) and not constructors & _written_methods(kind)


class _Method(partial[Any]):
    def __eq__(self, other: Any) -> bool:
        return type(other) is _Method and (self.func, self.args) == (other.func, other.args)


class Proxies:
    def __init__(self, package: str) -> None:
        """Code from this package is traced like the user's own, wherever it is installed."""
        self.package = package
        self.made: dict[int, tuple[Any, Any]] = {}  # by id; holding the original keeps that

    def __call__(self, value: Any) -> Any:
        if is_number(value) or isinstance(value, _AS_THEY_ARE):
            return value
        if isinstance(value, MethodType):
            return self.method(value.__func__, self(value.__self__))
        if id(value) not in self.made:
            self.made[id(value)] = value, self.make(value)
        return self.made[id(value)][1]

    def method(self, function: Any, instance: Any) -> Any:
        return _Method(self(function), instance)

    def record(self, value: Any, fields: Any = None) -> Any:
        proxy: Any = View(value, self, fields)
        if isinstance(value, tuple):
            view, proxy = proxy, NamedTuple(map(self, value))
            proxy._view = view
        self.made[id(value)] = value, proxy
        return proxy

    def make(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray and value.dtype.kind in "biuf":
            return lift(value)
        if kind is str:
            return FixedText(value)
        if kind in (list, tuple):
            return (FixedList if kind is list else FixedTuple)(map(self, value))
        if isinstance(value, tuple) and _is_record(kind):
            return self.record(value)
        if kind is dict:
            return FixedDict(map(self, value), map(self, value.values()))
        if kind in (set, frozenset):
            return FixedSet(map(self, value))
        if isinstance(value, Enum | EnumType):  # its own methods would run untraced
            methods = _written_methods(kind if isinstance(value, Enum) else value)
            return Unusable("an Enum that has methods") if methods else value
        if kind is partial:
            keywords = {name: self(item) for name, item in value.keywords.items()}
            return partial(self(value.func), *map(self, value.args), **keywords)
        if hasattr(kind, "cache_info") and self.is_own(value.__module__):
            return Function(partial(self.cached, value))
        if value is np.r_:
            return library.CONCATENATOR
        if kind.__module__.startswith("numba") and hasattr(value, "py_func"):
            return self(value.py_func)
        if found := library.proxy_for(value):
            return found
        if isinstance(value, ModuleType):
            modules = *library.MODULES, *library.PLAIN_MODULES
            own = value in modules or self.is_own(value.__name__)
        else:
            home = (value if isinstance(value, type | FunctionType) else kind).__module__
            own = self.is_own(home) or kind is SimpleNamespace
            own &= not isinstance(value, _BUILT_ON)
        if not own:
            return Unusable(getattr(value, "__name__", f"a {kind.__name__}"))
        return Function(partial(self.call, value)) if kind is FunctionType else View(value, self)

    def is_own(self, module: str | None) -> bool:
        package = str(module).partition(".")[0]
        return is_users(module) or package in ("tasks", "compare", self.package)

    def cached(self, function: Any, /, *arguments: Any) -> Any:
        """What `functools.cache` holds is fixed, so the real function may be called."""
        real = [a._viewed if type(a) is View and not a._changeable else a for a in arguments]
        for given, value in zip(arguments, real, strict=True):
            if given is value and not (is_number(value) or isinstance(value, str | Enum)):
                raise Untraceable(f"it gives the cached {function.__name__} more than settings")
        return self(function(*real))

    def call(self, function: FunctionType, /, *arguments: Any, **options: Any) -> Any:
        code, outer = function.__code__, function.__globals__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        names, enums = bytecode.names_read(code)
        seen = {name: outer[name] for name in names if name in outer}
        for name, cell in cells.items():
            with suppress(ValueError):  # not assigned yet
                seen[name] = cell.cell_contents
        if not all(isinstance(seen.get(name), EnumType) for name in enums):
            raise Untraceable(f"it {bytecode.IDENTITY}", (code.co_filename, code.co_firstlineno))

        def parent(*given: Any) -> Any:
            kind, instance = given or (self(seen["__class__"]), arguments[0])
            return instance._viewed_above(kind._viewed)

        surroundings = {name: Unusable(name) for name in names} | library.BUILT_IN
        surroundings |= {"super": Function(parent), "__rejoined__": rejoined}
        surroundings |= {name: self(value) for name, value in seen.items()}
        closure = tuple(CellType(surroundings.get(name)) for name in cells)
        defaults = tuple(map(self, function.__defaults__ or ()))
        copy = FunctionType(code, {"__builtins__": surroundings}, None, defaults, closure)
        copy.__kwdefaults__ = {k: self(v) for k, v in (function.__kwdefaults__ or {}).items()}
        if (body := source.statements(code)) is None:
            return rejoined(partial(copy, *arguments, **options))
        bound = inspect.signature(copy).bind(*arguments, **options)
        bound.apply_defaults()
        for name in code.co_varnames + code.co_cellvars:
            surroundings.pop(name, None)
        return walked(body, dict(bound.arguments), surroundings)
