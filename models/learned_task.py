"""`LearnedTask`: a system that is known only from a log, as a task to plan on."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from models.ensemble import Ensemble
from models.model import innermost
from models.saved import load_model, read_arrays
from tasks import Box, Discrete, InputError, Task
from tasks.settings import Array
from tasks.spaces import Space
from tasks.task import reads_time

MOST_STARTS, MOST_CHOICES = 1000, 10


class LearnedTask(Task):
    """The dynamics, reward and end that `planlab fit` learned, with the log's starts and actions.

    A subclass may give any of them itself, and must give `reward` if the log had none.
    """

    folder: str = "fitted"

    def validate(self) -> None:
        if not isinstance(innermost(self.fitted_model), Ensemble):
            raise InputError(f"{self.folder} holds a task's parameters; use that task instead")
        if not (self._overrides("reward") or self.function("reward")):
            raise InputError(
                f"the model in {self.folder} has no reward; fit it again with --reward COL, or "
                "write `reward` in a subclass of LearnedTask"
            )

    @cached_property
    def fitted_model(self) -> Any:
        return load_model(Path(self.folder, "model.npz"))

    @cached_property
    def _seen(self) -> tuple[Array, Space]:
        """The first states of the log's runs, and the range of its actions."""
        log = read_arrays(Path(self.folder, "transitions.npz"))
        starts, u = log["x"][log["t"] == log["t"].min()][:MOST_STARTS], log["u"]
        values = np.unique(u).tolist()
        if u.shape[1] == 1 and len(values) <= MOST_CHOICES and values == [*range(len(values))]:
            return starts, Discrete(len(values))
        return starts, Box(u.min(axis=0), u.max(axis=0))

    @property
    def actions(self) -> Space:
        return self._seen[1]

    @property
    def angles(self) -> tuple[int, ...]:
        return tuple(self.fitted_model.system.angles)

    @property
    def family(self) -> str:
        return str(self.fitted_model.system.task or self.name())

    def start(self, rng: np.random.Generator) -> Array:
        return np.array(rng.choice(self._seen[0]))

    def dynamics(self, x: Array, u: Any, w: Array, t: int) -> Array:
        """The mean of the ensemble."""
        return np.asarray(self.fitted_model.uncertainty(x[None], np.reshape(u, (1, -1))).mean[0])

    def reward(self, x: Array, u: Any, x_next: Array, t: int) -> Any:
        reward = self.fitted_model.reward_function(x, u, x_next)
        return reward + self.end_reward * self.done(x, u, x_next, t)

    def done(self, x: Array, u: Any, x_next: Array, t: int) -> Any:
        return self._done(x, u, x_next) if self._done else False

    @cached_property
    def _done(self) -> Any:
        return self.function("done")

    @property
    def end_reward(self) -> float:
        """The part of a learned reward that comes with the end of an episode."""
        return 0.0 if self._overrides("reward") else float(self.fitted_model.end_reward)

    def function(self, name: str) -> Any:
        """The learned `reward` or `done`, if there is one and a subclass has not replaced it."""
        learned = getattr(self.fitted_model, f"{name}_function", None)
        return learned if learned and not self._overrides(name) else None

    def _overrides(self, name: str) -> bool:
        return getattr(type(self), name) is not getattr(LearnedTask, name)

    @cached_property
    def time_varying(self) -> bool:
        return any(self._overrides(n) and reads_time(getattr(self, n)) for n in ("reward", "done"))
