"""`fit`: learn a model from a user's log, and test it on rows that it has not seen."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from compare import defaults, fitting
from compare.report.assessment import USELESS, Assessment, hold_out
from compare.report.diagnosis import cautions, labels, likely_cause
from compare.report.render import Table
from compare.report.results import write_report
from compare.specs import resolve
from compare.storage.logs import read_transitions
from compare.storage.logs.columns import Names, matching
from models import Dataset, Guided, Learner, Model, save_model
from models.model import innermost
from tasks import TASKS, InputError
from tasks.settings import Whole, require


@dataclass
class Fit:
    model: Model  # fitted to all the data
    data: Dataset
    test: Assessment  # of a model that was fitted without the held-out rows
    verdict: list[str]  # what is wrong with the model or the log, in sentences

    @property
    def useless(self) -> bool:
        """Whether it predicts no better than "nothing changes", or than the average state."""
        return self.test.useless

    def table(self) -> Table:
        table, actions = self.test.table(), labels(self.data)[self.data.system.nx :]
        table.notes.append(f"The action is {', '.join(actions)}.")
        table.notes.append(
            f"The saved model was then fitted to all {len(self.data):,} transitions."
        )
        table.notes += [f"{k} = {v:.6g}" for k, v in getattr(self.model, "believed", {}).items()]
        return table

    def show(self) -> None:
        self.table().show()
        for sentence in self.verdict:
            print(sentence)

    def save(self, folder: str | Path, command: str = "") -> None:
        """The report, and the model and the transitions, which make a `LearnedTask`."""
        figures, commands = {"fit": self.test.figure()}, [command] if command else []
        write_report(Path(folder), [self.table()], figures, commands, " ".join(self.verdict))
        save_model(self.model, Path(folder, "model.npz"))
        self.data.save(Path(folder, "transitions.npz"))

    def next_step(self, folder: Path) -> str:
        """How to plan on the saved model; nothing, if it fails on any part of the state."""
        if self.test.poor.any():
            return ""
        model = shlex.quote(str(folder / "model.npz"))
        if self.test.task:
            return f"Plan on the model with --model {model}"
        if self.test.reward_error and not self.test.reward_error[1] >= USELESS:
            return f"Plan on the model with: planlab run --task {shlex.quote(str(folder))}"
        return (
            f"To plan on the model, give --model {model} with a task of yours, or subclass "
            f'models.LearnedTask with folder = "{folder}" and a `reward`.'
        )


def fit(
    log: Any, model: Any = defaults.FIT_MODEL, task: Any = None, seed: int = 0,
    angles: Sequence[int | str] = (), **columns: Names,
) -> Fit:  # fmt: skip
    """`log` is a `Dataset`, or what `read_transitions` takes, as are the other keywords."""
    label, learner = resolve("model", model)
    if not isinstance(core := innermost(learner), Learner):
        raise InputError(f"{label} cannot learn; choose pe, d, p, de, ridge or identified")
    require("the seed", seed, Whole)
    data = log if isinstance(log, Dataset) else read_transitions(log, **columns)
    if task is not None:
        task = resolve("task", task)[1]
    elif data.system.task in TASKS and TASKS[data.system.task]().size == data.system.nx:
        task = TASKS[data.system.task]()
    data = _with_angles(data.for_task(task, "the log") if task else data, angles)

    if isinstance(learner, Guided) and task is None:
        raise InputError(f"{label} learns a value for a task; give --task, or fit {core.label}")

    training, held_out = hold_out(data)
    test = Assessment(fitting.fit(core, training, seed, task), held_out, task)  # needs no value
    verdict = _verdict(test, training, data)
    return Fit(fitting.fit(learner, data, seed, task), data, test, verdict)


def _with_angles(data: Dataset, typed: Sequence[int | str]) -> Dataset:
    states, angles = labels(data)[: data.system.nx], set(data.system.angles)
    for angle in [typed] if isinstance(typed, int | str) else typed:
        numbered = [name for i, name in enumerate(states) if str(i) == str(angle)]
        if not (found := matching(str(angle), states) or numbered):
            raise InputError(
                f"--angle takes one of {', '.join(states)}, or its number, from 0 to "
                f"{len(states) - 1}"
            )
        angles |= set(map(states.index, found))
    return replace(data, system=data.system._replace(angles=tuple(sorted(angles))))


def _verdict(test: Assessment, training: Dataset, data: Dataset) -> list[str]:
    found = cautions(data)
    if test.reward_error and test.reward_error[1] >= USELESS:
        found.append(
            "The learned reward is no better than a constant. Check that each reward is in the row "
            "of the action that earned it, and follows from the state and the action."
        )
    if not test.poor.any():
        return found
    # A model that has learned nothing is no worse than the baselines, nor better on its own rows.
    seen = replace(test, data=training[: len(test.data)])
    overfitted = (test.relative_errors.min(axis=0) > 1.5).any() or not seen.poor[test.poor].any()
    cause = likely_cause(data, test.poor, overfitted)
    poor = ", ".join(name for name, bad in zip(labels(data), test.poor, strict=False) if bad)
    subject = "This fit is useless: it" if test.useless else "The model"
    failing = f"{subject} predicts {poor} no better than {test.baseline}."
    return [failing, f"The likely cause is that {cause}.", *found]
