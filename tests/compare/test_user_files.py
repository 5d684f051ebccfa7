"""Users' own files: they run in workers, and no edit to them is ever missed."""

import importlib
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from compare import sweep
from compare.specs import resolve
from planners import Random
from tasks import InputError
from tasks.fingerprint import fingerprint

FILES = {
    "water.py": "def drag(speed):\n    return 0.1 * speed\n",
    "tasks.py": """
from fractions import Fraction

import water
from tasks import Box, Task

class Boat(Task):
    actions = Box(-1, 1)
    steps = 4

    def start(self, rng):
        return rng.normal(size=2)

    def dynamics(self, x, u, w, t):
        return x[0] + 0.1 * x[1], x[1] + 0.1 * (u[0] - water.drag(x[1]))

    def reward(self, x, u, x_next, t):
        return -x_next[0] ** 2

class Barge(Boat):
    def reward(self, x, u, x_next, t):
        return -float(Fraction(x_next[0]) ** 2)
""",
    "models.py": """
from models import Model

class Still(Model):
    def predict(self, x, u, w, t):
        return x
""",
}


@pytest.fixture
def files(desk):
    for name, text in FILES.items():
        Path(name).write_text(text)
    yield
    sys.modules.pop("water", None)


def two_jobs(desk, start, task):
    """What the command said, and its rows."""
    words = ["compare", "--task", task, "--planner", "shooting", "--budget", 40, "--seeds", 3]
    process = desk.start(*start, *words, "--model", "known", "models.py:Still", "--jobs", 2)
    said = process.communicate(timeout=300)[1]
    assert process.returncode == 0, said
    frame = pd.read_csv(next(Path("results").glob("*/episodes.csv")))
    assert list(frame["status"]) == ["ok"] * 12
    return said, frame[frame["model"] == "known"]


def test_the_script_runs_files_named_like_our_packages_compiled(desk, files):
    script = shutil.which("planlab", path=Path(sys.executable).parent)
    if not (script and os.name == "posix"):
        pytest.skip("the script is not installed")
    said, rows = two_jobs(desk, [script], "tasks.py:Boat")
    assert "slower" not in said
    assert set(rows["compiled"]) == {1}


def test_so_does_the_module_and_a_slow_task_is_mentioned_once(desk, files):
    said, rows = two_jobs(desk, ["-m", "compare"], "tasks.py:Barge")
    assert said.count("far slower") == 1
    assert "Barge.reward runs as plain Python" in said
    assert set(rows["compiled"]) == {0}


def test_an_edited_neighbour_never_mixes_with_old_rows(desk, files):
    sweep("tasks.py:Boat", "random", 40, 1, jobs=1, out="out")
    before = desk.lines()
    words = "-m", "compare", "compare", "--task", "tasks.py:Boat", "--planner", "random"
    Path("water.py").write_text(FILES["water.py"].replace("0.1", "0.25"))
    process = desk.start(*words, "--budget", 40, "--jobs", 1, "--out", "out")
    assert "task tasks.py:Boat had other settings or code" in process.communicate(timeout=180)[1]
    assert (process.returncode, desk.lines()) == (2, before)


def test_an_edited_file_is_refused_but_a_new_comment_is_not(desk, files):
    def run(text, seeds):
        Path("tasks.py").write_text(text)
        return sweep("tasks.py:Boat", "random", 40, seeds, jobs=1, out="out")

    run(FILES["tasks.py"], 1)
    assert len(run("# By Ada\n" + FILES["tasks.py"], 2).frame) == 2
    with pytest.raises(InputError, match="other settings or code"):
        run(FILES["tasks.py"].replace("** 2\n", "** 4\n"), 3)


def test_what_cannot_be_sent_to_workers_is_named():
    class Noisy(Random):
        stream = (i for i in range(3))

    with pytest.raises(InputError, match=r"cannot be sent to workers .*generator.*--jobs 1"):
        sweep("point-mass(steps=2)", Noisy(), 1, 2, jobs=2, noise=0.01)


# Each is the top of a file, where `f` gives VALUE in some way.
WAYS = {
    "global": "A = VALUE\ndef f(): return A",
    "keyword default": "def f(*, a=VALUE): return a",
    "closure": "f = (lambda a: lambda: a)(VALUE)",
    "cached": "import functools\n@functools.cache\ndef f(): return VALUE",
    "callable": "class C:\n  def __call__(self): return VALUE\nf = C()",
    "bound method": "class C:\n  def g(self): return self.a\nc = C()\nc.a = VALUE\nf = c.g",
    "slots": "class C: __slots__ = ('a',)\nc = C()\nc.a = VALUE\ndef f(): return c.a",
    "namespace": "import types\nc = types.SimpleNamespace(a=VALUE)\ndef f(): return c.a",
    "enum": "import enum\nclass E(enum.Enum): A = VALUE\ndef f(): return E.A.value",
    "series": "import pandas\ns = pandas.Series([VALUE])\ndef f(): return s[0]",
    "spline": "from scipy.interpolate import BPoly\nf = BPoly([[VALUE]], [0, 1])",
    "order": "a, b = lambda: 1, lambda: 2\ns = [a, b, [a, b][VALUE - 1]]\ndef f(): return s[2]()",
    "neighbour": "from kit import parts\ndef f(): return parts.A",
    "package": "import kit.parts\ndef f(): return kit.parts.A",
    "late import": "def f():\n  from kit.parts import A\n  return A",
}


@pytest.mark.parametrize("way", WAYS)
def test_a_fingerprint_follows_a_value_wherever_it_is_kept(desk, monkeypatch, way):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    digests = []
    for i, value in enumerate("112"):
        (folder := desk.folder / str(i)).joinpath("kit").mkdir(parents=True)
        (folder / "kit/__init__.py").touch()
        (folder / "kit/parts.py").write_text(f"A = {value}")
        planner = "from planners import Planner\nclass P(Planner):\n  def plan(self): return f()"
        (folder / "p.py").write_text(f"{WAYS[way].replace('VALUE', value)}\n{planner}")
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", sys.path.copy())
            importlib.invalidate_caches()
            digests.append(fingerprint(resolve("planner", f"{folder}/p.py:P")[1]))
        for name in "kit", "kit.parts":
            sys.modules.pop(name, None)
    assert digests[0] == digests[1] != digests[2]
