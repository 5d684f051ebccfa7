"""Turn rows that are one step each into transitions, never across runs or gaps."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tasks import InputError
from tasks.settings import Array

JITTER = 0.5  # a step may be off by this share of the usual one; a dropped row is off by 1


class Rows(NamedTuple):
    """A log's numbers, with NaN for a blank."""

    path: str
    lines: Array  # [N]: where each row is in the file
    values: dict[str, Array]  # [N, columns] for each role
    names: dict[str, list[str]]  # of those columns
    task: str

    def flag(self, role: str) -> Array:
        if role not in self.values:
            return np.zeros(len(self.lines), bool)
        return np.nan_to_num(self.values[role][:, 0]) != 0

    def has(self, *roles: str) -> Array:
        """[N]: whether a row has every number of these roles."""
        present = [np.isfinite(self.values[r]).all(axis=1) for r in roles if r in self.values]
        return np.all(present, axis=0)


class Transitions(NamedTuple):
    start: Array  # the row of each one's state and action
    end: Array  # the row of its next state
    done: Array
    step: float | None  # the usual time between rows, if the log has a clock


def warn_of(path: str, lines: Sequence[int] | Array, what: str) -> None:
    if len(lines):
        unit = "row" if path.lower().endswith(".npz") else "line"
        shown = ", ".join(map(str, np.sort(lines)[:3])) + (", ..." if len(lines) > 3 else "")
        place = f"{unit} {shown}" if len(lines) == 1 else f"{len(lines):,} {unit}s ({shown})"
        warnings.warn(f"{path}, {place}: {what}", stacklevel=2)


def transitions(rows: Rows) -> Transitions:
    if len(rows.lines) and rows.has("state", "action").mean() < 0.5:
        name = _most_often_blank(rows, slice(None))
        raise InputError(
            f"{rows.path}: most rows lack a number, such as {name}; if signals were logged at "
            "different times, resample them to one row a step"
        )
    terminated = rows.flag("done") & ~rows.flag("truncated")
    if "next" not in rows.values:
        return _linked(rows, terminated)
    if (nx := len(rows.names["state"])) != (later := len(rows.names["next"])):
        raise InputError(
            f"{rows.path} has {nx} columns of state but {later} of next state; they must agree"
        )
    whole = rows.has("state", "action", "next", "reward")
    _warn_of_blanks(rows, ~whole)
    kept = np.flatnonzero(whole)
    return Transitions(kept, kept, terminated[kept], None)


def _linked(rows: Rows, terminated: Array) -> Transitions:
    """Join each row to the one that follows it in its run."""
    run = rows.values["episode"][:, 0] if "episode" in rows.values else np.zeros(len(rows.lines))
    order = np.argsort(run, kind="stable")  # runs may be interleaved
    # Without a clock, the lines count the steps, so a blank line or a new header is a gap.
    time = rows.values["time"][:, 0] if "time" in rows.values else rows.lines
    if len(order) > 1 and np.mean(np.diff(time[order]) < 0) > 0.75:  # the newest row is first
        order = order[::-1]
    start, end = order[:-1], order[1:]

    same_run, elapsed = run[start] == run[end], time[end] - time[start]
    step, regular = _usual_step(rows, elapsed, same_run)
    has_state, has_action = rows.has("state"), rows.has("action", "reward")
    follows = same_run & regular & has_state[start] & has_action[start] & has_state[end]
    missing = ~rows.has("state", "time")
    missing[start] |= same_run & regular & ~has_action[start]  # a run's last row needs no action
    _warn_of_blanks(rows, missing)
    warn_of(rows.path, rows.lines[end[same_run & ~regular & (elapsed >= 0)]], _gap(rows, step))

    # A flagged row is the last of its run, unless just one more row holds the final state.
    flagged = rows.flag("done") | rows.flag("truncated")
    restarts = np.append(elapsed[1:] < 0, False) | ("episode" in rows.values)
    final = (restarts | ~has_action[end]) & ~np.append(follows[1:], False) & ~flagged[end]
    follows &= ~flagged[start] | final
    done = terminated[start] | (terminated[end] & ~np.append(follows[1:], False))
    clock = step if "time" in rows.values else None
    return Transitions(start[follows], end[follows], done[follows], clock)


def _usual_step(rows: Rows, elapsed: Array, same_run: Array) -> tuple[float, Array]:
    """The median time between rows, and which rows are that far apart."""
    steps = elapsed[same_run & np.isfinite(elapsed)]
    step = float(np.quantile(steps[steps > 0], 0.5, method="lower")) if any(steps > 0) else 1.0
    regular = np.abs(elapsed / step - 1) < JITTER
    if "time" not in rows.values or not len(steps):
        return step, regular
    name, kept = rows.names["time"][0], elapsed[regular & same_run]
    if len(kept) < len(steps) / 2:
        mend = (
            "if runs are interleaved, name their column with --episode"
            if np.mean(steps == 0) > 0.25
            else "sort the rows by time, and resample them at a fixed step"
        )
        raise InputError(
            f"{rows.path}: {name} does not advance evenly from row to row; {mend}. If the rows are "
            "evenly spaced after all, give --time another column, or none"
        )
    if (spread := kept.std() / step) > 0.1:
        warnings.warn(
            f"{rows.path}: the steps of {name} vary by {spread:.0%}, which a model sees as noise",
            stacklevel=2,
        )
    return step, regular


def _warn_of_blanks(rows: Rows, which: Array) -> None:
    name = _most_often_blank(rows, which)
    warn_of(rows.path, rows.lines[which], f"left out, for lack of a number such as {name}")


def _most_often_blank(rows: Rows, which: Array | slice) -> str:
    blanks = {
        name: np.sum(~np.isfinite(column))
        for role in ("state", "action", "next", "reward", "time")
        if role in rows.values
        for name, column in zip(rows.names[role], rows.values[role][which].T, strict=False)
    }
    return max(blanks, key=blanks.__getitem__)


def _gap(rows: Rows, step: float) -> str:
    cause = "lines without data come before it, and there is no time column"
    if "time" in rows.values:
        cause = f"{rows.names['time'][0]} does not advance by its usual {step:.6g}"
    return f"{cause}, so no transition crosses that gap"
