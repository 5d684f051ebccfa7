"""`Learner`: the settings of a model that must first be fitted to data."""

from typing import Annotated, ClassVar

import numpy as np

from models.data import FEWEST_ROWS, Dataset
from models.dynamics import Dynamics
from models.model import Model
from tasks import InputError, Task
from tasks.settings import Between

Rows = Annotated[int, Between(FEWEST_ROWS, 10**7, "from 10 to 10,000,000")]
Members = Annotated[int, Between(1, 200, "from 1 to 200")]
Width = Annotated[int, Between(1, 2048, "from 1 to 2,048")]


class Learner(Model):
    """Subclass this with `fit` to put a learning method of your own under every planner."""

    data: Rows = 5000  # transitions to collect, when none are given

    # Whether it meets every Gymnasium environment as a black box, even one whose state is known.
    black_box: ClassVar[bool] = False

    def fit(self, data: Dataset, rng: np.random.Generator, task: Task | None = None) -> Model:
        """The model of these transitions."""
        raise InputError(f"{type(self).__name__} needs a `fit(self, data, rng, task)` method")

    def refit(
        self, model: Model, data: Dataset, rng: np.random.Generator, task: Task | None = None
    ) -> Model:
        """Carry on from an earlier fit, left as it is. `data` is that fit's rows, and more."""
        return self.fit(data, rng, task)

    def bind(self, task: Task) -> Dynamics:
        raise InputError(f"{self.label} has not seen data yet; bind what its `fit` returns")
