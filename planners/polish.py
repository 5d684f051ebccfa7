"""iLQR on a tight budget: Jacobians are kept, and only the most outdated are bought again."""

import numpy as np

from models.rollouts import Trajectory
from planners.damping import Damping
from planners.ilqr import ILQR
from planners.plan import Feedback, Plan
from planners.problem import Problem


class Polished(Feedback):
    """A plan with the Jacobians F [nx, n, H] that it owns, and the points [H, n] they are from."""

    def __init__(self, problem: Problem, path: Trajectory, source: Plan | None = None) -> None:
        super().__init__(problem, path)
        H, n = problem.horizon, problem.nx + problem.nu
        self.F, self.points = np.zeros((problem.nx, n, H)), np.full((H, n), np.inf)
        self.mu = 0.0
        if isinstance(source, Polished) and problem.continues(source.problem):
            gone = problem.t - source.start
            rows = np.minimum(np.arange(gone, gone + H), len(source.points) - 1)
            self.F, self.points, self.mu = (
                source.F.take(rows, axis=2),
                source.points[rows],
                source.mu,
            )
            if problem.time_varying:
                self.points[len(source.points) - gone :] = np.inf
            if path is not source.path and gone:
                self.gains = source.gains[gone:]

    def refresh(self, most: int) -> bool:
        """Buy up to so many Jacobians again; gives whether all are then up to date."""
        problem, (states, actions, _) = self.problem, self.path
        z = np.hstack([states[:-1], actions])
        moved = np.nan_to_num(np.abs(z - self.points[: len(z)]), nan=1e9, posinf=1e9)
        outdated = (moved / (z.std(axis=0) + 0.1)).sum(axis=1)
        unknown, stale = np.isinf(self.points[: len(z), 0]), np.count_nonzero(outdated > 1e-3)
        if unknown.all() and most < len(z):  # spread the few along the path, and fill in between
            steps = np.linspace(0, len(z) - 1, most).round().astype(int)
        else:
            steps = (-outdated).argsort(kind="stable")[: min(most, stale)]
        if len(steps):
            self.F[:, :, steps] = problem.linearise(
                states[steps], actions[steps], problem.t + steps
            )
            self.points[steps] = z[steps]
            unknown[steps] = False
            if unknown.any():
                nearest = steps[np.abs(np.flatnonzero(unknown)[:, None] - steps).argmin(axis=1)]
                self.F[:, :, np.flatnonzero(unknown)] = self.F[:, :, nearest]
        return bool(stale <= most)

    def polish(self, share: float, tolerance: float) -> None:
        """Iterate until converged or out of budget, renewing this share of Jacobians each time."""
        problem, ilqr = self.problem, ILQR(tolerance=tolerance)
        price = (problem.nx + problem.nu) * problem.path_cost // problem.horizon
        wanted = max(1, round(share * problem.horizon))
        while np.isfinite(self.path.total) and problem.remaining >= problem.path_cost + price:
            spare = max(problem.remaining - 2 * problem.path_cost, price)
            up_to_date = self.refresh(int(min(wanted, spare // price)))
            states, actions, _ = self.path
            F = np.ascontiguousarray(self.F[:, :, : len(actions)])
            expansion, damping = (
                problem.expand(states[:-1], actions, states[1:], F=F),
                Damping(self.mu),
            )
            with problem.at_most(TRIES * problem.path_cost):
                better, gains = ilqr.improve(
                    problem, self.path, expansion, None, damping, self.gains
                )
            self.gains = self.gains if gains is None else gains
            if better is None:
                if up_to_date:
                    return
                wanted = problem.horizon
                continue
            self.path = better
            problem.show(better)


TRIES = 4
