"""The world that an episode acts in."""

from typing import TYPE_CHECKING, Protocol

import numpy as np

from tasks.errors import InputError
from tasks.settings import Array

if TYPE_CHECKING:
    from tasks.task import Task


class World(Protocol):
    """Anything with these two methods can be acted in; it need not follow the task's equations."""

    def reset(self, seed: int) -> Array:
        """Begin an episode and give its first state."""

    def step(self, u: Array) -> tuple[Array, float, bool]:
        """The next state, the reward, and whether the episode has ended."""


class Simulation:
    """The task's own Python functions, with disturbances that no planner is told about.

    `noise` is the deviation of a Gaussian added to each coordinate at every step. `push` is the
    length of a kick in a random direction, a quarter, a half and three quarters of the way in.
    """

    def __init__(self, task: "Task", noise: float = 0.0, push: float = 0.0) -> None:
        if (task.states or task.opaque) and (noise or push):
            kind = "finitely many states" if task.states else "a state that cannot be set"
            raise InputError(f"{task.label} has {kind}; leave out noise and push")
        self.task, self.noise, self.push = task, noise, push
        self.push_times = {task.steps * quarter // 4 for quarter in (1, 2, 3)}

    def reset(self, seed: int) -> Array:
        self.rng = np.random.default_rng(seed)
        self.x = np.array(self.task.start(self.rng), dtype=float).reshape(-1)
        self.t = 0
        return self.x.copy()

    def step(self, u: Array) -> tuple[Array, float, bool]:
        task, x, t, action = self.task, self.x, self.t, self.task.actions.as_argument
        w = self.rng.standard_normal(task.noise_size)
        x_next = np.array(task.dynamics(x.copy(), action(u.copy()), w, t), dtype=float).reshape(-1)
        x_next = self.disturbed(x_next)
        reward = np.asarray(task.reward(x, action(u), x_next, t), dtype=float).item()
        done = bool(task.done(x, action(u), x_next, t)) or t + 1 == task.steps
        if done:
            reward += np.asarray(task.final_reward(x_next), dtype=float).item()
        self.x, self.t = x_next, t + 1
        return x_next.copy(), reward, done

    def place(self, x: Array) -> None:
        """Carry on from another state."""
        self.x = x.copy()

    def disturbed(self, x: Array) -> Array:
        if self.noise:
            x = x + self.noise * self.rng.standard_normal(len(x))
        if self.push and self.t in self.push_times:
            direction = self.rng.standard_normal(len(x))
            x = x + self.push * direction / np.linalg.norm(direction)
        return x
