"""The harness, sweeps, statistics, tables, plots and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# ruff: noqa: F401
if TYPE_CHECKING:
    from compare.conditions import Unsupported
    from compare.controller import Controller
    from compare.harness import Episode, run_episode
    from compare.identification import fit
    from compare.learning import pets
    from compare.learning_runs import learn
    from compare.report.results import Results
    from compare.storage.logs import read_transitions
    from compare.sweeps import sweep
    from compare.tuning import tune

_HOMES = {
    "Controller": "controller",
    "Episode": "harness",
    "Results": "report.results",
    "Unsupported": "conditions",
    "fit": "identification",
    "learn": "learning_runs",
    "pets": "learning",
    "read_transitions": "storage.logs",
    "run_episode": "harness",
    "sweep": "sweeps",
    "tune": "tuning",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that `planlab --help` does not wait for Numba."""
    if name not in _HOMES:
        raise AttributeError(f"module 'compare' has no attribute '{name}'")
    import_module("planners")  # first, since it tells if a user's file hides one of our packages
    return getattr(import_module(f"compare.{_HOMES[name]}"), name)
