"""Aleatoric against epistemic uncertainty: which is which, and which matters with little data?

First a 1-D picture. Then the PETS loop on a noisy cart-pole, with one network or an ensemble (E),
deterministic (D) or probabilistic (P). Every model scores the same number of candidates. The noise
is the same everywhere; `ablation` has noise that depends on the state.
"""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from compare import pets
from compare.report.render import Table
from compare.report.tables import interval
from compare.studies import slides
from compare.studies.slides import Finding, curves, legend_below, mean, seeds_note, slide
from models import DE, PE, D, Dataset, P, System
from planners import CEM
from tasks import Cartpole
from tasks.settings import Array

STEPS, NOISE = 60, 0.03
TASK = Cartpole(steps=STEPS, horizon=25)
PLANNER = CEM(samples=30, elites=5, iterations=4, inertia=0.1, sigma=0.4, knots=6, execute="mean")
SMALL: dict[str, Any] = {"layers": 2, "width": 32, "updates": 1500, "particles": 5}
MODELS = {
    "D": D(**SMALL),
    "P": P(**SMALL),
    "DE": DE(members=5, propagation="tsinf", **SMALL),
    "PE, TS1": PE(members=5, propagation="ts1", **SMALL),
    "PE, TS∞": PE(members=5, propagation="tsinf", **SMALL),
}
REGIONS = {"quiet data": (-5, -2), "no data": (-1, 1), "noisy data": (2, 5)}


def true_noise(x: Array) -> Array:
    return np.where(x < 0, 0.05, 0.4)


def picture(points: int) -> dict[str, Any]:
    """An ensemble learns y = sin x as a change of state, from two stretches of x."""
    rng = np.random.default_rng(0)
    x = rng.uniform(2, 5, (points, 1)) * rng.choice([-1, 1], (points, 1))
    y = np.sin(x) + true_noise(x) * rng.standard_normal(x.shape)
    data = Dataset(System("", nx=1, nu=0), x, x[:, :0], x + y, np.zeros(points))
    model = PE(members=10, layers=3, width=64).fit(data, rng)
    grid = np.linspace(-8, 8, 321)[:, None]
    middle, aleatoric, epistemic = model.uncertainty(grid, grid[:, :0])
    parts = np.hstack([middle - grid, np.sqrt(aleatoric), np.sqrt(epistemic), true_noise(grid)])
    return {
        "points": (x, y),
        "members": (model.gaussians(grid, grid[:, :0])[0] - grid)[..., 0],
        "fit": pd.DataFrame(parts, grid[:, 0], ["mean", "aleatoric", "epistemic", "true noise"]),
    }


def measure(points: int = 400, trials: int = 5, seeds: int = 16) -> dict[str, Any]:
    rows = []
    for name, seed in itertools.product(MODELS, range(seeds)):
        history = pets(TASK, PLANNER, MODELS[name], seed=seed, noise=NOISE, audit=True)
        for trial, (episode, _) in enumerate(itertools.islice(history, 1, trials + 1), 1):
            predicted, true = np.mean(episode.audited_returns, axis=0)
            rows.append((name, seed, trial, episode.total_reward, predicted - true))
    columns = ["model", "seed", "trial", "return", "optimism"]
    return picture(points) | {"rows": pd.DataFrame(rows, columns=columns)}


def picture_slide(data: dict[str, Any]) -> Any:
    title = "Noise is aleatoric; disagreement between members is epistemic"
    figure, (top, bottom) = slide(title, "A;B", sharex=True, height_ratios=[3, 2])
    fit = data["fit"]
    band = fit["mean"] - 2 * fit["aleatoric"], fit["mean"] + 2 * fit["aleatoric"]
    top.fill_between(fit.index, *band, color=slides.ORANGE, alpha=0.25, lw=0, label="± 2 aleatoric")
    top.plot(*data["points"], ".", color=slides.INK, markersize=4, label="data")
    members = top.plot(fit.index, data["members"].T, color=slides.BLUE, lw=1)
    members[0].set_label("members' means")
    top.set(ylabel="y", ylim=(-2.5, 2))
    bottom.plot(fit["aleatoric"], color=slides.ORANGE, label="aleatoric")
    bottom.plot(fit["epistemic"], color=slides.BLUE, label="epistemic")
    seen = (abs(fit.index) >= 2) & (abs(fit.index) <= 5)
    bottom.plot(fit["true noise"].where(seen), "--", color=slides.INK, label="true noise")
    bottom.set(xlabel="x", ylabel="standard deviation", ylim=(0, 0.5))
    for ax in top, bottom:
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def present(data: dict[str, Any]) -> Finding:
    rows, fit = data["rows"], data["fit"].drop(columns="mean")
    figure, axes = slide(f"Learning a noisy swing-up, {STEPS} steps a trial", "AB")
    for ax, value in zip(axes, ("return", "optimism"), strict=True):
        curves(ax, rows, "model", "trial", value)
        ax.set(xlabel="trial", xticks=rows["trial"].unique())
    axes[0].set(title="return", ylabel="return")
    axes[1].set(title="optimism", ylabel="a plan's predicted minus its true return")
    legend_below(figure, axes[0])

    parts = pd.DataFrame({name: fit.loc[a:b].mean() for name, (a, b) in REGIONS.items()}).T
    split = Table("Standard deviations in the 1-D picture", ["where", *parts])
    split.rows = [[str(name), *(f"{v:.2f}" for v in row)] for name, row in parts.iterrows()]
    split.rows[1][-1] = ""  # there is no noise to speak of without data
    control = Table(
        "Means over the trials", ["model", "return", "optimism"], [], [seeds_note(rows)]
    )
    for name, own in rows.groupby("model", sort=False):
        control.rows.append([name, interval(mean(own)), interval(mean(own, "optimism"))])
    quiet, gap, noisy = (parts.loc[name] for name in REGIONS)
    results = [f"{name} {earned} ({optimism})" for name, earned, optimism in control.rows]
    sentence = (
        f"The aleatoric standard deviation is {quiet.aleatoric:.2f} on the quiet data and "
        f"{noisy.aleatoric:.2f} on the noisy; the epistemic is {quiet.epistemic:.2f} and "
        f"{noisy.epistemic:.2f} there, and {gap.epistemic:.2f} in the gap. In control, the mean "
        f"return (and optimism) is: {'; '.join(results)}."
    )
    figures = {"uncertainty-picture": picture_slide(data), "uncertainty": figure}
    return Finding(sentence, [split, control], figures)
