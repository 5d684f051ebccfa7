"""Names as they are typed: `cem(iterations=3)`, `gym:Hopper-v5` or `boat.py:Boat(drag=0.2)`."""

import functools
import hashlib
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from compare.controller import require_kind
from compare.names import split
from models import MODELS, LearnedTask, Model, load_model
from planners import PLANNERS, Planner
from tasks import TASKS, InputError, Task
from tasks.errors import explain, is_users, suggest
from tasks.gym import gym_task, is_environment

GYM, MUJOCO = "gym:", "mujoco:"
KINDS: dict[str, tuple[type, dict[str, Any]]] = {
    "task": (Task, TASKS),
    "model": (Model, MODELS),
    "planner": (Planner, PLANNERS),
}
_files: dict[Path, ModuleType] = {}  # those that were named as FILE.py
_neighbours: dict[str, tuple[Path, bytes]] = {}  # the user's modules that they imported, as read


def resolve(kind: str, given: Any) -> tuple[str, Any]:
    """The label and the object, for a typed name or for an object."""
    base, known = KINDS[kind]
    if kind == "task" and is_environment(given):
        given = gym_task(given)
    if not isinstance(given, str):
        return require_kind(kind, given, base).label, given
    name, settings = split(given)
    for function in "reward", "done":  # of a black box
        if kind == "task" and is_in_file(str(settings.get(function))):
            settings[function] = from_file(settings[function], {})
    if kind == "model" and name.lower() == "guided" and isinstance(settings.get("model"), str):
        settings["model"] = resolve(kind, settings["model"])[1]
    if kind == "task" and name.startswith(GYM):
        return given.strip(), gym_task(name.removeprefix(GYM), **settings)
    if kind == "task" and name.startswith(MUJOCO):
        known = robots()
    if is_in_file(name):
        return given.strip(), resolve(kind, from_file(name, settings))[1]
    if kind == "model" and name.lower().endswith(".npz"):
        return given.strip(), load_model(Path(name)).replace(**settings)
    if kind == "task" and name.lower() not in known and Path(name, "model.npz").is_file():
        return given.strip(), LearnedTask(folder=name, **settings)
    if name.lower() not in known:
        mend = (
            f"name a class in it, as {name}:Name" if name.endswith(".py") else suggest(name, known)
        )
        raise InputError(f"there is no {kind} '{name}'; {mend}")
    return given.strip(), known[name.lower()](**settings)


def robots() -> dict[str, Any]:
    from tasks.mujoco import ROBOTS  # which needs MuJoCo

    return {MUJOCO + name: robot for name, robot in ROBOTS.items()}


def summary(cls: type) -> str:
    """The first line of its docstring, unless that is the signature that `dataclass` puts there."""
    line = (cls.__doc__ or "").strip().partition("\n")[0]
    return "" if line.startswith(f"{cls.__name__}(") else line


def is_in_file(name: str) -> bool:
    return bool(re.search(r"\.py:\w+$", name))


def from_file(name: str, settings: dict[str, Any]) -> Any:
    """What `FILE.py:Name` stands for: the class, made with these settings, or an object."""
    file, _, attribute = name.rpartition(":")
    module = _load(Path(file))
    if not hasattr(module, attribute):
        own = [
            k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        raise InputError(f"{file} has no '{attribute}'; {suggest(attribute, own)}")
    found = getattr(module, attribute)
    if is_environment(found, or_class=True):
        return gym_task(found, **settings)
    try:
        if isinstance(found, type):
            return found(**settings)
        return found.replace(**settings) if settings else found
    except Exception as error:
        raise InputError(f"cannot make {name}: {explain(error)}") from error


def _load(path: Path) -> ModuleType:
    """Under a private name, so that a user's `tasks.py` or `models.py` hides nothing of ours."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if (full := path.resolve()) in _files:
        return _files[full]
    name = "_planlab_" + hashlib.sha256(bytes(full)).hexdigest()[:12]
    spec = importlib.util.spec_from_file_location(name, full)
    assert spec
    module = importlib.util.module_from_spec(spec)
    before, sys.modules[name] = set(sys.modules), module
    if str(full.parent) not in sys.path:
        sys.path.append(str(full.parent))  # last, for the file's own neighbours
    # Python's .pyc files miss an edit of the same length within the same second.
    usual, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    except Exception as error:
        raise InputError(f"cannot load {path}: {explain(error)}") from error
    except SystemExit as error:
        raise InputError(
            f"cannot load {path}, which exits: {explain(error)}; put what it runs as a script "
            'under `if __name__ == "__main__":`'
        ) from error
    finally:
        sys.dont_write_bytecode = usual
        for new in set(sys.modules) - before - {name}:
            file = Path(getattr(sys.modules[new], "__file__", None) or "/").resolve()
            if file.is_relative_to(full.parent) and is_users(new) and file.suffix == ".py":
                cloudpickle.register_pickle_by_value(sys.modules[new])
                _neighbours[new] = file, file.read_bytes()
    cloudpickle.register_pickle_by_value(module)  # workers get the code itself, not a path to it
    return _files.setdefault(full, module)


def forget_files() -> None:
    """Have named files run again when next asked for, and their neighbours if one has changed."""
    _files.clear()
    if any(not file.is_file() or file.read_bytes() != text for file, text in _neighbours.values()):
        while _neighbours:
            sys.modules.pop(_neighbours.popitem()[0], None)


def _reduce_cache(function: Any) -> Any:
    """Left alone, a cached function travels as a name, which a worker cannot import."""
    if not is_users(function.__module__):
        return function.__reduce__()
    return _cached, (function.__wrapped__, function.cache_parameters())


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


_reducers = cloudpickle.Pickler.dispatch_table
_reducers[type(functools.cache(print))] = _reduce_cache
_reducers[functools.cached_property] = lambda p: (type(p), (p.func,), {"attrname": p.attrname})


def resolve_any(text: str) -> Any:
    """A task, a model or a planner, whichever the name stands for."""
    name, settings = split(text)
    found = from_file(name, settings) if is_in_file(name) else None
    for kind, (base, known) in KINDS.items():
        if (
            isinstance(found, base)
            or name.lower() in known
            or (kind == "model" and name.endswith(".npz"))
            or (kind == "task" and name.startswith((GYM, MUJOCO)))
        ):
            return resolve(kind, found or text)[1]
    raise InputError(f"{name} is no Task, Model or Planner; name one as FILE.py:Class")
