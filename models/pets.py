"""The networks of PETS (Chua et al. 2018): `pe`, and its ablations `d`, `p` and `de`.

Departures: the loss is β-NLL, and targets are standardised. A member learns from every row but a
few of its own, which judge it, and it keeps its best weights. The learning rate falls as training
goes on. Sizes that are not set follow the data.
"""

from math import sqrt
from typing import Annotated

import numpy as np

from models.data import Dataset
from models.ensemble import Ensemble, Normaliser, Propagation
from models.learner import Learner, Members, Width
from models.model import Model, Particles
from models.networks.dense import aligned_zeros
from models.networks.descent import Loss
from models.networks.passes import SWISH, Shape, layers_of, weight_count
from models.networks.training import ROUND, Training
from models.relevance import irrelevant
from tasks import Task
from tasks.settings import Array, Between, Count, Fraction, NonNegative, Positive
from tasks.threads import in_parallel

HELD_OUT = 500  # rows that judge a member, or a fifth of them if that is fewer
OLD_PER_NEW = 4  # a refit repeats the new rows until there are about this many old ones for each
SPLIT_SEED = 180_512_114  # fixed, so that a row keeps its draw; unlike any seed that made the data
LOG_VARIANCE_BOUNDS = [[-10.0], [0.5]]  # where they start


class PE(Learner):
    """An ensemble of networks that each give a Gaussian over the change in state."""

    members: Members = 5
    probabilistic: bool = True  # False predicts the mean alone, and fits it by squared error
    beta: Fraction = 0.5  # of β-NLL; 0 is the plain likelihood, as in PETS
    bootstrap: bool = False  # True draws each member's rows with replacement, as in PETS
    select_inputs: bool = True  # leave out drifting coordinates that do not matter
    layers: Annotated[int, Between(1, 16, "from 1 to 16")] = 3  # hidden ones
    width: Width | None = None  # None, here and below, follows the data
    propagation: Propagation = "tsinf"  # or "ts1", "e", "ds", "mm"
    particles: Particles = 5
    updates: Count | None = None  # Adam steps for each member, at most
    updates_per_row: Positive | None = None  # in a refit, for each new row
    batch: Width | None = None
    learning_rate: Positive | None = None  # at its peak
    weight_decay: NonNegative | None = None  # decoupled, as in AdamW
    patience: Count = 5  # rounds without progress that halve the rate; the fourth time stops

    black_box = True

    def fit(self, data: Dataset, rng: np.random.Generator, task: Task | None = None) -> Ensemble:
        return self._train(None, data, rng)

    def refit(
        self, model: Model, data: Dataset, rng: np.random.Generator, task: Task | None = None
    ) -> Ensemble:
        alike = (
            isinstance(model, Ensemble)
            and (model.system, model.linear_units) == (data.system, SWISH)
            and (model.members, model.sizes[1:-1]) == (self.members, self.hidden_sizes(data))
        )
        return self._train(model if alike else None, data, rng)  # type: ignore[arg-type]

    def hidden_sizes(self, data: Dataset) -> tuple[int, ...]:
        return (self.width or 64 * _scale(data),) * self.layers

    def training(self, data: Dataset, new_rows: int | None = None) -> Training:
        """The settings for a fit to these data, or for a refit after so many new rows."""
        rows, scale, width = len(data), _scale(data), self.hidden_sizes(data)[0]
        updates = self.updates or min(max(6000 // scale, scale * rows), 40_000)
        rate = self.learning_rate or 0.01 * min(128 / width, 1)
        if new_rows is not None:
            per_row = self.updates_per_row or (14 if scale == 1 else 3.5)
            updates = min(max(round(per_row * new_rows), ROUND), self.updates or 10**9)
            rate *= min(sqrt(updates / 3500), 1)  # a short run cannot mend what large steps undo
        # A fixed prior weighs less as the rows grow, and more coordinates need a stronger one.
        decay = min((data.system.nx + data.system.nu) ** 2 / rows, 1.0)
        return Training(
            Loss(self.probabilistic, self.beta), updates, self.batch or 48 * min(scale, 2), rate,
            decay if self.weight_decay is None else self.weight_decay, self.patience,
        )  # fmt: skip

    def split(self, member: int, rows: int, old_rows: int = 0) -> tuple[Array, Array]:
        """A member's sample, with repeats, and its held-out rows, which no earlier fit saw."""
        rng = np.random.default_rng([SPLIT_SEED, member])
        if self.bootstrap:
            counts = rng.poisson(1, rows)  # the bootstrap for data that grow (Oza 2005)
        else:
            counts = (rng.random(rows) > min(HELD_OUT / rows, 0.2)).astype(int)
        missed = np.flatnonzero(counts == 0) if not counts.all() else np.arange(rows)
        if 0 < old_rows < rows:
            counts[old_rows:] *= max(round(old_rows / (rows - old_rows) / OLD_PER_NEW), 1)
        return np.arange(rows).repeat(counts), rng.permutation(missed)[:HELD_OUT]

    def _train(self, earlier: Ensemble | None, data: Dataset, rng: np.random.Generator) -> Ensemble:
        left_out = irrelevant(data, _quick_fit, rng) if self.select_inputs else []
        normaliser = Normaliser.of(data, left_out)
        sizes = (len(normaliser.features), *self.hidden_sizes(data), 2 * data.system.nx)
        if earlier is None:
            weights, old_rows = first_weights(rng, self.members, sizes), 0
            training = self.training(data)
        else:
            weights, old_rows = carried_weights(earlier, normaliser, sizes), earlier.rows
            training = self.training(data, len(data) - old_rows)
        shape = Shape(np.array(sizes), SWISH)
        examples = normaliser.inputs(data), normaliser.targets(data)
        streams = rng.spawn(self.members)  # so that the threads cannot change the result

        def train(m: int) -> None:
            sample, held_out = self.split(m, len(data), old_rows)
            training.run(shape, weights[m], examples, sample, held_out, streams[m])

        in_parallel(train, range(self.members))
        return Ensemble(
            system=data.system, normaliser=normaliser, sizes=sizes, weights=weights,
            linear_units=SWISH, probabilistic=self.probabilistic, rows=len(data),
            propagation=self.propagation, particles=self.particles,
        )  # fmt: skip


class DE(PE):
    """An ensemble of deterministic networks: epistemic uncertainty alone."""

    probabilistic = False


class P(PE):
    """One probabilistic network: aleatoric uncertainty alone."""

    members = 1


class D(PE):
    """One deterministic network: no uncertainty."""

    members = 1
    probabilistic = False


def _scale(data: Dataset) -> int:
    """1 for a cart-pole, 2 for a hopper or a cheetah, and 4 for a humanoid."""
    return min(max(round(sqrt((data.system.nx + data.system.nu) / 6)), 1), 4)


def _quick_fit(data: Dataset) -> Ensemble:
    learner = P(select_inputs=False, layers=2, width=48, batch=48, updates=1500)
    return learner.fit(data, np.random.default_rng(0))


def first_weights(rng: np.random.Generator, members: int, sizes: tuple[int, ...]) -> Array:
    weights = aligned_zeros(members, weight_count(sizes))
    layers, bounds = layers_of(weights, sizes)
    for layer, inputs in zip(layers, sizes, strict=False):
        layer[:, :-1] = rng.normal(0, 1 / sqrt(inputs), layer[:, :-1].shape)
    layers[-1] *= 0.1  # so that every member starts near the mean change
    bounds[:] = LOG_VARIANCE_BOUNDS
    return weights


def carried_weights(model: Ensemble, normaliser: Normaliser, sizes: tuple[int, ...]) -> Array:
    """Weights that give the model's means under a new normaliser. A new input's weights are 0."""
    weights, old = aligned_zeros(model.members, weight_count(sizes)), model.normaliser
    (first, *later), bounds = layers_of(weights, sizes)
    (old_first, *old_later), bounds[:] = layers_of(model.weights, model.sizes)
    for layer, old_layer in zip(later, old_later, strict=True):
        layer[:] = old_layer

    now, then = np.nonzero((normaliser.features[:, None] == old.features).all(axis=2))
    centre, spread = normaliser.input_scale[:, now]
    old_centre, old_spread = old.input_scale[:, then]
    # An input that has hardly moved before must not swamp the layer when it does.
    first[:, now] = old_first[:, then] * np.minimum(spread / old_spread, 5)[:, None]
    first[:, -1] = old_first[:, -1] + (centre - old_centre) / spread @ first[:, now]

    (centre, spread), (old_centre, old_spread) = normaliser.target_scale, old.target_scale
    means = later[-1][..., : model.system.nx]
    means *= old_spread / spread
    means[:, -1] += (old_centre - centre) / spread
    return weights
