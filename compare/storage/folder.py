"""Adding to a results folder, so that a run may stop at any moment and lose nothing."""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from compare.storage import store
from compare.storage.files import naming, write_whole
from compare.storage.identity import starts
from compare.storage.machines import circumstances
from tasks import InputError, Task

_HEADER = (",".join(store.COLUMNS) + "\n").encode()


class EpisodeFile:
    """A locked `episodes.csv`. Each row is one line, and is with the system as soon as it comes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        content = path.read_bytes() if path.exists() else b""
        if not (content.startswith(_HEADER) or _HEADER.startswith(content)):
            raise InputError(f"another program has saved {path} again; choose another --out")
        with naming(path), path.open("ab") as file:
            file.truncate(content.rfind(b"\n") + 1)  # a stopped run may leave half a row
            file.write(b"" if b"\n" in content else _HEADER)
        self.rows = store.read_episodes(path)  # indexed by line

    def remove(self, lines: set[int]) -> None:
        if lines:
            numbered = enumerate(self.path.read_bytes().splitlines(keepends=True), 1)
            write_whole(self.path, b"".join(text for n, text in numbered if n not in lines))
            self.rows = store.read_episodes(self.path)

    def append(self, row: dict[str, Any]) -> None:
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(
            store.cell(row.get(name)) for name in store.COLUMNS
        )
        with naming(self.path), self.path.open("ab") as file:
            file.write(line.getvalue().encode())


class Folder:
    """A results folder, locked by `open_folder`."""

    def __init__(self, path: Path) -> None:
        self.path, self.record = path, store.read_record(path)

    @cached_property
    def episodes(self) -> EpisodeFile:
        return EpisodeFile(self.path / "episodes.csv")

    def check(self, definitions: dict[str, Any], tasks: dict[str, Task]) -> None:
        """Refuse names that meant something else, or tasks whose stored seeds began elsewhere."""
        if (version := self.record["format"]) < store.FORMAT:
            raise store.Stale(
                f"{self.path} is in format {version}, from an older planlab, so it can be "
                "reported but not added to; choose another --out"
            )
        known = self.record["definitions"]
        store.merge_definitions(known, definitions, self.path, "choose another --out")
        for label, task in tasks.items():
            for seeds, then in known[f"task {label}"].get("starts", {}).items():
                if starts(task, range(*map(int, seeds.split(":")))) != then:
                    raise store.Stale(
                        f"task {label} had other starts when {self.path} was made; "
                        "choose another --out"
                    )

    def begin(self, run: dict[str, Any], tasks: dict[str, Task], seeds: range) -> None:
        """Write down a run that is about to add rows."""
        for label, task in tasks.items():
            known = self.record["definitions"][f"task {label}"].setdefault("starts", {})
            if (key := f"{seeds.start}:{seeds.stop}") not in known:
                known[key] = starts(task, seeds)
        self.record["runs"].append(run | circumstances())
        text = json.dumps(self.record, indent=1, default=_plain, skipkeys=True)
        write_whole(self.path / "run.json", text)


@contextmanager
def open_folder(folder: Path) -> Iterator[Folder]:
    """Lock a new or earlier folder."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --out needs a folder")
    names = [file.name for file in folder.glob("[!.]*") if file.suffix != ".partial"]
    if names and "run.json" not in names:
        raise InputError(f"{folder} holds other files; give --out a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"another run is writing to {folder}; wait, or choose another --out"
        ) from None
    with lock:
        yield Folder(folder)


def _plain(value: Any) -> Any:
    """A setting as JSON. A trained model's weights are left to its fingerprint."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.size <= 1000 else f"an array of shape {value.shape}"
    return repr(value)
