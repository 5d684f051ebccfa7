"""What the tasks for all Gymnasium environments share, and the real environment as a world."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tasks.settings import Array
from tasks.spaces import Space
from tasks.task import Task
from tasks.world import RealStep, Simulation

if TYPE_CHECKING:
    from tasks.gym.factory import Factory
else:
    Factory = Any  # its module needs Gymnasium


class GymTask(Task):
    """An environment with a model of it, whose settings are the environment's attributes."""

    factory: Factory
    # For learned models: functions of (observation, action, next observation), where they are known
    reward_function: Callable[..., Any] | None = None
    done_function: Callable[..., Any] | None = None
    true_state: bool = False  # or they get this task's state, reward and end, not a black box

    has_equations: ClassVar[bool] = False  # so that `dynamics` is a few lines of Python
    outliers: ClassVar[float] = 0.0  # the share of steps whose reward may miss `tolerance`
    spellings: ClassVar[dict[str, str]] = {}  # where the environment has another name for one
    assumes: ClassVar[dict[str, Any]] = {}  # attributes that the model needs left as they are

    @classmethod
    def of(cls, factory: Factory, env: Any, **settings: Any) -> Self:
        """With the settings that this environment has."""
        found = {name: getattr(env.unwrapped, own) for name, own in cls._attributes(env).items()}
        return cls(factory=factory, **found | settings)

    @classmethod
    def _attributes(cls, env: Any) -> dict[str, str]:
        """Each setting's name in the environment, where it may be private or in capitals."""
        names = {field.name for field in dataclasses.fields(cls)} - {*GymTask.__dataclass_fields__}
        return {
            name: own
            for name in names
            for own in (name.upper(), cls.spellings.get(name, name), f"_{name}")  # the last wins
            if own in dir(env.unwrapped)
        }

    @classmethod
    def unusual(cls, inner: Any) -> set[str]:
        """The attributes of this environment that are not as the model needs them."""
        return {k for k, v in cls.assumes.items() if np.any(getattr(inner, k, v) != v)}

    @property
    def tolerance(self) -> float:
        """By how much more than rounding the model's reward may be off."""
        return 0.0

    @property
    def observations_only(self) -> bool:
        """Whether no model can be learned of this task's own state, but only of its black box."""
        given = self.reward_function or self.done_function
        return not self.true_state and bool(self.opaque or given)

    def environment(self) -> Any:
        """A new one, with this task's settings."""
        env = self.factory.make()
        for name, own in self._attributes(env).items():
            setattr(env.unwrapped, own, getattr(self, name))
        return env

    def world(self, noise: float = 0.0, push: float = 0.0, env: Any = None) -> "GymWorld":
        return GymWorld(self, noise, push, env)

    @property
    def actions(self) -> Space:
        return self.factory.actions

    def start(self, rng: np.random.Generator) -> Array:
        return self.world().reset(int(rng.integers(2**31)))

    # How a subclass meets its environment

    def access(self, env: Any) -> Any:
        """What `read`, `write` and `predict_step` work on."""
        return env.unwrapped

    def read(self, inner: Any, observation: Any, reward: float = 0.0, done: bool = False) -> Array:
        """The state that the environment is in, having just given these."""
        return np.array(inner.state, dtype=float)

    def write(self, inner: Any, x: Array) -> None:
        """Put it in another state."""
        inner.state = x.copy()

    def play(self, env: Any, u: Array) -> tuple[Any, float, bool]:
        """One real step: the observation, the reward, and whether that was the last."""
        observation, reward, terminated, truncated, _ = env.step(self.action(u))
        return observation, np.asarray(reward, dtype=float).item(), bool(terminated or truncated)

    def action(self, u: Array) -> Any:
        """The action as the environment takes it."""
        return self.actions.as_argument(u.copy())

    def predict_step(self, inner: Any, x: Array, u: Array) -> tuple[Array, float, bool]:
        """The model's next step, with the environment's own random draws. Only for checks."""
        action = self.actions.as_argument(u)
        x_next = np.array(self.dynamics(x, action, np.empty(0), 0))
        return x_next, self.reward(x, action, x_next, 0), self.done(x, action, x_next, 0)

    def same_state(self, a: Array, b: Array) -> bool:
        """Whether the model's state passes for the environment's."""
        compared = slice(-1 if self.opaque else None)  # equal snapshots need not be equal bytes
        return np.allclose(self.difference(a, b)[compared], 0, atol=1e-5)

    # Names

    @property
    def family(self) -> str:
        return self.factory.family

    @property
    def label(self) -> str:
        return self.factory.label

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {self.label}>"


class GymWorld(Simulation):
    """The real environment: seed s is `reset(seed=s)`, and the rewards are its own."""

    task: GymTask

    def __init__(self, task: GymTask, noise: float = 0.0, push: float = 0.0, env: Any = None):
        super().__init__(task, noise, push)
        self.env = task.environment() if env is None else env
        self.inner = task.access(self.env)

    def reset(self, seed: int) -> Array:
        self.rng, self.t = np.random.default_rng([seed, 2]), 0
        self.env.unwrapped.np_random = np.random.default_rng(seed)  # in case `reset` does not
        self.x, self.log = self.task.read(self.inner, self.env.reset(seed=int(seed))[0]), []
        return self.x.copy()

    def step(self, u: Array) -> tuple[Array, float, bool]:
        observation, reward, done = self.task.play(self.env, u)
        x = self.task.read(self.inner, observation, reward, done)
        if self.task.has_equations:
            self.check(u, x)
        if self.noise or self.push:
            self.place(x := self.disturbed(x))
        self.x, self.t = x, self.t + 1
        return x.copy(), reward, done or self.t == self.task.steps

    def place(self, x: Array) -> None:
        self.task.write(self.inner, x)
        self.x = x.copy()

    def check(self, u: Array, x_next: Array) -> None:
        """A few random steps may miss a change that comes late, so every real step is compared."""
        x, reward, done = self.task.predict_step(self.inner, self.x, u)
        self.log.append(RealStep(self.x, u, np.empty(0), self.t, x, x, reward, done))
        if not self.departure and np.abs(self.task.difference(x, x_next)).max() > 1e-4:
            self.departure = (
                f"{self.task.label} left its usual equations at step {self.t}, so the model is "
                "wrong; make the change in the `step` of a wrapper, and planlab will plan on copies"
            )
