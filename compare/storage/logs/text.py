"""The numbers in a log that is a text file or a data frame."""

import re
from collections import defaultdict
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compare.storage.layout import is_number
from compare.storage.logs.columns import Columns
from compare.storage.logs.series import Rows, warn_of
from compare.storage.tabular import BLANKS, Part, Sheet
from tasks import InputError
from tasks.settings import Array

_NUMERIC = "state", "action", "next", "reward", "done", "truncated"
_TRUTH = {"true": "1", "yes": "1", "on": "1", "false": "0", "no": "0", "off": "0"}
# As Python, NumPy and ROS print them. (0.5) is no list, but may be an accountant's -0.5.
_LIST = re.compile(r"(?:array\((?:'\w', )?)?(?:\[|\((?=.*,))([^\])]*)[\])]")
_DIGITS = re.compile(r"\W*\d[\d\WeE]*")


def rows_of_text(source: Path | pd.DataFrame, columns: Columns) -> Rows:
    sheet = Sheet(source, columns.is_known, rename=str)
    if len(sheet.names) < 2 or not "".join(sheet.names).isprintable():
        raise InputError(f"{sheet.path} holds no table of numbers; save it as CSV")
    parts = sheet.parts()
    roles = _roles(first := next(parts), columns)
    blocks, lines, runs, task = defaultdict[str, list[Array]](list), [], dict[str, int](), ""
    numeric = [role for role in _NUMERIC if role in roles]
    lists, messages = dict[str, list[str]](), list[int]()
    for part in chain([first], parts):
        names = roles | {r: [n for c in roles[r] for n in _spread(part, c, lists)] for r in numeric}
        messages += _drop_messages(part, [*names["state"], *names["action"]])
        lines.append(part.cells.index.to_numpy(int))
        for role in numeric:
            blocks[role].append(np.column_stack([_numbers(part, name) for name in names[role]]))
        for name in roles.get("time", []):
            blocks["time"].append(_times(part, name, needed="next" not in roles)[:, None])
        for name in roles.get("episode", []):
            # A blank repeats the label above it, as under a spreadsheet's merged cells.
            codes = [runs.setdefault(run, len(runs)) if run else np.nan for run in part.text(name)]
            blocks["episode"].append(np.array(codes)[:, None])
        for name in roles.get("task", []):
            tasks = part.text(name)
            task = task or next(filter(None, tasks), "")
            part.refuse(~tasks.isin([task, ""]), name, f"{task[:40]!r} as above (one task a log)")
    values = {role: np.concatenate(blocks.pop(role)) for role in list(blocks)}
    if "episode" in values:
        values["episode"] = pd.DataFrame(values["episode"]).ffill().fillna(-1).to_numpy()
    rows = Rows(str(sheet.path), np.concatenate(lines), values, names, task)
    # The cells of a broken line may be cut off, or under the wrong names.
    broken = np.isin(rows.lines, sheet.short_lines) & ~rows.has("state", "action")
    values["state"][broken] = np.nan
    warn_of(rows.path, messages, "left out, as the state and the action have no numbers there")
    warn_of(rows.path, [sheet.cut_line] if sheet.cut_line else [], "left out, as it is cut short")
    return rows


def _roles(first: Part, columns: Columns) -> dict[str, list[str]]:
    """A column with no name is a margin if it is empty, and pandas' index if it comes first."""
    sheet = first.sheet
    headed = dict(zip(sheet.names, sheet.layout.names, strict=True))
    names = [name for name in sheet.names if headed[name] or any(first.text(name))]
    index = list(takewhile(lambda name: not headed[name], names))
    counts = index and any(text[:1].isdigit() for text in first.text(index[-1]))
    return columns.roles(names, sheet.path, index if counts else [])


def _spread(part: Part, name: str, lists: dict[str, list[str]]) -> list[str]:
    """A column of lists, such as "[0.1, 0.2]", becomes one column for each place in them."""
    if name not in lists:
        first = next(filter(None, map(_LIST.match, part.cells[name].iloc[:20])), None)
        count = len(first[1].replace(",", " ").split()) if first else 0
        lists[name] = [f"{name}[{i}]" for i in range(count)]
    if not (places := lists[name]):
        return [name]
    texts = part.text(name)
    items = [m[1].replace(",", " ").split() if (m := _LIST.match(t)) else [] for t in texts]
    right = pd.Series([len(item) == len(places) for item in items], texts.index, bool)
    part.refuse(~right & ~texts.isin(BLANKS), name, f"a list of {len(places)} numbers")
    cells = pd.DataFrame([i or [""] * len(places) for i in items], texts.index, places, object)
    part.cells = pd.concat([part.cells, cells], axis=1)
    return places


def _drop_messages(part: Part, names: list[str]) -> list[int]:
    """Leave out a line of units, or a message that the logger printed, and say which."""
    numeric = np.array([any(map(_DIGITS.fullmatch, row)) for row in part.cells[names].to_numpy()])
    if not numeric.any():  # the wrong columns, which their first cell will show
        return []
    dropped, part.cells = part.cells.index[~numeric], part.cells[numeric]
    return list(dropped)


def _numbers(part: Part, name: str) -> Array:
    if any(cell.strip().lower() in _TRUTH for cell in part.cells[name].iloc[:20]):
        part.cells[name] = pd.Series(
            [_TRUTH.get(text.lower(), text) for text in part.text(name)], part.cells.index, object
        )
    return part.numbers(name, blank_allowed=True).to_numpy()


def _times(part: Part, name: str, needed: bool) -> Array:
    """Numbers as they are, and time stamps in seconds."""
    try:
        return _numbers(part, name)
    except InputError:
        texts = part.text(name).str.replace(",", ".")
        if not needed:
            return np.full(len(texts), np.nan)
        if any(map(is_number, texts)):
            raise
    given = ~texts.isin(BLANKS)
    seconds = _seconds(texts.where(given))
    part.refuse(given & seconds.isna(), name, "a number or a time stamp")
    return seconds.to_numpy()


def _seconds(stamps: "pd.Series[str]") -> "pd.Series[float]":
    def read_as(**form: Any) -> "pd.Series[float]":
        dates = pd.to_datetime(stamps, utc=True, errors="coerce", **form)
        return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()

    if (seconds := read_as(format="ISO8601")).notna().any():
        return seconds
    if (seconds := pd.to_timedelta(stamps, errors="coerce").dt.total_seconds()).notna().any():
        return seconds
    # Only differences matter. Of the two ways to read 01/02, the wrong one makes days into months.
    either = (read_as(format="mixed", dayfirst=first) for first in (False, True))
    return min(either, key=lambda seconds: seconds.max() - seconds.min())
