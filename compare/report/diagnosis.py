"""What in a log is likely to spoil a model of it."""

from math import tau

import numpy as np

from models import Dataset
from tasks.settings import Array


def labels(data: Dataset) -> list[str]:
    """Of the state's coordinates, then of the action's."""
    usual = [f"x{i}" for i in range(data.system.nx)] + [f"u{i}" for i in range(data.system.nu)]
    return list(data.names or usual)


def follows(data: Dataset) -> Array:
    """[N]: whether the next row starts where this one ends."""
    return np.append(np.isclose(data.x_next[:-1], data.x[1:], 1e-4, 1e-6).all(axis=1), False)


def rms(values: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(values**2, axis=0)))


def cautions(data: Dataset) -> list[str]:
    """Faults that even a small held-out error does not rule out."""
    names, found = labels(data), []
    for name, x, change in zip(names, data.x.T, np.abs(data.change.T), strict=False):
        for turn, mend in (tau, f"add --angle '{name}'"), (360, "give it in radians, with --angle"):
            wraps = 0.9 * turn < change.max() <= np.ptp(x) * 1.1 < 1.11 * turn
            if wraps and np.median(change) < 0.1 * turn:
                found.append(f"{name} jumps by a full turn. If it is an angle, {mend}.")
    for name, u in zip(names[data.system.nx :], data.u.T, strict=True):
        if not np.ptp(u):
            found.append(f"{name} never varies, so the log cannot show what it does.")
        elif len(data) > 5 * data.system.nx and _unexplained(u[:, None], data.x) < 0.01:
            found.append(
                f"{name} is a linear function of the state, as under feedback, so the log cannot "
                "show what it does. Log again, with noise added to it."
            )
    return found or _misplaced_actions(data)


def _misplaced_actions(data: Dataset) -> list[str]:
    """Actions that explain nothing where they stand, and much from the row above or below."""
    rows = np.flatnonzero(follows(data))
    if len(rows) < 5 * (data.system.nx + data.system.nu):
        return []
    for way, state, action in ("up", rows, rows + 1), ("down", rows + 1, rows):
        change, x = data.change[state], data.x[state]
        without = _unexplained(change, x)
        idle = _unexplained(change, x, data.u[state]) > 0.9 * without > 0.01
        if idle and _unexplained(change, x, data.u[action]) < without / 2:
            return [
                f"The actions seem to be one row out. Move them {way} by one, so that each stands "
                "beside the state that it acts on."
            ]
    return []


def likely_cause(data: Dataset, poor: Array, overfitted: bool) -> str:
    """Why these coordinates of the state are predicted badly."""
    change, rows = data.change[:, poor], np.flatnonzero(follows(data))
    jumps = (np.abs(change) > 5 * np.quantile(np.abs(change), 0.9, axis=0)).any(axis=1)
    if (change[jumps] ** 2).sum(axis=0).max() > 0.7 * (change**2).sum(axis=0).max():
        return (
            f"the state jumps in {jumps.sum():,} of the transitions. If runs start again there, "
            "name their column with --episode; if an angle wraps, name it with --angle"
        )
    if len(rows) > 10 * data.system.nx:
        later, x = change[rows + 1], data.x[rows + 1]
        if _unexplained(later, x, change[rows]) < _unexplained(later, x) / 2:
            return (
                "each change carries on the last, so the state seems to lack a velocity. Add it "
                "with --state, or log it"
            )
    if overfitted:
        return (
            "the model was trained on too few rows, or on none that are like those held out. "
            "Log more data, over the whole range of states and actions"
        )
    return (
        "the next state does not follow from these columns. Check that the rows are in order of "
        "time and that no state or action is left out; if sensor noise exceeds a step's change, "
        "log less often"
    )


def _unexplained(targets: Array, *inputs: Array) -> float:
    """The share of the variance that a linear regression leaves, as a mean over the targets."""
    a, b = ((z - z.mean(axis=0)) / (z.std(axis=0) + 1e-300) for z in (np.hstack(inputs), targets))
    return float(np.mean((b - a @ np.linalg.lstsq(a, b)[0]) ** 2))
