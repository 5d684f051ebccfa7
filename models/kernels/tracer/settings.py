"""A task's settings as parameters of a program, so that one program serves all their values.

Each number that the function reads from the task becomes an input of the graph, so nothing is
folded away for being 0, and a branch on it goes both ways. All else that it reads, such as the
shape of an array, is noted. The program holds for any task on which that is the same.
"""

from collections.abc import Callable, Set
from functools import partial
from operator import attrgetter, itemgetter
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from models.kernels.tracer.paths import MOST_NODES, Untraceable, current
from models.kernels.tracer.proxies import Proxies, View
from models.kernels.tracer.values import LARGEST_INTEGER, Traced, is_number, objects
from tasks import Task
from tasks.digest import digest
from tasks.settings import Array

Getter = Callable[[Any], Any]


class Read(NamedTuple):
    """A value that was got from an earlier one. The task itself is number 0."""

    source: int
    get: Getter
    describe: Getter  # what the program relies on in it
    expected: Any
    is_parameter: bool = False
    same_as: int | None = None  # an earlier read that gave this very object


def parameters_of(task: Task, reads: list[Read]) -> Array | None:
    """Their values on this task; None if the program does not hold for it."""
    values, numbers = [task], list[Any]()
    for source, get, describe, expected, is_parameter, same_as in reads:
        try:
            values.append(value := get(values[source]))
            if describe(value) != expected or not (same_as is None or value is values[same_as]):
                return None
        except Exception:  # tracing will tell whether the function still needs this
            return None
        if is_parameter:
            numbers += [value.ravel() if type(value) is np.ndarray else (value,)]
    return np.concatenate([(), *numbers], dtype=float)


def _layout(value: Any) -> Any:
    """Of a number or an array that doubles hold exactly; None for anything else."""
    if type(value) is float:
        return float
    if not (is_number(value) or type(value) is np.ndarray):
        return None
    array = np.asarray(value)
    whole = array.dtype.kind in "iu" and np.all(np.abs(array * 1.0) <= LARGEST_INTEGER)
    return (type(value), array.dtype, array.shape) if whole or array.dtype.kind in "bf" else None


def _content(value: Any) -> Any:
    if value is None or isinstance(value, str | slice | FunctionType | type | ModuleType):
        return type(value), value
    return type(value), digest(value)


def _keys(container: Any) -> Any:
    return type(container), [*container] if type(container) is dict else range(len(container))


class _Watched(View):
    """An object that was reached from the task."""

    _proxies: "SettingProxies"
    _viewed_read: int
    _viewed_setting: str  # the attribute of the task that it was reached through

    def __getattr__(self, name: str) -> Any:
        try:
            super().__getattr__(name)  # which refuses a property that is not a function of it
        except Exception as error:  # on another task it may be there
            raise Untraceable(f"it cannot read `{name}`") from error
        setting = self._viewed_setting or name
        vars(self)[name] = self._proxies.read(self._viewed_read, attrgetter(name), setting)
        return vars(self)[name]

    def _viewed_above(self, kind: type) -> Any:
        return self._proxies.watch(self._viewed_read, partial(super, kind), self._viewed_setting)

    def __bool__(self) -> bool:
        if any(hasattr(self._viewed, name) for name in ("__bool__", "__len__")):
            raise Untraceable("it asks whether an object is true")
        return True

    def __eq__(self, other: Any) -> bool:
        if other is not self:
            raise Untraceable("it compares objects")
        return True

    __hash__ = View.__hash__


class SettingProxies(Proxies):
    """They give parameters for the numbers in the task's attributes, but for the fixed ones."""

    def __init__(self, package: str, task: Task, fixed: Set[str]) -> None:
        super().__init__(package)
        self.fixed, self.settings = fixed, set[str]()  # the latter are those that hold numbers
        self.reads, self.values, self.parameters = list[Read](), list[Any]([task]), 0
        self.watched = {id(task): self._view(0, "")}
        self.made[id(task)] = task, self.watched[id(task)]

    def read(self, source: int, get: Getter, setting: str) -> Any:
        """The proxy for a part of an earlier value."""
        value = get(self.values[source])
        note = partial(self._note, source, get, value)
        if _layout(value):
            self.settings.add(setting)
            if setting not in self.fixed:
                note(_layout, is_parameter=True)
                return self._parameters_like(value)
        elif type(value) is MethodType:
            here = note(attrgetter("__func__"))
            return self.method(value.__func__, self.read(here, attrgetter("__self__"), setting))
        elif type(value) in (tuple, list, dict) or (
            isinstance(value, tuple) and hasattr(value, "_make")
        ):
            here, keys = note(_keys), _keys(value)[1]
            items = [self.read(here, itemgetter(key), setting) for key in keys]
            make = getattr(value, "_make", type(value))
            return self(make(zip(keys, items, strict=True) if type(value) is dict else items))
        elif id(value) in self.watched:
            note(type, same_as=self.watched[id(value)]._viewed_read)
            return self.watched[id(value)]
        elif type(self(value)) is View and not isinstance(value, type | ModuleType):
            self.watched[id(value)] = self.watch(source, get, setting)
            return self.watched[id(value)]
        note(_content)
        return self(value)

    def watch(self, source: int, get: Getter, setting: str) -> _Watched:
        return self._view(self._note(source, get, get(self.values[source]), type), setting)

    def _view(self, read: int, setting: str) -> _Watched:
        vars(view := _Watched(self.values[read], self)).update(
            _viewed_read=read, _viewed_setting=setting
        )
        return view

    def _note(self, source: int, get: Getter, value: Any, describe: Getter, **how: Any) -> int:
        self.reads.append(Read(source, get, describe, describe(value), **how))
        self.values.append(value)
        return len(self.reads)

    def _parameters_like(self, value: Any) -> Traced:
        first, self.parameters = self.parameters, self.parameters + np.size(value)
        if self.parameters > MOST_NODES // 2:
            raise Untraceable("it is too long")
        nodes = [*map(current.get().graph.parameter, range(first, self.parameters))]
        cells = objects(nodes).reshape(np.shape(value)).copy()
        cells.flags.writeable = False
        is_array = type(value) is np.ndarray
        return Traced(cells, value.dtype.type) if is_array else Traced(cells.item(), type(value))
