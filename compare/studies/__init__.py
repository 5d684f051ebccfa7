"""Prepared lecture experiments, one to a file.

A study's `measure()` runs the experiment, and its `present(data)` makes a `Finding` of the result.
"""

import ast
import io
import json
import sys
import zipfile
import zlib
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from threadpoolctl import threadpool_limits

from compare.fitting import cache_folder
from compare.report.render import Table
from compare.specs import forget_files, from_file
from compare.storage.files import naming, new_folder, slug, write_whole
from compare.storage.identity import ROOT, planlab_digest
from compare.storage.machines import circumstances
from tasks import InputError
from tasks.digest import digest
from tasks.errors import PACKAGES, suggest

STUDIES = (
    "contraction", "dimension", "feedback", "robustness", "tassa", "newton", "constraints",
    "uncertainty", "ablation", "pets", "efficiency", "horizon", "tree", "distil",
)  # fmt: skip
FINDING = "finding.json"
Files = dict[str, bytes]  # a finished report, by file name


def source(name: str) -> Path:
    """The file of a built-in study, or a student's own."""
    if name.endswith(".py"):
        return Path(name)
    if name not in STUDIES:
        raise InputError(f"there is no study '{name}'; {suggest(name, STUDIES)}")
    return Path(__file__).with_name(f"{name}.py")


def description(name: str) -> str:
    """The file's docstring, whose first paragraph is the question."""
    return ast.get_docstring(ast.parse(source(name).read_bytes())) or ""


def run_study(name: str, out: str | None = None, again: bool = False, command: str = "") -> Path:
    """Print the finding, and write its report to a new folder. A built-in study's is cached."""
    path, steps = source(name), _steps(name)
    new_folder(out, "")  # refuse a folder in use before the work, not only after it
    # A user's own study may read any file, so it always runs.
    cached = cache_folder() / "studies" / f"{name}-{source_key()}.zip" if name in STUDIES else None
    files = _read_cache(cached) if cached and not again else None
    fresh = files is None
    if files is None:
        print(f"Running {name}.", file=sys.stderr)
        files = _perform(steps, command or f"planlab study {name}")
        if cached:
            _write_cache(cached, files)

    finding = json.loads(files[FINDING])
    for table in finding["tables"]:
        Table(**table).show()
    print(finding["sentence"], end="\n\n")
    folder = new_folder(out, f"study-{slug(path.stem)}")
    folder.mkdir(parents=True, exist_ok=True)
    for file, content in files.items():
        with naming(folder / file), (folder / file).open("xb") as stream:
            stream.write(content)
    print(f"Figures and tables are in {folder}; {folder / 'report.html'} shows them all.")
    if not fresh:
        print("This result was cached by an earlier run; --again repeats the experiment.")
    if name in STUDIES:
        print(f"To change the experiment, copy {path} and run `planlab study` on the copy.")
    return folder


def _steps(name: str) -> list[Any]:
    if name in STUDIES:
        module = import_module(f"compare.studies.{name}")
        return [module.measure, module.present]
    forget_files()
    steps = [from_file(f"{name}:{step}", {}) for step in ("measure", "present")]
    if not all(map(callable, steps)):
        raise InputError(f"{name}: `measure` and `present` must be functions")
    return steps


def source_key() -> str:
    """Changes with any of planlab's source, and with the versions of its libraries."""
    files = sorted(file for package in PACKAGES for file in (ROOT / package).rglob("*.py"))
    return digest((planlab_digest(files), circumstances()["versions"]))


def _perform(steps: list[Any], command: str) -> Files:
    from compare.report.results import write_report
    from compare.report.style import styled
    from compare.studies.slides import Finding

    measure, present = steps
    with threadpool_limits(1):  # threads only slow these small products down
        data = measure()
    finding = styled(present)(data)
    if not isinstance(finding, Finding):
        raise InputError("a study's `present` must return Finding(sentence, tables, figures)")
    sentence, tables, figures = finding
    with TemporaryDirectory() as folder:
        named = {slug(name): figure for name, figure in figures.items()}
        write_report(Path(folder), tables, named, [command], sentence)
        files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
    text = json.dumps({"sentence": sentence, "tables": [asdict(t) for t in tables]}, indent=1)
    return files | {FINDING: text.encode()}


def _write_cache(path: Path, files: Files) -> None:
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content.getvalue())
    except OSError as error:
        print(f"planlab: the result could not be cached ({error})", file=sys.stderr)


def _read_cache(path: Path) -> Files | None:
    """None if it is missing or damaged."""
    try:
        with zipfile.ZipFile(path) as archive:
            files = {Path(name).name: archive.read(name) for name in archive.namelist()}
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return None
    return files if FINDING in files else None
