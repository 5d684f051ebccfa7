"""A results folder: `episodes.csv`, which only ever grows, and `run.json` beside it."""

import csv
import json
import os
import platform
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from compare.files import write_whole
from compare.tabular import Sheet
from tasks import InputError

FORMAT = 1
SETTING = ["task", "horizon", "hold", "noise", "push", "tail"]  # one table for each
KEY = [*SETTING, "model", "planner", "budget", "seed", "model_seed", "trial"]  # one row for each
COLUMNS = [
    "task", "model", "planner", "budget", "horizon", "hold", "noise", "push", "tail", "seed",
    "model_seed", "trial", "status", "return", "success", "steps", "decisions", "transitions",
    "model_steps", "jacobians", "hessians", "candidates", "plan_seconds", "predicted", "rescored",
    "compiled", "machine", "note",
]  # fmt: skip
TEXT = ["task", "model", "planner", "status", "machine", "note"]
FLAGS = ["tail", "success", "compiled"]
_NEVER_BLANK = ["horizon", "hold", "noise", "push", "seed"]
_FORMULA = r"'*[=+\-@]"  # a spreadsheet would run text that starts like this


def as_frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=COLUMNS)
    frame[TEXT] = frame[TEXT].fillna("")
    return frame.astype({name: object if name in TEXT else float for name in COLUMNS})


def read_episodes(place: Path) -> pd.DataFrame:
    """The rows of a folder or a CSV file. A last row that was cut off mid-write is left out."""
    path = place / "episodes.csv" if place.is_dir() else place
    read_record(path.parent)
    sheet = Sheet(
        path, lambda names: {"task", "planner"} <= set(names), "the columns task and planner"
    )
    if missing := [name for name in COLUMNS if name not in sheet.cells]:
        raise InputError(f"{path} lacks the columns {', '.join(missing)}; use the whole table")
    frame = pd.DataFrame(index=sheet.cells.index)
    for name in COLUMNS:
        if name in TEXT:
            frame[name] = sheet.text(name).str.replace(f"^'(?={_FORMULA})", "", regex=True)
        else:
            if name in FLAGS:
                sheet.cells[name] = (
                    sheet.text(name).str.lower().replace({"true": "1", "false": "0"})
                )
            frame[name] = sheet.numbers(name, blank_allowed=name not in _NEVER_BLANK)
    frame["status"] = frame["status"].str.lower()
    known = frame["status"].isin(["ok", "unsupported", "failed"])
    sheet.refuse(~known, "status", "ok, unsupported or failed")
    for name in "task", "model", "planner":
        sheet.refuse(frame[name] == "", name, "a name")
    for name in "return", "steps", "decisions", "transitions", "plan_seconds":
        sheet.refuse((frame["status"] == "ok") & frame[name].isna(), name, "a finite number")
    return frame.reset_index(drop=True)


def read_record(folder: Path) -> dict[str, Any]:
    """The folder's `run.json`; tables need nothing from it, so it may be missing."""
    path = folder / "run.json"
    if not path.is_file():
        return {"format": FORMAT, "definitions": {}, "runs": []}
    try:
        record = dict(json.loads(path.read_text(encoding="utf-8-sig")))
        version = int(record["format"])
        dict(record["definitions"]), list(record["runs"])
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is damaged; restore it, or move it away to report anyway"
        ) from None
    if version > FORMAT:
        raise InputError(
            f"{folder} is in format {version}, from a newer planlab; upgrade to read it"
        )
    return record


def merge_definitions(known: dict[str, Any], new: dict[str, Any], where: Path, mend: str) -> None:
    """Add to `known`, unless a name would then mean two things."""
    for label, definition in new.items():
        if known.setdefault(label, definition)["fingerprint"] != definition["fingerprint"]:
            raise InputError(f"{label} had other settings or code when {where} was made; {mend}")


@cache
def machine() -> str:
    """The kind of processor; seconds from unlike ones are never pooled."""
    with suppress(OSError):
        info = dict(
            re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        )
        if "model name" in info:
            return f"{info['model name']} ({info.get('cpu family', '')}/{info.get('model', '')})"
    return platform.processor() or platform.machine()


class Appender:
    """Writes each row through to the file as it comes."""

    def __init__(self, file: TextIO) -> None:
        self.file, self.writer = file, csv.DictWriter(file, COLUMNS, lineterminator="\n")

    def __call__(self, row: dict[str, Any]) -> None:
        self.writer.writerow({name: _cell(value) for name, value in row.items()})
        self.file.flush()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        value = " ".join(value.splitlines())
        return "'" + value if re.match(_FORMULA, value) else value
    if isinstance(value, float) and not np.isfinite(value):
        return None
    return int(value) if isinstance(value, bool) else value


@contextmanager
def open_folder(
    folder: Path, definitions: dict[str, Any], run: dict[str, Any]
) -> Iterator[tuple[pd.DataFrame, Appender]]:
    """Lock a new or earlier folder; gives the rows it has, and the way to add more."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --out needs a folder")
    path, header = folder / "episodes.csv", ",".join(COLUMNS) + "\n"
    if folder.is_dir() and not (folder / "run.json").exists():
        if any(file.name != ".lock" and file.suffix != ".partial" for file in folder.iterdir()):
            raise InputError(f"{folder} holds other files; give --out a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"another run is writing to {folder}; wait, or choose another --out"
        ) from None
    with lock:
        record = read_record(folder)
        merge_definitions(record["definitions"], definitions, folder, "choose another --out")
        content = path.read_bytes() if path.exists() else b""
        if not (content.startswith(header.encode()) or header.encode().startswith(content)):
            raise InputError(f"another program has saved {path} again; choose another --out")
        record["runs"].append(run | _circumstances())
        write_whole(folder / "run.json", json.dumps(record, indent=1, default=_plain))
        with path.open("a", encoding="utf-8", newline="") as file:
            file.truncate(content.rfind(b"\n") + 1)  # a killed run may leave half a row
            if b"\n" not in content:
                file.write(header)
                file.flush()
            yield read_episodes(folder), Appender(file)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)


def _circumstances() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for library in "planlab", "numpy", "scipy", "numba", "joblib", "gymnasium", "mujoco":
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return {
        "started": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
        "versions": versions,
        "machine": {"processor": machine(), "cores": os.cpu_count(), "system": platform.platform()},
    }
