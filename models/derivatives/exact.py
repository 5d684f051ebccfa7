"""Exact derivatives along a whole path, from the programs of a task's traced functions.

One kernel gives the entries that can be other than 0, with one time step in each column.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from models.derivatives.forward import gradients
from models.dynamics import Derivatives, Window
from models.kernels.backend.loops import machine_code
from models.kernels.block import TIME, VALUE, Kernel, Plain, X, last_rows, tidy
from models.kernels.build import LONGEST_PROGRAM
from models.kernels.graph import Cell, Graph, both, either, negation, op, where
from models.kernels.jit import allocating, compiled
from models.kernels.program import Program, Recording
from tasks.settings import Array

Sizes = tuple[int, int, int]  # nx, nu, and the steps of an episode
Entries = dict[tuple[int, ...], Cell]  # of a sparse array
STOP = VALUE  # the row that holds the end of the window


class Symbolic:
    """A graph whose inputs are the rows of a block: v = (x, u, x_next), without noise."""

    def __init__(self, sizes: Sizes) -> None:
        self.nx, self.nu, self.steps = sizes
        self.graph, self.n, self.m = Graph(), self.nx + self.nu, 0  # m rows of multipliers follow v
        self.v = [self.graph.row(X + i) for i in range(self.n + self.nx)]
        self.parameters = 0  # of the functions so far, one after another

    def results(self, function: Recording) -> list[Cell]:
        graph, data, first_noise = self.graph, np.frombuffer(function.data), X + len(self.v)
        tables = data[function.program.constants :]
        first, self.parameters = self.parameters, self.parameters + function.parameters
        rules: dict[str, Any] = {
            "row": lambda row: graph.row(row) if row < first_noise else 0.0,
            "constant": data.item,
            "parameter": lambda i: graph.parameter(i + first),
            "look_up_parameter": lambda i: graph.parameter(i + first),
            "exact_power": lambda a, b, detail=None: graph.rebuilt("power", [a, b], detail),
            "look_up": lambda i: (
                graph.look_up(tables, i) if type(i) is not float else tables.item(int(i))
            ),
        }
        return function.program.replay(graph, rules)[1:]  # the first is whether to defer

    def kernel(self, cells: list[Cell]) -> Callable[[Array], Kernel] | None:
        """From the parameters to a kernel for these entries; None if it would be too long."""
        program, data = Program.of(self.graph, [0.0, *cells])
        if len(program.operations) - program.constants > LONGEST_PROGRAM:
            return None
        first = X + len(self.v) + self.m
        return partial(machine_code(program, tuple(range(first, first + len(cells)))).kernel, data)


class Exact(NamedTuple):
    """Compiled derivatives, which still need the parameters of the functions."""

    kernel: Callable[[Array], Kernel]
    evaluate: Callable[..., Any]  # of that kernel, and then of the steps

    def given(self, kernels: Iterable[Kernel]) -> Callable[..., Any]:
        return partial(self.evaluate, self.kernel(np.concatenate([k.parameters for k in kernels])))


def _first(results: Sequence[Cell], inputs: Sequence[Any]) -> Entries:
    found = enumerate(gradients(results, inputs))
    return {(i, j): cell for i, gradient in found for j, cell in gradient.items()}


def _second(first: Entries, inputs: Sequence[Any]) -> Entries:
    """Each pair of inputs once, as a Hessian is symmetric."""
    found = zip(first, gradients(list(first.values()), inputs), strict=True)
    return {(i, j, k): cell for (i, j), row in found for k, cell in row.items() if k <= j}


def _indices(entries: Entries, width: int) -> Array:
    return np.array(list(entries), np.int64).reshape(-1, width)


@lru_cache(maxsize=64)
@global_compiler_lock
def of_dynamics(function: Recording, sizes: Sizes, order: int) -> Exact | None:
    """From (x, u, t) to the first or the second derivatives; None if that would be too long."""
    s = Symbolic(sizes)
    entries = _first(s.results(function), s.v[: s.n])
    entries = entries if order == 1 else _second(entries, s.v[: s.n])
    if not (kernel := s.kernel([*entries.values()])):
        return None
    shape, (i, *by) = (s.nx, *[s.n] * order), _indices(entries, order + 1).T
    places = np.array([np.ravel_multi_index((i, *way), shape) for way in (by, by[::-1])[:order]])

    rows, size = (s.nx, s.n - s.nx, len(entries)), prod(shape)

    def derivatives(kernel: Kernel, x: Array, u: Array, t: int | Array) -> Array:
        dense: Array = _dense(kernel[:2] + rows, tidy(x, u, x, t), places, size)
        return dense.reshape(len(x), *shape)

    return Exact(kernel, derivatives)


@allocating
def _dense(kernel: Plain, steps: Plain, places: Array, size: int) -> Array:
    entries, dense = last_rows(kernel, steps, np.empty((0, 0)), 0), np.zeros((len(steps[0]), size))
    for copy in places:
        for e in range(len(copy)):
            for t in range(len(dense)):
                dense[t, np.uint64(copy[e])] = entries[e, t] if np.isfinite(entries[e, t]) else 0.0
    return dense


@lru_cache(maxsize=64)
@global_compiler_lock
def of_cost(functions: tuple[tuple[str, Recording], ...], sizes: Sizes) -> Exact | None:
    s = Symbolic(sizes)
    results = {name: s.results(function) for name, function in functions}
    constraints, values = results.pop("constraints", []), {k: v[0] for k, v in results.items()}
    done, t_next = values.get("done", 0.0), s.graph.row(TIME) + 1
    earned = {
        "final_reward": either(done, op("equal", t_next, s.steps)),
        "tail": both(negation(done), op("equal", t_next, s.graph.row(STOP))),
    }
    ends = [where(when, values[name], 0.0) for name, when in earned.items() if name in values]
    cost = -sum(ends, values["reward"])
    s.m = len(constraints)
    weighted = (s.graph.row(X + len(s.v) + i) * c for i, c in enumerate(constraints))
    first = _first([cost, *constraints], s.v)
    second = _second(_first([sum(weighted, cost)], s.v), s.v)
    cells = [cost, *constraints, *first.values(), *second.values()]
    if not (kernel := s.kernel(cells)):
        return None
    patterns, rows = (_indices(first, 2), _indices(second, 3)), (s.nx, s.n - s.nx, len(cells))

    def derivatives(
        kernel: Kernel, window: Window, steps: tuple[Array, ...], F: Array, multipliers: Array
    ) -> Derivatives:
        found = _chain(kernel[:2] + rows, tidy(*steps), multipliers, window.stop, patterns, s.m, F)
        return Derivatives(F, *found)

    return Exact(kernel, derivatives)


# From derivatives in v = (x, u, x_next) to those in z = (x, u), where dx_next = F dz


@allocating
def _chain(
    kernel: Plain, steps: Plain, multipliers: Array, stop: int, patterns: Plain, m: int, F: Array
) -> Plain:
    """The fields of `Derivatives` after F."""
    entries, (T, nx, n) = last_rows(kernel, steps, multipliers, stop), F.shape
    G, G_next, H = np.zeros((1 + m, T, n)), np.zeros((1 + m, T, nx)), np.zeros((T, n, n))
    _chain_gradients(entries[1 + m :], patterns[0], F, G, G_next)
    _chain_hessian(entries[1 + m + len(patterns[0]) :], patterns[1], F, H)
    C, C_next = G[1:].transpose(1, 0, 2), G_next[1:].transpose(1, 0, 2)
    return G[0], H, entries[0], G_next[0], entries[1 : 1 + m].T, C, C_next


@compiled
def _chain_gradients(entries: Array, pattern: Array, F: Array, G: Array, G_next: Array) -> None:
    T, _, n = F.shape
    for e in range(len(pattern)):
        i, j = pattern[e, 0], pattern[e, 1]
        for t in range(T):
            value = entries[e, t]
            if value == 0 or not np.isfinite(value):
                continue
            if j < n:
                G[i, t, j] += value
            else:
                G_next[i, t, j - n] = value
                for a in range(n):
                    G[i, t, a] += value * F[t, j - n, a]


@compiled
def _chain_hessian(entries: Array, pattern: Array, F: Array, H: Array) -> None:
    T, _, n = F.shape
    for e in range(len(pattern)):
        j, k = pattern[e, 1], pattern[e, 2]
        for t in range(T):
            value = entries[e, t] / (2 if j == k else 1)
            if value == 0 or not np.isfinite(value):
                continue
            if j < n:
                H[t, j, k] += value
                H[t, k, j] += value
            elif k < n:
                for a in range(n):
                    H[t, a, k] += value * F[t, j - n, a]
                    H[t, k, a] += value * F[t, j - n, a]
            else:
                p, q = F[t, j - n], F[t, k - n]
                for a in range(n):
                    for b in range(n if p[a] or q[a] else 0):
                        H[t, a, b] += value * (p[a] * q[b] + q[a] * p[b])
