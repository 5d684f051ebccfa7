"""A user's file for tests that stop a sweep at a known point. Files in its folder arm the trap."""

import os
import signal
import time
from pathlib import Path

from planners import Planner


class Trap(Planner):
    """Random shooting, which on seed 4 of `point-mass` first does as it is told."""

    folder: str = "."

    def plan(self, problem, x, previous, rng):
        if previous is None:
            with Path(self.folder, "played").open("a") as log:
                log.write(f"{x[0]}\n")
            if abs(x[0] + 0.0569) < 1e-4:
                self.spring(Path(self.folder))
        candidates = problem.sample_actions(rng, problem.affordable_rollouts)
        return problem.follow(candidates[problem.returns(x, candidates).argmax()])

    def spring(self, folder):
        if (folder / "wait").exists():
            (folder / "pid").write_text(str(os.getpid()))
            (folder / "wait").rename(folder / "waiting")
            time.sleep(120)
        if (folder / "raise").exists():
            raise RuntimeError("as told")
        if (folder / "exit").exists():
            raise SystemExit(3)
        if (folder / "crash").exists():
            os.kill(os.getpid(), signal.SIGKILL)
