"""Read a user's log: text files, NPZ files or data frames."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from compare.storage.logs.arrays import rows_of_npz
from compare.storage.logs.columns import Columns, Names
from compare.storage.logs.series import Rows, Transitions, transitions
from compare.storage.logs.text import rows_of_text
from compare.storage.tabular import LARGEST_FILE
from models import Dataset, System
from models.data import FEWEST_ROWS
from tasks import InputError
from tasks.settings import Array

Log: TypeAlias = str | Path | pd.DataFrame


def read_transitions(logs: Log | Sequence[Log], **columns: Names) -> Dataset:
    """The transitions in one log or several. It warns of whatever it leaves out.

    The keywords name the columns: `state`, `action`, `next`, `episode`, `time`, `reward` and
    `done`. Without columns for the next state, each row follows the last.
    """
    several = [logs] if isinstance(logs, Log) else list(logs)
    sources = [log if isinstance(log, pd.DataFrame) else Path(log) for log in several]
    files = [source for source in sources if isinstance(source, Path)]
    if sum(file.stat().st_size for file in files if file.is_file()) > LARGEST_FILE:
        raise InputError("the log is over the limit of 2 GB; use less of it")
    if not sources:
        raise InputError("give at least one log")
    paths, parts, steps = zip(*(_read(s, Columns(**columns)) for s in sources), strict=True)
    first = parts[0]
    for path, part, step in zip(paths, parts, steps, strict=True):
        if (theirs := _contents(part)).lower() != (ours := _contents(first)).lower():
            raise InputError(f"{path} has {theirs}, but {paths[0]} has {ours}; fit them apart")
        if step and steps[0] and abs(step / steps[0] - 1) > 0.1:
            raise InputError(
                f"{path} has a time step of {step:.6g}, but {paths[0]} of {steps[0]:.6g}; "
                "resample one, or fit them apart"
            )
    if (count := sum(map(len, parts))) < FEWEST_ROWS:
        raise InputError(f"{paths[0]} has {count} transitions; a fit needs at least {FEWEST_ROWS}")
    if len(parts) == 1:
        return first
    joined: dict[str, Any] = {
        name: np.concatenate([part.columns()[name] for part in parts]) for name in first.columns()
    }
    return replace(first, **joined)


def _contents(data: Dataset) -> str:
    names = [*(data.names or ()), *(name for name in ("reward", "done") if name in data.columns())]
    return ", ".join(names) + (data.system.task and f" of {data.system.task}")


def _read(source: Path | pd.DataFrame, columns: Columns) -> tuple[str, Dataset, float | None]:
    if isinstance(source, Path) and source.suffix.lower() == ".npz":
        rows = rows_of_npz(source, columns)
    else:
        rows = rows_of_text(source, columns)
    values, names = rows.values, rows.names
    if "unused" in names:
        warnings.warn(
            f"{rows.path}: not used: {', '.join(names['unused'])}; if any is part of the state or "
            "the action, name it with --state or --action",
            stacklevel=4,
        )
    steps = transitions(rows)
    # Each is let go as it is copied, to halve the peak of memory.
    x_next = (values.pop("next") if "next" in values else values["state"])[steps.end]
    x, u = values.pop("state")[steps.start], values.pop("action")[steps.start]
    data = Dataset(
        System(rows.task, x.shape[1], u.shape[1]), x, u, x_next,
        _step_numbers(rows, steps, x, x_next),
        reward=values["reward"][steps.start, 0] if "reward" in values else None,
        done=steps.done if "done" in values else None, names=(*names["state"], *names["action"]),
    )  # fmt: skip
    return rows.path, data, steps.step


def _step_numbers(rows: Rows, steps: Transitions, x: Array, x_next: Array) -> Array:
    """The log's own, if its clock counts steps. Otherwise they count from the start of each run."""
    if rows.names.get("time", [""])[0].lower() in ("t", "step") and steps.step in (None, 1):
        t = rows.values["time"][steps.start, 0]
        if ((t % 1 == 0) & (t >= 0) & (t < 10**6)).all():
            return t
    index, starts = np.arange(len(x)), np.ones(len(x), bool)
    starts[1:] = (x[1:] != x_next[:-1]).any(axis=1)
    return (index - np.maximum.accumulate(index * starts)).astype(float)
