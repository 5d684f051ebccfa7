"""Hansen's `cma`, by ask and tell, with a vectorised cost and no logs or stopping tests."""

from typing import Any

import cma
import numpy as np
from serve import Work


def sphere(n: int, samples: int, generations: int, sigma: float) -> Work:
    def solve(seed: int) -> Any:
        options = {"popsize": samples, "seed": seed + 1, "verbose": -9, "CMA_active": False}
        options["AdaptSigma"] = cma.sigma_adaptation.CMAAdaptSigmaCSA  # the tutorial's rule
        search = cma.CMAEvolutionStrategy(np.zeros(n), sigma, options)
        for _ in range(generations):
            candidates = search.ask()
            search.tell(candidates, ((np.array(candidates) - 1) ** 2).sum(axis=1).tolist())
        return np.array(search.mean)

    return solve
