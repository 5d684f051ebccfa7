"""An environment as a learner meets it: through `reset` and `step` alone."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from tasks.errors import InputError
from tasks.gym.base import GymTask, GymWorld
from tasks.settings import Array
from tasks.task import Numbers, Task

MOST_OBSERVED = 2048  # numbers; a picture needs another kind of model


class BlackBox(GymTask):
    """State: the observation. The reward and the end are functions that are given or learned."""

    known: GymTask | None = None  # the same environment with a model of it, if there is any
    why: str = ""  # there is none
    end_reward: float = 0.0  # added to `reward_function` by a step that ends the episode

    def validate(self) -> None:
        if not 0 < self.size <= MOST_OBSERVED:
            raise InputError(
                f"{self.label} observes {self.size:,} numbers, and a learned model takes 1 to "
                f"{MOST_OBSERVED:,}; wrap it so that it observes a short vector"
            )

    @staticmethod
    def over(task: GymTask) -> "BlackBox":
        """The same environment, with nothing known of it but what `reset` and `step` give."""
        if isinstance(task, BlackBox):
            return task
        shared = {field.name: getattr(task, field.name) for field in dataclasses.fields(GymTask)}
        return BlackBox(**shared, known=task)

    @property
    def no_model(self) -> str:
        """Why there are no known dynamics to plan on."""
        why = self.why or "is seen through its observations alone"
        return f"{self.label} {why}, so it has no known model; learn one, with --model pe"

    def environment(self) -> Any:
        return self.known.environment() if self.known else self.factory.make()

    def world(self, noise: float = 0.0, push: float = 0.0, env: Any = None) -> "BlackBoxWorld":
        return BlackBoxWorld(self, noise, push, env)

    def access(self, env: Any) -> Any:
        return env

    def read(self, inner: Any, observation: Any, reward: float = 0.0, done: bool = False) -> Array:
        return self.factory.observed(observation)

    def write(self, inner: Any, x: Array) -> None:
        raise InputError(f"{self.label} has a state that cannot be set")

    def action(self, u: Array) -> Any:
        return self.factory.action(u)

    def start(self, rng: np.random.Generator) -> Array:
        return np.array(rng.choice(self.factory.starts))

    def dynamics(self, x: Array, u: Any, w: Array, t: int) -> Numbers:
        raise InputError(self.no_model)

    def function(self, name: str) -> Any:
        """What was given or learned for one of a task's functions, if anything."""
        if name == "reward" and not self.reward_function:
            raise InputError(
                f"the model has no reward for the observations of {self.label}; fit it to a log "
                'with a reward column, or give the task reward="FILE.py:function"'
            )
        return getattr(self, f"{name}_function", None)

    def reward(self, x: Array, u: Any, x_next: Array, t: int) -> Any:
        reward = self.reward_function(x, u, x_next)  # type: ignore[misc]
        return reward + self.end_reward * self.done(x, u, x_next, t) if self.end_reward else reward

    def done(self, x: Array, u: Any, x_next: Array, t: int) -> Any:
        return self.done_function(x, u, x_next) if self.done_function else False

    def defines(self, function: str) -> bool:
        return self.done_function is not None if function == "done" else super().defines(function)

    def verify(self) -> None:
        x, u = self.factory.starts[0], self.actions.as_argument(self.actions.rest.copy())
        for name in "reward", "done":
            if getattr(self, f"{name}_function"):
                self._tried(name, 1, x.copy(), u, x.copy(), 0)


class BlackBoxWorld(GymWorld):
    """Noise and pushes move the hidden state, and so show in the next observation."""

    task: BlackBox
    terminated = False  # by the last step, and not merely truncated

    def __init__(self, task: BlackBox, noise: float = 0.0, push: float = 0.0, env: Any = None):
        super().__init__(task, noise, push, env)
        self.hidden = None
        if noise or push:
            if not task.known:
                raise InputError(f"{task.label} {task.why}; leave out noise and push")
            self.hidden = task.known.world(noise, push, self.env)

    def step(self, u: Array) -> tuple[Array, float, bool]:
        observation, reward, terminated, truncated, _ = self.env.step(self.task.action(u))
        self.x, self.terminated = self.task.read(self.env, observation), bool(terminated)
        if hidden := self.hidden:
            hidden.rng, hidden.t = self.rng, self.t
            hidden.place(hidden.disturbed(hidden.task.read(hidden.inner, observation)))
        self.t += 1
        done = bool(terminated or truncated) or self.t == self.task.steps
        return self.x.copy(), np.asarray(reward, dtype=float).item(), done


def outside(low: Array, high: Array) -> Callable[..., Any]:
    """A `done` that holds when a coordinate leaves its range."""
    return lambda x, u, x_next: np.any((x_next < low) | (x_next > high))


def stands_for(seen: Task, task: Task) -> bool:
    """Whether it is that task, or else its black box, whatever has been learned of that."""
    if isinstance(seen, BlackBox) and isinstance(task, GymTask):
        return (seen.factory, seen.steps) == (task.factory, task.steps)
    return seen == task
