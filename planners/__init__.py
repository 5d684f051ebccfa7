"""The planners, and the metered problem that they share."""

from planners.cem import CEM
from planners.cmaes import CMAES
from planners.ilqr import ILQR
from planners.lqr import LQR
from planners.plan import Plan
from planners.planner import Planner
from planners.problem import PlanningError, Problem
from planners.random import Random
from planners.riccati import LQRSolution, solve_lqr
from planners.shooting import Shooting
from planners.uct import UCT

PLANNERS: dict[str, type[Planner]] = {
    planner.name(): planner for planner in (Random, Shooting, CEM, CMAES, LQR, ILQR, UCT)
}

__all__ = [
    "CEM",
    "CMAES",
    "ILQR",
    "LQR",
    "PLANNERS",
    "UCT",
    "LQRSolution",
    "Plan",
    "Planner",
    "PlanningError",
    "Problem",
    "Random",
    "Shooting",
    "solve_lqr",
]
