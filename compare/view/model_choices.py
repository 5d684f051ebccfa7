"""The three models that the window swaps between: known, wrong and learned."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from compare.fitting import collect, ready, view_for
from models import Dynamics, Known, Model, Ridge
from models.known import NoDynamics
from tasks import InputError, Linear, Task
from tasks.errors import explain
from tasks.gym import GymTask

KINDS = ("known", "wrong", "learned")
ERROR = 1.5  # the wrong model is out by this factor


class ModelChoice(NamedTuple):
    label: str
    dynamics: Dynamics | None  # if there is none, the label says why


def kind_of(model: Model) -> str:
    if type(model) is Known:
        return "wrong" if model.believed else "known"
    return "learned"


def wrong_model(task: Task) -> Model:
    """The mass is overrated, or failing that the first real setting that changes the motion."""
    if isinstance(task, Linear):
        return Known(believed={"A": task.system.A, "B": ERROR * task.system.B})
    real = {name: v for name, v in task.settings().items() if isinstance(v, float)}
    for name in sorted(real, key=lambda name: (name != "mass", "mass" not in name)):
        with suppress(InputError):  # the setting may not go that high
            model = Known(believed={name: round(ERROR * real[name], 9)})
            data = collect(task, 20)
            true, wrong = (m.bind(task).step(data.x, data.u, data.t) for m in (Known(), model))
            if not np.array_equal(true.x_next, wrong.x_next):
                return model
    raise InputError("none of its settings changes how it moves")


def learned_model(task: Task) -> Model:
    """Quick to fit, on enough data to be of use but so little that its uncertainty shows."""
    return Ridge(data=min(125 * task.size**2, 5000))


def model_choices(task: Task, given: Model, noise: float) -> dict[str, ModelChoice]:
    """The given model takes the place of its kind. Only its own faults are raised."""
    seen = view_for(given, task) if task.opaque else task  # a true state can be drawn and moved
    dynamics = ready(given, seen, noise=noise).bind(seen)
    found, task = {kind_of(given): ModelChoice(given.label, dynamics)}, dynamics.task
    makers = {"known": lambda _: Known(), "wrong": wrong_model, "learned": learned_model}
    for kind in (kind for kind in KINDS if kind not in found):
        try:
            model = makers[kind](task)
            if isinstance(task, GymTask) and task.observations_only and kind == "learned":
                raise InputError("it would see the observations alone; start with --model ridge")
            matrices = kind == "wrong" and isinstance(task, Linear)  # which make a poor label
            label = f"known, with {ERROR} times B" if matrices else model.label
            dynamics = ready(model, task, noise=noise).bind(task)
            if isinstance(dynamics, NoDynamics):
                raise InputError("it is a black box")
            if task.states and not dynamics.keeps_states:
                raise InputError("it would land between the states")
            found[kind] = ModelChoice(label, dynamics)
        except Exception as error:  # a user's task may fail in any way
            found[kind] = ModelChoice(f"{task.label} has no {kind} model: {explain(error)}", None)
    return found
