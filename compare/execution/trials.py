"""One trial of a learning run as a job, so that a run can be stored and taken up between trials."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import cloudpickle

from compare.execution.jobs import Pairing, Row, describe
from compare.fitting import view_for
from compare.learning import LearningRun, trial_seed
from models import Learner
from models.saved import model_bytes
from tasks.gym import BlackBox


class Checkpoint:
    """A run between two trials. Only a process that will fit it unpickles its model again."""

    def __init__(self, run: LearningRun) -> None:
        self.run, self.pickled = run, b""
        self.model_file = run.model and model_bytes(run.model, fitted_for=run.fitted_for)

    def __getstate__(self) -> dict[str, Any]:
        pickled = self.pickled or cloudpickle.dumps(self.run.model)
        return vars(self) | {"run": replace(self.run, model=None), "pickled": pickled}

    def resumed(self) -> LearningRun:
        model = cloudpickle.loads(self.pickled) if self.pickled else self.run.model
        return replace(self.run, model=model)


@dataclass(frozen=True)
class Trial(Pairing):
    """A learner's next trial. Its row also brings the `checkpoint` that the one after starts at."""

    checkpoint: Checkpoint | None = None
    count: int = 1

    def keys(self, seed: int) -> list[Row]:
        first = len(self.checkpoint.run.ends) if self.checkpoint else 0
        return [self.labels | {"seed": seed, "trial": first + i} for i in range(self.count)]

    def shortened(self) -> "Trial":
        """Trials 0 and 1, unless a seed does not fix the black box, as with real hardware."""
        black_box = isinstance(view_for(self.bound.model, self.bound.task), BlackBox)
        return replace(self, count=0 if black_box and not len(self.bound.answers) else 2)

    def outcomes(self, seed: int) -> Iterator[Row]:
        run = self.checkpoint.resumed() if self.checkpoint else LearningRun(seed)
        task, learner, settings = self.bound.task, self.bound.model, self.conditions.settings()
        while True:
            episode = run.trial(task, self.planner, cast(Learner, learner), audit=True, **settings)
            costs = {"real_steps": run.ends[-1], "fit_seconds": run.fit_seconds}
            yield describe(episode) | costs | {"checkpoint": Checkpoint(replace(run))}


@dataclass(frozen=True)
class SameStart(Pairing):
    """A model that does not learn, from the start that a learner had in one trial."""

    trial: int = 0

    def keys(self, seed: int) -> list[Row]:
        return [self.labels | {"seed": seed, "trial": self.trial}]

    def outcomes(self, seed: int) -> Iterator[Row]:
        return super().outcomes(trial_seed(seed, self.trial))
