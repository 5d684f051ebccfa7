"""How many real steps does a model-based agent need to make a robot run, beside a model-free one?

It runs `planlab learn` with its defaults on two Gymnasium robots, as black boxes. That takes about
half an hour on two cores, and goes on from the last finished trial if it is stopped.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from compare import learn
from compare.fitting import cache_folder
from compare.report.render import Table
from compare.report.tables import interval
from compare.studies import source_key
from compare.studies.slides import BLUE, GREEN, GREY, INK, ORANGE, PINK, Finding, curve, mean, slide
from tasks.digest import digest

# Mean return by real steps, on v4, from the repositories of SimbaV2 (Lee et al. 2025). PETS's is
# on its own cheetah, from the repository of POPLIN (Wang and Ba 2020).
PUBLISHED = {
    "HalfCheetah": {
        "SAC": {16_700: 547, 50_000: 4212, 100_000: 6156},
        "PETS": {10_000: 900, 50_000: 4204},
        "CrossQ": {10_000: 1148, 20_000: 3850, 50_000: 6345, 100_000: 8112},
        "DroQ": {16_700: 4271, 50_000: 6383, 100_000: 7744},
    },
    "Hopper": {
        "SAC": {16_700: 249, 50_000: 530, 100_000: 1103},
        "REDQ": {16_700: 915, 50_000: 2485, 100_000: 2750},
    },
}
COLOURS = {"SAC": ORANGE, "PETS": GREEN, "CrossQ": PINK, "DroQ": GREY, "REDQ": INK}
SPANS = 10  # of real steps, since Hopper's trials differ in length


def measure(
    tasks: Sequence[str] = ("gym:HalfCheetah-v5", "gym:Hopper-v5"), steps: int = 21_000,
    seeds: int = 3,
) -> pd.DataFrame:  # fmt: skip
    folder = (
        cache_folder() / "studies" / f"efficiency-{digest((source_key(), tasks, steps, seeds))}"
    )
    return learn(tasks, seeds=seeds, steps=steps, reference=False, out=folder).frame


def by_span(trials: pd.DataFrame) -> pd.DataFrame:
    """Each seed's mean return, over the trials that ended in each span of real steps."""
    span = float(f"{trials.groupby('seed')['real_steps'].max().min():.2g}") / SPANS
    ends = np.ceil(trials["real_steps"] / span).clip(upper=SPANS) * span
    return trials.groupby([ends, "seed"])["return"].mean().reset_index()


def present(rows: pd.DataFrame) -> Finding:
    groups = list(rows[rows["status"] == "ok"].groupby("task", sort=False))
    figure, axes = slide("", "AB"[: len(groups)])
    table = Table("Return by real steps", ["robot", "method", "real steps", "return"])
    claims = []
    for ax, (task, trials) in zip(axes, groups, strict=True):
        robot, spans = next(name for name in PUBLISHED if name in task), by_span(trials)
        name = "{planner} on {model}".format(**trials.iloc[0])
        curve(ax, spans, "real_steps", label=name, color=BLUE, linewidth=3)
        steps = spans["real_steps"].max()
        last = mean(spans[spans["real_steps"] == steps])
        table.rows.append([robot, name, f"{steps:,.0f}", interval(last)])
        for method, points in PUBLISHED[robot].items():
            ax.plot(*zip(*points.items(), strict=True), "s--", color=COLOURS[method], label=method)
            table.rows += [[robot, method, f"{n:,}", f"{value:,}"] for n, value in points.items()]
        ax.set(title=robot, xlabel="real steps", ylabel="return", xticks=range(0, 100_001, 50_000))
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3, columnspacing=1)
        passed = [n for n, value in PUBLISHED[robot]["SAC"].items() if last.mean > value]
        verdict = f"above SAC's after {max(passed):,}" if passed else "below SAC's after 16,700"
        claims.append(f"{robot}'s return after {steps:,.0f} steps is {verdict}")
    figure.suptitle(";\n".join(claims), fontsize=17, fontweight="bold")
    table.notes = [
        f"Measured rows are the mean of {rows['seed'].nunique()} seeds ± its 95% confidence "
        "interval, over the last tenth of the steps. The others are published means on the v4 "
        "environments, and PETS's is on its own cheetah."
    ]
    return Finding("; ".join(claims) + ".", [table], {"efficiency": figure})
