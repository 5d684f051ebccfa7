"""One member's training: its batches, its learning rate, and when it stops."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from models.networks.dense import aligned_zeros
from models.networks.descent import Loss, descend, held_out_loss
from models.networks.passes import Shape, Work
from tasks.settings import Array

ROUND = 100  # the fewest updates between looks at the held-out loss
MOST_ROUNDS = 30
WARM_UP = 50  # updates over which the learning rate rises, while Adam learns the gradient's scale


class Training(NamedTuple):
    loss: Loss
    updates: int
    batch: int
    learning_rate: float
    weight_decay: float
    patience: int

    def run(
        self,
        shape: Shape,
        weights: Array,
        examples: tuple[Array, Array],
        sample: Array,
        held_out: Array,
        rng: np.random.Generator,
    ) -> None:
        """Fit the weights to the rows of `sample`, in place, and end on the best for `held_out`."""
        work, adam = Work.of(shape, self.batch), aligned_zeros(3, len(weights))
        average = aligned_zeros(len(weights))  # over one round, which evens out the batches' noise
        best, best_loss, idle, halvings = weights.copy(), np.inf, 0, 0

        for done, batches in self.rounds(rng, sample):
            k = done + np.arange(len(batches))
            rates = self.learning_rate * np.minimum((k + 1) / WARM_UP, 1) * (1 - k / self.updates)
            descend(
                shape, weights, examples, batches, self.loss, work, adam, done,
                rates / 2**halvings, self.weight_decay, average,
            )  # fmt: skip
            loss = held_out_loss(
                shape, average, examples, held_out, self.batch, self.loss, work, adam[0]
            )
            idle += 1
            if loss < best_loss:
                best[:], best_loss, idle = average, loss, 0
            if idle == self.patience:
                idle, halvings = 0, halvings + 1
            if halvings == 4:
                break
        weights[:] = best

    def rounds(self, rng: np.random.Generator, sample: Array) -> Iterator[tuple[int, Array]]:
        """The updates so far, and the next round's batches, from shuffled epochs of the sample."""
        waiting, length = sample[:0], min(max(ROUND, self.updates // MOST_ROUNDS), 20 * ROUND)
        for done in range(0, self.updates, length):
            wanted = min(length, self.updates - done) * self.batch
            if len(waiting) < wanted:
                epochs = rng.permuted(np.tile(sample, (wanted // len(sample) + 1, 1)), axis=1)
                waiting = np.append(waiting, epochs)
            yield done, waiting[:wanted].reshape(-1, self.batch)
            waiting = waiting[wanted:]
