"""Frozen, checked settings: the base of every task, model and planner."""

import dataclasses
import inspect
import math
import numbers
import re
import types
import typing
from functools import cache
from itertools import chain, repeat
from typing import Annotated, Any, Literal, Self, dataclass_transform

import numpy as np
from numpy.typing import NDArray

from tasks.digest import digest
from tasks.errors import InputError, suggest

Array = NDArray[Any]


@dataclasses.dataclass(frozen=True)
class Between:
    """The closed range of a numeric setting."""

    low: float
    high: float
    wording: str


Count = Annotated[int, Between(1, 10**9, "from 1 to 1,000,000,000")]
Whole = Annotated[int, Between(0, 10**9, "from 0 to 1,000,000,000")]
Positive = Annotated[float, Between(1e-300, math.inf, "above 0")]
NonNegative = Annotated[float, Between(0, math.inf, "of at least 0")]
Fraction = Annotated[float, Between(0, 1, "from 0 to 1")]

_PLAIN = {
    bool: ((bool, np.bool_), "True or False"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a finite number"),
    str: (str, "text in quotes"),
    type(None): (type(None), "None"),
}


def expected(value: Any, hint: Any) -> str | None:
    """What the annotation asks for, in words, if the value is something else."""
    if type(value) is hint and hint in (int, float) and abs(value) < math.inf:
        return None
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated and isinstance(parts[1], Between):
        fits = not expected(value, parts[0]) and parts[1].low <= value <= parts[1].high
        return None if fits else f"{_PLAIN[parts[0]][1]} {parts[1].wording}"
    if origin is Literal:
        return None if isinstance(value, str) and value in parts else " or ".join(map(repr, parts))
    if origin in (typing.Union, types.UnionType):
        wanted = [expected(value, part) for part in parts]
        return None if None in wanted else " or ".join(map(str, wanted))
    if origin is typing.get_origin(typing.Callable):
        return None if callable(value) else "a function"
    if isinstance(hint, type) and hint in _PLAIN:
        kind, wording = _PLAIN[hint]
        fits = isinstance(value, kind)  # type: ignore[arg-type]
        if fits and hint in (int, float):
            fits = not isinstance(value, bool) and abs(value) < math.inf
        return None if fits else wording
    return None


def require(name: str, value: Any, hint: Any) -> None:
    """Refuse a value that does not fit its annotation."""
    if wanted := expected(value, hint):
        raise InputError(f"{name} must be {wanted}, not {value!r}")


def in_form_of(old: Any, new: Any, name: str) -> Any:
    """New numbers for a setting, in the old ones' container and type where those can hold them."""
    if type(old) in (tuple, list) and old and isinstance(new, tuple | list | np.ndarray):
        pairs = zip(chain(old, repeat(old[-1])), new, strict=False)
        return type(old)(in_form_of(*pair, name) for pair in pairs)
    if new is None or not isinstance(old, np.ndarray | float | np.floating):
        return new.item() if isinstance(new, np.generic) else new
    try:
        array = np.array(new)
    except ValueError:
        raise InputError(f"{name} must have rows of equal length") from None
    if array.dtype.kind not in "biuf":
        return new  # whoever checks the setting will say what it should be
    if np.isnan(array).any():
        raise InputError(f"{name} must not hold NaN")
    if not isinstance(old, np.ndarray):
        return array if array.ndim else type(old)(array)
    fits = old.dtype.kind == "f" or np.can_cast(array.dtype, old.dtype)
    return array.astype(old.dtype, copy=False) if fits else array


def _brief(value: Any) -> str:
    text = repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
    if callable(value) or len(text) > 60 or " at 0x" in text:
        return f"<{getattr(value, '__name__', None) or digest(value)[:6]}>"
    return text


@cache
def _hints(cls: type) -> dict[str, Any]:
    try:
        return typing.get_type_hints(cls, include_extras=True)
    except NameError:  # a quoted annotation that only a type checker can resolve
        return {}


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Settings:
    """Annotated class attributes become keyword settings that are checked, then frozen."""

    def __init_subclass__(cls) -> None:
        annotations = dict(inspect.get_annotations(cls))
        for name, field in cls.__dataclass_fields__.items():
            if name in vars(cls):  # so `steps = 100` changes a default without an annotation
                annotations.setdefault(name, field.type)
        cls.__annotations__ = annotations
        for name, hint in annotations.items():
            default = vars(cls).get(name)
            if isinstance(default, np.ndarray | list | dict) and "ClassVar" not in str(hint):
                setattr(cls, name, dataclasses.field(default_factory=default.copy))
        init = "__init__" not in vars(cls)
        dataclasses.dataclass(cls, init=init, frozen=True, kw_only=True, eq=False, repr=False)

    def __new__(cls, *arguments: Any, **settings: Any) -> Self:
        known = [field.name for field in dataclasses.fields(cls)]
        for name in settings:
            if name not in known:
                raise InputError(f"{cls.name()} has no setting '{name}'; {suggest(name, known)}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        hints = _hints(type(self))  # type: ignore[arg-type]
        for name, value in self.settings().items():
            if expected(value, hint := hints.get(name)):
                require(f"{self.name()}: {name}", value, hint)
            if type(value) is not float and hint in (float, Positive, NonNegative, Fraction):
                object.__setattr__(self, name, float(value))  # mass=2 shares mass=1.0's kernel
        self.validate()

    def validate(self) -> None:
        """Raise `InputError` if settings that are each valid do not fit together."""

    @classmethod
    def name(cls) -> str:
        """The name on the command line: `PointMass` is `point-mass`."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", cls.__name__).lower()

    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def replace(self, **changes: Any) -> Self:
        return type(self)(**self.settings() | changes)

    def changed(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        changed = {}
        for field in dataclasses.fields(self):
            value, default = getattr(self, field.name), field.default
            if callable(field.default_factory):
                default = field.default_factory()
            if value is not default and digest(value) != digest(default):
                changed[field.name] = value
        return changed

    @property
    def label(self) -> str:
        """As one would type it on the command line."""
        return (self.name() + repr(self).removeprefix(type(self).__name__)).removesuffix("()")

    def __repr__(self) -> str:
        shown = [f"{name}={_brief(value)}" for name, value in self.changed().items()]
        return f"{type(self).__name__}({', '.join(shown)})"

    def __eq__(self, other: Any) -> bool:
        same_kind = type(other) is type(self)
        return same_kind and digest(self.settings()) == digest(other.settings())

    def __hash__(self) -> int:
        return hash(type(self))
