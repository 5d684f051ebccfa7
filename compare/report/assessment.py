"""`planlab fit`: how good a learned model is, on transitions that it has not seen."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import logsumexp, ndtr

from compare.report.diagnosis import follows, labels, rms
from compare.report.render import Table
from compare.report.style import panels, styled
from models import Dataset, Ensemble, Model
from models.model import innermost
from models.rewards import LearnedReward
from tasks import InputError, Task
from tasks.settings import Array

MOST_HELD_OUT = 20_000
STEPS_AHEAD = 20
LEVELS = np.linspace(0, 1, 21)
USELESS = 0.95  # of a baseline's error; a smaller gain than this may be chance


def hold_out(data: Dataset) -> tuple[Dataset, Dataset]:
    """The fifth and the last tenth of the log, to test on, and the rest but for a margin.

    The rows next to one in time would give its answer away.
    """
    if (n := len(data)) < 20:
        raise InputError(f"{n} transitions are too few to fit and test; give at least 20")
    size, margin = min(n // 10, MOST_HELD_OUT // 2), max(1, n // 50)
    held, near = np.zeros((2, n), bool)
    for end in n // 2, n:
        held[end - size : end] = near[end - size - margin : end + margin] = True
    order = _in_time_order(data)
    return data[order[~near]], data[order[held]]


def _in_time_order(data: Dataset) -> Array:
    """The rows of a shuffled log, chained by where one ends and another starts."""
    if follows(data).mean() > 0.9:
        return np.arange(len(data))
    starting_at = {x.tobytes(): row for row, x in enumerate(data.x)}
    successor = [starting_at.get(x.tobytes()) for x in data.x_next]
    reached, order = set(successor), dict[int, None]()
    row: int | None
    for row in sorted(range(len(data)), key=reached.__contains__):  # the starts of runs first
        while row is not None and row not in order:
            order[row], row = None, successor[row]
    return np.array(list(order))


@dataclass
class Assessment:
    model: Model
    data: Dataset  # held out
    task: Task | None = None  # for a model that is not an ensemble

    def predict(self, x: Array, rows: Array) -> Array:
        """The mean next state from x, under the actions of these rows."""
        if isinstance(model := innermost(self.model), Ensemble):
            return model.uncertainty(x, self.data.u[rows]).mean
        assert self.task
        return self.model.bind(self.task).step(x, self.data.u[rows], self.data.t[rows]).x_next

    @cached_property
    def rms_errors(self) -> Array:
        """[steps ahead, nx]: the RMS error of the mean fed back, while rows follow on."""
        data = self.data
        errors: list[Array] = []
        x, rows, goes_on = data.x, np.arange(len(data)), follows(data)
        while len(rows) and len(errors) < STEPS_AHEAD:
            x = self.predict(x, rows)
            errors.append(rms(data[rows].error(x)))
            x, rows = x[goes_on[rows]], rows[goes_on[rows]] + 1
        return np.array(errors)

    @cached_property
    def relative_errors(self) -> Array:
        """[2, nx]: the error, over that of "nothing changes" and over that of the average state.

        It is NaN for a coordinate that stands still.
        """
        data = self.data
        baselines = np.array([rms(data.change), data.x_next.std(axis=0)])
        return self.rms_errors[0] / np.where(baselines.min(axis=0) > 0, baselines, np.nan)

    @property
    def poor(self) -> Array:
        """[nx]: the coordinates that a baseline predicts as well."""
        ratios = self.relative_errors.max(axis=0)
        return np.asarray((ratios >= USELESS) | np.isnan(ratios).all())

    @property
    def useless(self) -> bool:
        ratios = self.relative_errors.max(axis=0)
        return bool(self.poor.all() or np.nanmean(ratios**2) >= USELESS**2)

    @property
    def baseline(self) -> str:
        """The one that does as well on the poor coordinates."""
        beats_no_change = (self.relative_errors[0, self.poor] < USELESS).all()
        return "the average state does" if beats_no_change else '"nothing changes"'

    @cached_property
    def scores(self) -> tuple[Array, Array] | None:
        """Log densities [N, nx] and quantiles [N, nx] of the truth, in the mixture of members."""
        if not (isinstance(model := innermost(self.model), Ensemble) and model.probabilistic):
            return None
        means, variances = model.gaussians(self.data.x, self.data.u)
        deviations = np.sqrt(np.maximum(variances, 1e-300))
        z = self.data.error(means) / deviations
        log_densities = -0.5 * z**2 - np.log(deviations * math.sqrt(2 * math.pi))
        return logsumexp(log_densities, axis=0) - math.log(len(z)), ndtr(z).mean(axis=0)

    def coverage(self, level: float) -> Array:
        """[nx]: how often the truth is inside the central interval of this level."""
        assert self.scores
        return np.asarray((np.abs(self.scores[1] - 0.5) <= level / 2).mean(axis=0))

    @cached_property
    def _outcomes(self) -> tuple[Array | None, Array | None]:
        """The learned reward and end of each logged transition, if they were learned."""
        model, data = self.model, self.data
        if not isinstance(model, LearnedReward):
            return None, None

        def each(function: Any) -> Array:
            return np.array(list(map(function, data.x, data.u, data.x_next)))

        done = each(model.done_function) if model.done else np.zeros(len(data), bool)
        reward = each(model.reward_function) + model.end_reward * done if model.reward else None
        return reward, None if data.done is None else done

    @property
    def reward_error(self) -> tuple[float, float] | None:
        """The RMS error, and that over the reward's standard deviation."""
        predicted, true = self._outcomes[0], self.data.reward
        if predicted is None or true is None:
            return None
        error = float(rms(predicted - true))
        return error, error / true.std() if np.ptp(true) else np.nan

    def _outcome_notes(self) -> list[str]:
        notes, predicted = [], self._outcomes[1]
        if self.reward_error:
            error, share = self.reward_error
            relative = f", or {share:.1%} of its SD" if np.isfinite(share) else ""
            notes.append(f"The learned reward has an RMS error of {error:.3g}{relative}.")
        if predicted is not None:
            true = np.asarray(self.data.done, bool)
            notes.append(
                f"The learned end finds {np.sum(predicted & true)} of the {true.sum()} episode "
                f"ends, and {np.sum(predicted & ~true)} that are none."
            )
        return notes

    def table(self) -> Table:
        errors, notes = self.rms_errors, ["SD is the standard deviation.", *self._outcome_notes()]
        pairs = zip(errors[0], self.data.change.std(axis=0), strict=True)
        columns = {
            "RMS error": [f"{error:.3g}" for error in errors[0]],
            "in % of the\nchange's SD": [f"{e / s:.1%}" if s else "" for e, s in pairs],
            'in % of "nothing\nchanges"': [_percent(ratio) for ratio in self.relative_errors[0]],
        }
        if self.scores:
            columns["mean log\nlikelihood"] = [f"{mean:.2f}" for mean in self.scores[0].mean(0)]
            columns["inside the\n90% interval"] = [f"{share:.0%}" for share in self.coverage(0.9)]
        else:
            notes.append("This model has no variance, so it has no likelihood or calibration.")
        if len(errors) > 1:
            columns[f"RMS error\nafter {len(errors)} steps"] = [f"{e:.3g}" for e in errors[-1]]
        else:
            notes.append("The rows are not consecutive steps, so there is no multi-step error.")
        rows = [list(row) for row in zip(labels(self.data), *columns.values(), strict=False)]
        title = f"The model's predictions of {len(self.data):,} held-out transitions"
        return Table(title, ["state", *columns], rows, notes)

    @styled
    def figure(self) -> Figure:
        figure, axes = panels(3 if self.scores else 2, width=4.6)
        names, data = labels(self.data)[: self.data.system.nx], self.data[:1000]
        change = data.change
        predicted = change - data.error(self.predict(data.x, np.arange(len(data))))
        scale = np.where(change.std(axis=0) > 0, change.std(axis=0), 1.0)
        axes[0].plot(change / scale, predicted / scale, ".", markersize=4, alpha=0.5)
        axes[0].set(title="One step", xlabel="true change, in SDs", ylabel="predicted change")
        steps = 1 + np.arange(len(self.rms_errors))
        lines = axes[1].plot(steps, self.rms_errors, marker="o", markersize=4)
        axes[1].set(title="Many steps", xlabel="steps ahead", ylabel="RMS error")
        axes[1].locator_params(axis="x", integer=True)
        if self.scores:
            axes[2].plot(LEVELS, [self.coverage(level) for level in LEVELS])
            axes[2].axline((0, 0), (1, 1), color="0.5", linestyle=":", linewidth=1)
            axes[2].set(title="Calibration", xlabel="nominal coverage", ylabel="observed coverage")
        figure.legend(
            lines[:20],
            [name.replace("$", r"\$") for name in names[:20]],
            loc="outside upper center",
            ncols=5,
        )
        return figure


def _percent(share: float) -> str:
    return f"{share:.1%}" if np.isfinite(share) else ""
