"""D, P, DE or PE: does a planner need both kinds of uncertainty?

A cue pushes a puck towards a line, and a hard hit scatters more than a soft one. All the models of
one seed learn from the same rows, try as many candidates, and play the same starts and noise.
"""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from compare import fitting, run_episode
from compare.report.tables import interval
from compare.studies.slides import INK, Finding, curves, legend_below, log_ticks, mean, pivot, slide
from models import DE, PE, D, Dataset, Ensemble, Known, Model, P
from planners import CEM
from tasks import Box, Task
from tasks.settings import Array, NonNegative
from tasks.task import Numbers


class Shuffleboard(Task):
    """State: the cue's position, the puck's, and its speed. The action is the cue's speed."""

    scatter: NonNegative = 0.4  # the standard deviation of a hit's impulse, as a share of its mean

    actions = Box(-1, 1)
    noise_size = 1
    steps = 15
    horizon = 8

    def start(self, rng: np.random.Generator) -> Numbers:
        puck = rng.uniform(0.0, 0.6)
        return puck - rng.uniform(0.0, 0.1), puck, 0.0

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        cue, puck, speed = x
        cue, puck, speed = cue + 0.1 * u[0], puck + 0.1 * speed, 0.7 * speed
        overlap = max(cue - puck, 0.0)
        return cue - overlap, puck, speed + 15 * overlap * (1 + self.scatter * w[0])

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        """More the further the puck has come, and nothing once it is over the line, at 1."""
        return x_next[1] if x_next[1] < 1 else 0.0


TASK = Shuffleboard()
PLANNER = CEM(samples=24, elites=4, iterations=3, knots=4)
PARTICLES = 10
SMALL: dict[str, Any] = {"layers": 2, "width": 32, "updates": 2000, "particles": PARTICLES}
LEARNERS = {
    "D": D(**SMALL),
    "P": P(**SMALL),
    "DE": DE(**SMALL),
    "PE": PE(**SMALL),
    "PE as published": PE(beta=0, bootstrap=True, **SMALL),
}
TRUE_MEAN, TRUE = "true mean", "true mean and noise"
OVER = "pucks over the line, %"
REFERENCES = {TRUE_MEAN: Known(believed={"scatter": 0.0}), TRUE: Known(particles=PARTICLES)}


def play(model: Model, seed: int, episodes: int) -> tuple[float, float]:
    """The mean return, and the percentage of pucks that end over the line."""
    played = [
        run_episode(TASK, PLANNER, seed=seed * episodes + i, model=model) for i in range(episodes)
    ]
    returns, over = zip(*((e.total_reward, e.states[-1, 1] >= 1) for e in played), strict=True)
    return float(np.mean(returns)), 100 * float(np.mean(over))


def accuracy(model: Ensemble, hits: Dataset) -> list[float]:
    """The error of the puck's mean speed, and the two standard deviations that the model claims."""
    middle, aleatoric, epistemic = model.uncertainty(hits.x, hits.u)
    return [np.sqrt(part[:, 2].mean()) for part in (hits.error(middle) ** 2, aleatoric, epistemic)]


def measure(
    sizes: tuple[int, ...] = (50, 200, 800), seeds: range = range(100, 140), episodes: int = 6
) -> pd.DataFrame:
    test = fitting.collect(Shuffleboard(scatter=0), 4000)
    hits, rows = test[test.x_next[:, 2] > 0.7 * test.x[:, 2] + 1e-9], []
    for seed in seeds:
        data = fitting.collect(TASK, max(sizes), seed)
        for size, (name, learner) in itertools.product(sizes, LEARNERS.items()):
            model = learner.fit(data[:size], np.random.default_rng(seed))
            rows.append([name, size, seed, *play(model, seed, episodes), *accuracy(model, hits)])
        for name, known in REFERENCES.items():
            outcome = play(known, seed, episodes)
            rows += [[name, size, seed, *outcome, *[np.nan] * 3] for size in sizes]
    measures = ["return", "over", "error", "aleatoric", "epistemic"]
    return pd.DataFrame(rows, columns=["model", "rows", "seed", *measures])


def leads(rows: pd.DataFrame) -> pd.DataFrame:
    """PE's return minus each other model's, seed by seed."""
    returns = rows.pivot_table("return", ["rows", "seed"], "model", sort=False)
    differences = returns.drop(columns="PE").rsub(returns["PE"], axis=0)
    return differences.melt(value_name="return", ignore_index=False).reset_index()


def present(rows: pd.DataFrame) -> Finding:
    figure, axes = slide("Pushing a puck up to a line, when hard hits scatter", "AB")
    learned, lead = rows[rows["model"].isin(list(LEARNERS))], leads(rows)
    for ax, value, label in zip(axes, ("return", "over"), ("return", OVER), strict=True):
        curves(ax, learned, "model", "rows", value)
        for name, style in zip(REFERENCES, (":", "--"), strict=True):
            level = rows.loc[rows["model"] == name, value].mean()
            ax.axhline(level, linestyle=style, color=INK, label=name)
        log_ticks(ax, rows["rows"])
        ax.set(xlabel="rows of data", ylabel=label)
    legend_below(figure, axes[0], columns=4)

    own = rows[rows["model"] == "PE"].melt(["rows", "seed"], ["aleatoric", "epistemic"], "part")
    tables = [
        pivot("Return, by rows of data", rows, "model", "rows"),
        pivot("PE's lead, paired by seed", lead, "model", "rows"),
        pivot(OVER.capitalize(), rows, "model", "rows", "over"),
        pivot("Error of the puck's mean speed after a hit", learned, "model", "rows", "error"),
        pivot("PE's standard deviation of that speed", own, "part", "rows", "value"),
    ]
    sentences = []
    for size, at_size in lead.groupby("rows"):
        over = {name: interval(mean(group)) for name, group in at_size.groupby("model")}
        sentences.append(
            f"With {size} rows, PE leads D by {over['D']}, DE by {over['DE']} and P by {over['P']}."
        )
    true, blind = (rows.loc[rows["model"] == name, "return"].mean() for name in (TRUE, TRUE_MEAN))
    sentences.append(f"The true dynamics return {true:.1f}, and their mean alone {blind:.1f}.")
    return Finding(" ".join(sentences), tables, {"ablation": figure})
