"""The format of a results folder: `episodes.csv`, and `run.json` beside it."""

import json
import math
import re
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compare.storage.tabular import Part, Sheet
from tasks import InputError, Task

FORMAT = 3
# There is one table for each setting, and one row for each key.
SETTING = ["task", "horizon", "hold", "noise", "push", "tail", "delay", "predict", "sensor_noise"]
KEY = [*SETTING, "model", "planner", "budget", "deadline", "seed", "model_seed", "trial"]
COLUMNS = [
    "task", "model", "planner", "budget", "deadline", "horizon", "hold", "noise", "push", "tail",
    "delay", "predict", "sensor_noise", "seed", "model_seed", "trial", "status", "return",
    "success", "violation", "tolerance", "steps", "decisions", "transitions", "model_steps",
    "jacobians", "hessians", "candidates", "network_calls", "training", "plan_seconds", "missed",
    "real_steps", "fit_seconds", "predicted", "rescored", "compiled", "machine", "kind", "note",
]  # fmt: skip
SINCE_FORMAT_2 = ["violation", "tolerance"]
# What the rows of an older format hold in these columns.
SINCE_FORMAT_3 = {
    "deadline": "", "delay": "0", "predict": "1", "sensor_noise": "0", "missed": "", "kind": "",
    "real_steps": "", "fit_seconds": "", "network_calls": "", "training": "",
}  # fmt: skip
TEXT = ["task", "model", "planner", "status", "machine", "kind", "note"]
FLAGS = ["tail", "predict", "success", "compiled"]
WHOLE = [
    "budget", "horizon", "hold", "delay", "seed", "model_seed", "trial", "steps", "decisions",
    "transitions", "model_steps", "jacobians", "hessians", "candidates", "real_steps",
    "network_calls", "training",
]  # fmt: skip
_NEVER_BLANK = [*SETTING, "seed"]
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_FORMULA = r"'*[=+\-@]"  # a spreadsheet would run text that starts like this


def as_frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=COLUMNS)
    frame[TEXT] = frame[TEXT].astype(object).fillna("")
    return frame.astype({name: object if name in TEXT else float for name in COLUMNS})


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """One plain dictionary for each row, with None for a blank."""
    frame = frame.astype(dict.fromkeys(WHOLE, "Int64") | dict.fromkeys(FLAGS, "boolean"))
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def key(row: dict[str, Any], names: list[str] = KEY) -> tuple[Any, ...]:
    """What names an episode, as it would be read back from the file."""
    values = map(row.get, names)
    return tuple(one_line(value) if isinstance(value, str) else value for value in values)


def cell(value: Any) -> Any:
    """A value as the file holds it."""
    if isinstance(value, str):
        value = one_line(value)
        return "'" + value if re.match(_FORMULA, value) else value
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return int(value) if isinstance(value, bool | np.bool_) else value


@lru_cache(maxsize=4096)
def one_line(text: str) -> str:
    return " ".join(text.encode(errors="backslashreplace").decode().splitlines()).strip()


def read_episodes(path: Path) -> pd.DataFrame:
    """The rows, indexed by line. A last row that was cut off as it was written is left out."""
    sheet = Sheet(path, lambda name: name in COLUMNS)
    if not {"task", "planner"} <= set(sheet.names):
        raise InputError(f"{path} has no header line with the columns task and planner")
    frame = pd.concat(map(_episodes, sheet.parts()))
    if sheet.cut_line:
        warnings.warn(f"{path}, line {sheet.cut_line} is cut short and left out", stacklevel=2)
    return frame


def _episodes(part: Part) -> pd.DataFrame:
    later = dict.fromkeys(SINCE_FORMAT_2, "") | SINCE_FORMAT_3
    part.cells = part.cells.assign(**{n: text for n, text in later.items() if n not in part.cells})
    if missing := [name for name in COLUMNS if name not in part.cells]:
        raise InputError(
            f"{part.sheet.path} lacks the columns {', '.join(missing)}; use the whole table"
        )
    for name in FLAGS:
        part.cells[name] = [_TRUTH.get(text.lower(), text) for text in part.text(name)]
    frame = pd.DataFrame(
        {
            name: _shared_text(part, name)
            if name in TEXT
            else part.numbers(name, name not in _NEVER_BLANK, whole=name in WHOLE)
            for name in COLUMNS
        }
    )
    known = frame["status"].isin(["ok", "unsupported", "failed"])
    part.refuse(~known, "status", "ok, unsupported or failed")
    for name in "task", "model", "planner":
        part.refuse(frame[name] == "", name, "a name")
    ok = frame["status"] == "ok"
    # An episode without constraints broke none, and format 1 has no others.
    frame.loc[ok & frame[SINCE_FORMAT_2].isna().all(axis=1), "violation"] = 0.0
    frame.loc[(frame["violation"] > 0) & frame["tolerance"].isna(), "tolerance"] = (
        Task.constraint_tolerance
    )
    for name in "return", "violation", "steps", "decisions", "transitions", "plan_seconds":
        part.refuse(ok & frame[name].isna(), name, "a finite number")
    for name in *SINCE_FORMAT_2, "delay", "sensor_noise":
        part.refuse(frame[name] < 0, name, "0 or more")
    timed = frame["deadline"].notna() | frame["missed"].notna()
    part.refuse(timed & ~(frame["deadline"] > 0), "deadline", "a number above 0")
    part.refuse(
        frame["deadline"].notna() & frame["budget"].notna(), "budget", "blank beside a deadline"
    )
    part.refuse(~frame["missed"].fillna(0).between(0, 1), "missed", "from 0 to 1")
    for name in FLAGS:
        part.refuse(~frame[name].fillna(0).isin([0, 1]), name, "0 or 1")
    return frame


def _shared_text(part: Part, name: str) -> "pd.Series[Any]":
    """Undo `cell`, keeping one copy of each name however many rows have it."""
    codes, texts = pd.factorize(part.text(name))
    texts = [re.sub(f"^'(?={_FORMULA})", "", t.lower() if name == "status" else t) for t in texts]
    return pd.Series(np.array(texts, dtype=object)[codes], part.cells.index, dtype=object)


def read_record(folder: Path) -> dict[str, Any]:
    """The folder's `run.json`; tables need nothing from it, so it may be missing."""
    path = folder / "run.json"
    if not path.is_file():
        return {"format": FORMAT, "definitions": {}, "runs": []}
    try:
        record = dict(json.loads(path.read_text(encoding="utf-8-sig")))
        record["format"] = version = int(record["format"])
        if version <= FORMAT:
            [definition["fingerprint"] for definition in record["definitions"].values()]
            record["runs"] = list(map(dict, record["runs"]))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"{path} is damaged; restore it, or move it away to report anyway"
        ) from None
    if version > FORMAT:
        raise InputError(
            f"{folder} is in format {version}, from a newer planlab; upgrade to read it"
        )
    return record


class Stale(InputError):
    """A folder's rows were made by something other than what is running now."""


def require_one_machine(rows: pd.DataFrame, mend: str, *more: str) -> None:
    """What a planner does within a deadline depends on the processor."""
    timed = rows[rows["deadline"].notna() & (rows["status"] == "ok")]
    if len(machines := sorted({*timed["machine"], *more})) > 1:
        raise Stale(
            f"episodes under a deadline cannot be mixed from {' and '.join(machines)}; {mend}"
        )


def merge_definitions(known: dict[str, Any], new: dict[str, Any], where: Path, mend: str) -> None:
    """Add to `known`, unless a name would then mean two things."""
    for label, definition in new.items():
        if known.setdefault(label, definition)["fingerprint"] != definition["fingerprint"]:
            raise Stale(f"{label} had other settings or code when {where} was made; {mend}")
