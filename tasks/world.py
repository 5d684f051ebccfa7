"""The world that an episode acts in."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from tasks.settings import Array

if TYPE_CHECKING:
    from tasks.task import Task


class World(Protocol):
    """Anything with these two methods can be acted in; it need not follow the task's equations."""

    def reset(self, seed: int) -> Array:
        """Begin an episode and give its first state."""

    def step(self, u: Array) -> tuple[Array, float, bool]:
        """The next state, the reward, and whether the episode has ended."""


class RealStep(NamedTuple):
    """What the task's own Python was given and what it gave, to check a compiled model against."""

    x: Array
    u: Array
    w: Array
    t: int
    undisturbed: Array  # the result of `dynamics`
    x_next: Array
    reward: float
    done: bool


class Simulation:
    """The task's own Python functions, with disturbances that no planner is told about.

    `noise` is the deviation of a Gaussian added to each coordinate at every step. `push` is the
    length of a kick in a random direction, a quarter, a half and three quarters of the way in.
    """

    def __init__(self, task: "Task", noise: float = 0.0, push: float = 0.0) -> None:
        if noise or push:
            task.require_continuous_states("noise and push")
        self.task, self.noise, self.push = task, noise, push
        self.push_times = {task.steps * quarter // 4 for quarter in (1, 2, 3)}
        self.log: list[RealStep] = []
        self.departure = ""  # how the world was seen not to follow the task, if it was

    def reset(self, seed: int) -> Array:
        self.rng = np.random.default_rng(seed)
        self.x = np.array(self.task.start(self.rng), dtype=float).reshape(-1)
        self.t, self.log = 0, []
        return self.x.copy()

    def step(self, u: Array) -> tuple[Array, float, bool]:
        task, x, t, action = self.task, self.x, self.t, self.task.actions.as_argument
        w = self.rng.standard_normal(task.noise_size)
        # Each function gets copies, so that what it writes to them goes no further.
        moved = task.dynamics(x.copy(), action(u.copy()), w.copy(), t)
        x_next = self.disturbed(moved := np.array(moved, dtype=float).reshape(-1))
        reward, ended = (
            function(x.copy(), action(u.copy()), x_next.copy(), t)
            for function in (task.reward, task.done)
        )
        reward, done = np.asarray(reward, dtype=float).item(), bool(ended) or t + 1 == task.steps
        if done:
            reward += np.asarray(task.final_reward(x_next.copy()), dtype=float).item()
        self.log.append(RealStep(x, u, w, t, moved, x_next, reward, bool(ended)))
        self.x, self.t = x_next, t + 1
        return x_next.copy(), reward, done

    def place(self, x: Array) -> None:
        """Carry on from another state."""
        self.x = x.copy()

    def disturbed(self, x: Array) -> Array:
        if self.noise:
            x = self.task.with_noise(x, self.noise, self.rng)
        if self.push and self.t in self.push_times:
            x = self.task.with_push(x, self.push, self.rng)
        return x
