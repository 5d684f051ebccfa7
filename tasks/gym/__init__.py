"""Gymnasium environments as tasks. This file, `base` and `black_box` load without Gymnasium."""

import sys
from importlib.util import find_spec
from typing import Any

from tasks.errors import InputError
from tasks.gym.base import GymTask, GymWorld
from tasks.gym.black_box import BlackBox
from tasks.seeding import seeded_globals

__all__ = ["BlackBox", "GymTask", "GymWorld", "gym_task", "is_environment"]


def is_environment(value: Any, or_class: bool = False) -> bool:
    gymnasium = sys.modules.get("gymnasium")  # whoever has an environment has imported it
    kind = value if or_class and isinstance(value, type) else type(value)
    return gymnasium is not None and issubclass(kind, gymnasium.Env)


@seeded_globals()  # the constructor and the probes may draw from them
def gym_task(
    env: Any,
    /,
    steps: int | None = None,
    horizon: int | None = None,
    name: str | None = None,
    black_box: bool = False,
    true_state: bool = False,
    **arguments: Any,
) -> GymTask:
    """The task for an environment, its class or its id; other keywords go to its constructor.

    For learned models, `reward` and `done` may be functions of (x, u, x_next), x an observation.
    """
    if not find_spec("gymnasium"):
        raise InputError("this needs Gymnasium; in planlab's folder, run: pip install '.[gym]'")
    from tasks.gym.adapter import adapt

    given = {"steps": steps, "horizon": horizon, "true_state": true_state or None}
    settings: dict[str, Any] = {k: v for k, v in given.items() if v is not None}
    for function in "reward", "done":
        if callable(arguments.get(function)):
            settings[f"{function}_function"] = arguments.pop(function)
    if true_state and (black_box or any(map(callable, settings.values()))):
        raise InputError("true_state does not go with black_box, reward or done; leave it out")
    return adapt(env, arguments, name, settings, black_box)
