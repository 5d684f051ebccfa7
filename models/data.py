"""`Dataset`: logged transitions, and what is known of the system that they came from."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tasks import Discrete, InputError, Task, wrap
from tasks.gym import BlackBox, GymTask
from tasks.settings import Array

FEWEST_ROWS = 10


class System(NamedTuple):
    """What a model must agree on with a task to stand in for it."""

    task: str  # its name, or empty if unknown
    nx: int
    nu: int
    angles: tuple[int, ...] = ()
    choices: int = 0  # the number of discrete actions; 0 for continuous ones

    @classmethod
    def of(cls, task: Task) -> "System":
        choices = task.actions.n if isinstance(task.actions, Discrete) else 0
        return cls(task.family, task.size, task.actions.size, tuple(task.angles), choices)

    def view_of(self, task: Task, rewarded: bool) -> Task:
        """The task, or its black box if these states are not the environment's true ones."""
        if not isinstance(task, GymTask) or task.true_state:
            return task
        if task.observations_only or self.nx != task.size:
            return BlackBox.over(task)
        seen = BlackBox.over(task)
        return seen if rewarded and self.nx == seen.size else task

    def check(self, task: Task, what: str) -> None:
        wanted = System.of(task)
        if self.task and self.task != wanted.task:
            raise InputError(f"{what} is for {self.task}, not {wanted.task}; use it with that task")
        if (self.nx, self.nu) != (wanted.nx, wanted.nu):
            raise InputError(
                f"{what} has {self.nx} state and {self.nu} action coordinates, but {task.label} "
                f"has {wanted.nx} and {wanted.nu}; use it with the task that it is for"
            )


@dataclass(frozen=True, eq=False)
class Dataset:
    """Row i is the transition from x[i] under u[i] to x_next[i], at step t[i] of its episode."""

    system: System
    x: Array  # [N, nx]
    u: Array  # [N, nu]
    x_next: Array  # [N, nx]
    t: Array  # [N]
    reward: Array | None = None  # [N]
    done: Array | None = None  # [N]: the episode was terminated there, not merely truncated
    names: tuple[str, ...] | None = None  # of the state's columns, then of the action's

    @classmethod
    def of(cls, task: Task, episodes: Sequence[Any]) -> "Dataset":
        if isinstance(seen := getattr(episodes[0], "task", None), BlackBox):  # as a learner met it
            task = seen
        parts = [
            (e.states[:-1], e.actions, e.states[1:], np.arange(len(e.actions))) for e in episodes
        ]
        x, u, x_next, t = map(np.concatenate, zip(*parts, strict=True))
        data = cls(System.of(task), x, u, x_next, t)
        if not isinstance(task, BlackBox):  # any other task has its own reward and end
            return data
        done = np.zeros(len(data), bool)
        done[np.cumsum([len(e.actions) for e in episodes]) - 1] = [e.terminated for e in episodes]
        return replace(data, reward=np.concatenate([e.rewards for e in episodes]), done=done)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Any) -> "Dataset":
        return replace(self, **{name: column[rows] for name, column in self.columns().items()})

    def columns(self) -> dict[str, Any]:
        """Every field that has a value for each row."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def __add__(self, more: "Dataset") -> "Dataset":
        joined: Any = {k: np.concatenate([v, getattr(more, k)]) for k, v in self.columns().items()}
        return replace(self, **joined)

    def view_of(self, task: Task) -> Task:
        """The task, or its black box if these rows are its observations."""
        return self.system.view_of(task, rewarded=self.reward is not None)

    def for_task(self, task: Task, what: str = "the data") -> "Dataset":
        """The same rows, read with the task's angles and kind of action."""
        self.system.check(task := self.view_of(task), what)
        system = System.of(task)
        if system.choices and not np.isin(self.u, np.arange(system.choices)).all():
            raise InputError(
                f"{what} has actions other than {task.label}'s 0 to {system.choices - 1}"
            )
        return replace(self, system=system)

    def error(self, predicted: Array) -> Array:
        """x_next minus a prediction [..., N, nx], the short way round on angles."""
        error, angles = self.x_next - predicted, list(self.system.angles)
        error[..., angles] = wrap(error[..., angles])  # type: ignore[arg-type]
        return np.asarray(error)

    @property
    def change(self) -> Array:
        return self.error(self.x)

    def npz(self) -> bytes:
        arrays: Any = self.columns() | {"task": self.system.task}
        np.savez(file := io.BytesIO(), next_x=arrays.pop("x_next"), **arrays)
        return file.getvalue()

    def save(self, path: str | Path) -> None:
        """As CSV or NPZ, by the file's ending."""
        if Path(path).suffix.lower() == ".npz":
            Path(path).write_bytes(self.npz())
            return
        more = {name: v for name, v in self.columns().items() if name in ("reward", "done")}
        states, actions = (
            [f"{c}{i}" for i in range(n)] for c, n in (("x", self.system.nx), ("u", self.system.nu))
        )
        lines = [["task", "t", *states, *actions, *(f"next_{name}" for name in states), *more]]
        rows = np.column_stack([self.x, self.u, self.x_next, *more.values()]).tolist()
        for t, row in zip(self.t, rows, strict=True):
            lines.append([self.system.task, str(int(t)), *map(repr, row)])
        Path(path).write_text("".join(",".join(line) + "\n" for line in lines), encoding="utf-8")
