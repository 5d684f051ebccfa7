"""What is measured in a process of its own."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from os import environ

from measure import Row
from peer import HERE


def python(*arguments: str) -> str:
    """Run in an empty folder, since a command may write files."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {**environ, "PYTHONPATH": str(HERE.parent)}
        return subprocess.check_output(
            [sys.executable, *arguments], cwd=folder, env=variables, text=True
        )


def mujoco() -> Iterator[Row]:
    if not (find_spec("mujoco") and find_spec("gymnasium")):
        print("mujoco is left out; it needs `pip install '.[mujoco]'`", file=sys.stderr)
        return
    for line in python(str(HERE / "mujoco_rollout.py")).splitlines():
        yield Row(**json.loads(line))


def start_up() -> Iterator[Row]:
    for arguments, limit in ("--help", 0.3), ("run --task pendulum", 3.0):
        times = []
        for _ in range(4):
            start = time.perf_counter()
            python("-m", "compare", *arguments.split())
            times.append(time.perf_counter() - start)
        seconds = statistics.median(times[1:])  # the first may compile
        yield Row(f"`planlab {arguments}`", "a time limit", 1e3 * seconds, 1e3 * limit, True, "", 1)
