"""System identification: the task's own equations, with some parameters fitted to data."""

from typing import Any

import numpy as np

from models.data import Dataset
from models.dynamics import Dynamics
from models.known import Known, TakesTaskSettings
from models.learner import Learner, Rows
from tasks import InputError, Task
from tasks.errors import suggest
from tasks.settings import Array


class Fitted(Known):
    """Identified parameters, which remember the task that they are for."""

    system: Any = None

    def changed(self) -> dict[str, Any]:
        return dict(self.believed)

    def bind(self, task: Task) -> Dynamics:
        self.system.check(task, "the model")
        return super().bind(task)


class Identified(TakesTaskSettings, Learner):
    """The task's equations, fitted from first guesses: identified(mass=2); by default the mass."""

    data: Rows = 200

    def fit(self, data: Dataset, rng: np.random.Generator, task: Task | None = None) -> Fitted:
        from scipy.optimize import least_squares

        if task is None:
            raise InputError("identified needs the task's equations; name the task")
        numeric = {
            name: value for name, value in task.settings().items() if isinstance(value, float)
        }
        # Without a guess, start well away from the truth.
        guesses: dict[str, Any] = self.believed or {"mass": 1.5 * numeric.get("mass", 1.0)}
        for name in guesses:
            if name not in numeric:
                raise InputError(
                    f"{task.label} has no parameter '{name}' to identify; {suggest(name, numeric)} "
                    "(give a first guess, as in 'identified(length=2)')"
                )
        task.replace(**guesses)
        spread = data.change.std(axis=0)

        def model(values: Array) -> Fitted:
            believed = dict(zip(guesses, values.tolist(), strict=True))
            return Fitted(system=data.system, particles=self.particles, believed=believed)

        def residuals(values: Array) -> Array:
            try:
                predicted = model(values).bind(task).step(data.x, data.u, data.t).x_next
            except InputError:  # outside the parameter's range; SciPy then takes a shorter step
                return np.full(data.x.size, np.nan)
            return (data.error(predicted) / np.where(spread > 0, spread, 1.0)).ravel()

        # A soft loss, so that a few pushed transitions do not drag the fit.
        start = np.array(list(guesses.values()), dtype=float)
        return model(least_squares(residuals, start, x_scale="jac", loss="soft_l1", f_scale=0.1).x)
