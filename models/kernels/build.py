"""Build the kernel for one of a task's functions, in the first style that agrees with Python.

traced: run once on symbols. It takes any NumPy, but few branches and no look-ups by the state.
vectors: by Numba, with arrays in registers. It takes any branch or loop, but little NumPy.
arrays: by Numba, with arrays on the heap, which does not vectorise.
"""

import re
import warnings
from typing import Any

import numpy as np
from numba.core.errors import NumbaWarning

from models.kernels import loops
from models.kernels.block import (
    DONE,
    LIVE,
    REWARD,
    TIME,
    VALUE,
    Callback,
    Kernel,
    X,
    python_kernel,
)
from models.kernels.columns import Span
from models.kernels.loops import Source
from models.kernels.trace import trace
from models.kernels.translate import flatten
from tasks import Discrete, Task
from tasks.fingerprint import fingerprint
from tasks.settings import Array

FUNCTIONS = ("dynamics", "reward", "done", "final_reward", "tail")
TRIALS = 200  # transitions on which a kernel must agree with Python
STYLES = ("traced", "vectors", "arrays")
DISAGREES = "compiled, it gives other numbers (does it draw its own, or keep state?)"
LARGEST_STATE = 64  # that is kept in registers


class SlowTaskWarning(UserWarning):
    """Part of a task runs as plain Python."""


def spans(task: Task, name: str) -> tuple[tuple[Span, ...], Span]:
    """Where a function's arguments are in the block, and where its result goes."""
    nx, nu = task.size, task.actions.size
    x, x_next, t = Span(X, nx), Span(X + nx + nu, nx), Span(TIME, None)
    u = (
        Span(X + nx, None, task.actions.n)
        if isinstance(task.actions, Discrete)
        else Span(X + nx, nu)
    )
    w = Span(X + 2 * nx + nu, task.noise_size)
    return {
        "dynamics": ((x, u, w, t), x_next),
        "reward": ((x, u, x_next, t), Span(REWARD, 1)),
        "done": ((x, u, x_next, t), Span(DONE, 1)),
        "final_reward": ((x_next,), Span(VALUE, 1)),
        "tail": ((x_next,), Span(VALUE, 1)),
        "policy": ((x,), Span(u.first, nu)),
    }[name]


class Kernels:
    """A task's functions as kernels, each built when it is first asked for."""

    def __init__(
        self, task: Task, functions: tuple[str, ...] = FUNCTIONS, code: Any = None
    ) -> None:
        self.task = task
        self.layout, self.data = flatten(task, functions)
        self._code = fingerprint((code or type(task), Kernels))
        self.built: dict[str, Kernel] = {}

    def __getitem__(self, name: str) -> Kernel:
        if name not in self.built:
            self.built[name] = self._build(name)
        return self.built[name]

    def _build(self, name: str) -> Kernel:
        source = Source(self._code, self.layout, name, *spans(self.task, name))
        refusals = _refusals.setdefault(source, {})
        if self.task.size + self.task.actions.size > LARGEST_STATE:
            refusals["vectors"] = "the state is too large"
        for style in (untried := [style for style in STYLES if style not in refusals]):
            try:
                with warnings.catch_warnings(action="ignore", category=NumbaWarning):
                    kernel = self._compiled(source, style)
            except Exception as error:  # Numba reports unsupported code in many ways
                refusals[style] = f"Numba cannot compile it ({_gist(error)})"
                continue
            if (source, kernel.function) in _agreed or self._agrees(kernel, name):
                _agreed.add((source, kernel.function))
                return kernel
            refusals[style] = DISAGREES
        whose = f"{type(self.task).__name__}.{name}"
        reason = f"{whose} runs as plain Python, far slower: {refusals['arrays']}"
        if untried:
            warnings.warn(reason, SlowTaskWarning, stacklevel=2)
        return self._interpreted(name)._replace(slow_because=reason)

    def _compiled(self, source: Source, style: str) -> Kernel:
        if style == "traced":
            program, data = trace(self.task, source.name, source.inputs, source.output)
            loop = loops.traced(program)
        else:
            function = getattr(type(self.task), source.name)
            loop, data = loops.translated(function, source, style == "vectors"), self.data
        return Kernel(loop.address, data.ctypes.data, data, compiled=True)

    def _interpreted(self, name: str) -> Kernel:
        function, (inputs, output) = getattr(self.task, name), spans(self.task, name)
        rows = slice(output.first, output.first + (output.size or 1))

        def run(block: Array) -> None:
            for i in np.flatnonzero(block[LIVE]):
                column = block[:, i].copy()
                arguments = [
                    int(column[a]) if n is None else column[a : a + n] for a, n, _ in inputs
                ]
                block[rows, i] = function(*arguments)

        return python_kernel(run, self._rows())

    def _rows(self) -> int:
        return X + 2 * self.task.size + self.task.actions.size + self.task.noise_size

    def _agrees(self, kernel: Kernel, name: str) -> bool:
        """Where Python raises there is nothing to agree with: math.sqrt(-1) is NaN compiled."""
        interpreted, ours = self._interpreted(name), self._trials()
        python, compared = ours.copy(), []
        with np.errstate(all="ignore"):
            for i in range(len(ours)):
                if not Callback(interpreted.function)(0, python[i].ctypes.data, 1, 1):
                    compared.append(i)
                    if Callback(kernel.function)(kernel.data, ours[i].ctypes.data, 1, 1):
                        return False
        close = np.allclose(ours[compared], python[compared], 1e-6, 1e-9, equal_nan=True)
        return bool(compared) and close

    def _trials(self) -> Array:
        """Columns of a block, one in each row: starts, and states ever further from them."""
        task, rng, n = self.task, np.random.default_rng(0), TRIALS
        starts = np.array([task.start(rng) for _ in range(4)], dtype=float).reshape(4, -1)
        offsets = rng.normal(size=(2, n, task.size)) * rng.choice([0, 0.1, 1, 3], (n, 1))
        x, x_next = np.resize(starts, (n, task.size)) + (
            offsets.round() if task.states else offsets
        )
        u, w = task.actions.sample(rng, n), rng.normal(size=(n, task.noise_size))
        trials = np.hstack([np.zeros((n, X)), x, u, x_next, w])
        trials[:, LIVE], trials[:, TIME] = 1.0, np.linspace(0, task.steps - 1, n).round()
        return trials


_refusals: dict[Source, dict[str, str]] = {}  # why a style would not do
_agreed: set[tuple[Source, int]] = set()


def _gist(error: Exception) -> str:
    """The innermost complaint in one of Numba's long messages, and where it arose."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    complaints = re.findall(r"(?:Error: )?Failed in nopython mode pipeline.*\n\s*(.+)", text)
    gist = (complaints or text.strip().splitlines() or [type(error).__name__])[-1]
    gist = re.sub(r" of type Self\d+.*| found for signature:", "", gist).strip()
    place = re.search(r'File "(?:.*[/\\])?(.+?)", line (\d+)', text)
    return gist[:140] + (f"; {place[1]}, line {place[2]}" if place else "")
