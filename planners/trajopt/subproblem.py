"""Collocation's quadratic programs: their Hessians, their penalty and their merit functions."""

from typing import NamedTuple

import numpy as np

from models.dynamics import Derivatives, Expansion
from planners.problem import Problem
from planners.trajopt.interior import Rows, Step, solve_qp
from planners.trajopt.iterate import Iterate
from planners.trajopt.rows import Layout
from planners.trajopt.scales import cost_scale, negligible, variable_scale
from tasks.settings import Array

FEASIBLE = 1e-6  # a violation or a defect, as a share of its size
NEARLY_CLOSED, WIDEST = 0.05, 0.15  # the root mean square of the defects, in their sizes
STIFFNESS = 10.0  # of the merit's quadratic term, in typical costs for a defect of its own size
PROGRESS = 0.1  # the least decrease of a step, as a share of the penalty that it leaves
MOST_REGULARISATION = 1e8
FIRST_ORDER_ITERATIONS = 3
AMPLE = 5  # iterations with Hessians that the budget must have room for


class Direction(NamedTuple):
    """A step, and the merit function that it descends."""

    dx: Array  # [T, nx]
    du: Array  # [T, nu]
    K: Array | None
    costates: Array  # [T, nx]
    stiffness: Array  # [nx]
    weights: Array  # [m]
    widest: float = np.inf  # for the defects' weighted squares: wider ones may never close
    decrease: float = 0.0  # minus the merit's slope along the step
    expected: float = 0.0  # the merit after it, if the quadratic model is right
    converged: bool = True

    def merit(self, iterate: Iterate) -> float:
        """An augmented Lagrangian for the defects (17.36), and an l1 penalty for the rest."""
        merit, defects = iterate.cost + self.weights.dot(iterate.violations), iterate.defects
        if defects.shape == self.costates.shape:  # otherwise it was simulated, and has none
            squares = np.vdot(self.stiffness * defects, defects)
            merit += np.vdot(self.costates, defects) + squares / 2
            return float(merit) if squares <= self.widest else np.inf
        return float(merit)


class Subproblem:
    """What passes from one program to the next, within a decision and from one to another."""

    def __init__(self, problem: Problem, earlier: "Subproblem | None") -> None:
        self.problem, self.solved, self.error, self.gap = problem, 0, np.inf, 0.0
        self.m = len(problem.constraints.is_final) if problem.constraints else 0
        self.multipliers = np.zeros((problem.horizon, self.m + 2 * problem.nu))
        self.penalty, self.regularisation, self.weights = 1.0, 0.0, np.zeros(self.m)
        if earlier:
            ahead = earlier.multipliers[problem.t - earlier.problem.t :][: problem.horizon]
            self.multipliers[: len(ahead)] = ahead
            self.penalty = min(earlier.penalty, 100.0)
            self.regularisation = min(earlier.regularisation, 1.0)

    def scale(self, now: Iterate, d: Derivatives) -> None:
        """Typical sizes, from the first iterate, which make all that follows free of units."""
        sizes, nx = variable_scale(d.F, now.states, self.problem.actions.scale), self.problem.nx
        self.unit = cost_scale(d.g, d.H, sizes)
        self.layout = layout = Layout(self.problem, d, sizes, self.unit)
        self.y = self.multipliers[layout.t, layout.index] * layout.row_size
        self.sizes, metric = sizes, np.where(sizes > 0, sizes, np.inf) ** -2.0
        self.metric, self.damping = metric[:nx], np.diag(self.unit * metric)
        self.damping[:nx] = 0.0

    def needs_hessians(self, now: Iterate, iteration_cost: int) -> bool:
        """They earn their charge late in a long search, when the multipliers can be trusted."""
        with_hessians = iteration_cost * (1 + self.problem.input_size / 2)
        if self.solved < FIRST_ORDER_ITERATIONS or self.problem.remaining < AMPLE * with_hessians:
            return False
        squares = np.vdot(now.defects * self.metric, now.defects)
        return bool(squares < NEARLY_CLOSED**2 * len(now.defects))

    def solve(self, now: Iterate, exact: bool, tolerance: float) -> Direction:
        """The penalty rises until the step is feasible or makes progress (algorithm 18.5)."""
        d = self.problem.differentiate(now.states[:-1], now.actions, now.arrivals)
        if not self.solved:
            self.scale(now, d)
        extra, layout = self.curvature(now, d) if exact else None, self.layout
        enough, self.solved = negligible(d, tolerance) + 1e-14 * self.unit, self.solved + 1
        size, squares = layout.size[: self.m], (now.defects**2).sum(axis=0)
        violations, closed = now.violations / size, squares.dot(self.metric) <= FEASIBLE**2

        while True:
            rows = layout.rows(d, now.actions, self.penalty)
            if not (step := self.convex_step(d, extra, now.defects, rows, enough)):
                none = np.zeros(now.defects.shape)
                return Direction(none, 0 * now.actions, None, none, none[0], self.weights / size)
            self.y, self.costates, self.gap = step.y, step.costates, step.gap
            self.multipliers[layout.t, layout.index] = step.y / layout.row_size

            # The merit's slope along the step. Stiffer defects make it descend if it would not.
            slope, left = float(np.vdot(d.g, step.dz)), violations
            decrease, harm = float(np.vdot(step.costates, now.defects)) - slope, 0.0
            if self.m:
                left = layout.violations(step.residuals)
                self.weigh()
                harm = self.weights.dot(left)
                decrease += self.weights.dot(violations) - harm
            stiffness = self.stiffness(step)
            if (restored := stiffness.dot(squares)) and not closed and restored < -2 * decrease:
                stiffness, restored = -2 * decrease / restored * stiffness, -2 * decrease
            decrease += restored

            if not decrease < PROGRESS * harm or self.problem.out_of_time:
                break
            if self.penalty >= layout.ceiling[left > FEASIBLE].max(initial=0):
                break
            self.penalty, self.error = 10 * self.penalty, np.inf

        converged = decrease <= enough + tolerance * harm and closed
        converged = converged and np.all(violations - left <= FEASIBLE * (1 + left))
        widest = max(1.001 * restored, STIFFNESS * self.layout.whole * self.penalty * WIDEST**2)
        expected = now.cost + slope + np.vdot(step.dz, d.H @ step.dz[..., None]) / 2 + harm
        return Direction(
            step.dz[:, : self.problem.nx], step.dz[:, self.problem.nx :], step.K, step.costates,
            stiffness, self.weights / size, widest, decrease, expected,
            bool(converged or self.regularisation > MOST_REGULARISATION),
        )  # fmt: skip

    def weigh(self) -> None:
        """Keep the merit's weights above the multipliers (Powell's rule), so the step descends."""
        largest = np.abs(self.multipliers[:, : self.m]).max(axis=0) * self.layout.size[: self.m]
        wanted = 1.5 * largest + 0.01 * self.unit
        weights = np.maximum(wanted, (self.weights + wanted) / 2)
        self.weights = np.minimum(weights, self.layout.prices(self.penalty))

    def stiffness(self, step: Step) -> Array:
        """A state that has hardly moved has a tiny size; what a defect in it costs is the limit."""
        matters = step.sensitivity + (step.costates**2).max(axis=0) / self.unit
        return STIFFNESS * np.minimum(self.unit * self.penalty * self.metric, matters)

    def curvature(self, now: Iterate, d: Derivatives) -> Array:
        """What Gauss-Newton leaves out of the Lagrangian's Hessian."""
        problem, x = self.problem, now.states[:-1]
        slopes, H = self.costates + d.g_next, np.zeros(d.H.shape)
        if self.m:
            y = self.multipliers[: len(x), : self.m]
            slopes += (y[:, None] @ d.C_next)[:, 0]
            H = problem.differentiate(x, now.actions, now.arrivals, F=d.F, multipliers=y).H - d.H
        f_zz = problem.hessians(x, now.actions).reshape(*slopes.shape, -1)
        return np.asarray(H + (slopes[:, None] @ f_zz).reshape(d.H.shape))

    def convex_step(
        self, d: Derivatives, extra: Array | None, defects: Array, rows: Rows, enough: float
    ) -> Step | None:
        """Give up the extra curvature, then mirror the cost's, and then regularise."""
        unit = self.unit * self.penalty
        mu = min(0.1 * unit, max(self.error, enough) / max(len(rows.c), 1))

        def attempt(H: Array, extra: Array | None = None) -> Step | None:
            model = Expansion(d.F, d.g, H + self.regularisation * self.damping)
            return solve_qp(model, extra, defects, rows, self.y, mu, unit, enough)

        if step := attempt(d.H, extra):
            return step
        H = _mirrored(d.H, np.where(self.sizes > 0, self.sizes, 1.0))
        while not (step := attempt(H)) and self.regularisation < MOST_REGULARISATION:
            self.regularisation = max(10 * self.regularisation, 1e-6)
            if self.problem.out_of_time:
                break
        return step

    def adapt(self, alpha: float, error: float) -> None:
        """Regularise by how far the line search went down. A good model allows a small first mu."""
        self.error = error + self.gap
        if alpha == 1:
            self.regularisation /= 10
        else:
            self.regularisation = max(self.regularisation / alpha, 1e-2)


def _mirrored(H: Array, sizes: Array) -> Array:
    """With negative curvature made positive. A diagonal Hessian needs no eigenvectors."""
    mirrored, scale = np.abs(H), np.outer(sizes, sizes)
    coupled = np.count_nonzero(H, axis=(1, 2)) > np.count_nonzero(H.diagonal(0, 1, 2), axis=1)
    if coupled.any():
        curvatures, axes = np.linalg.eigh(H[coupled] * scale)
        mirrored[coupled] = (axes * np.abs(curvatures)[:, None]) @ axes.mT / scale
    return mirrored
