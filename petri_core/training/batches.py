"""An epoch as a series of batches, each with all that its step needs."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from petri_core.training.chances import Changes, Mixes, draw_changes, draw_mixes
from petri_core.training.examples import Examples, Feed, balanced_draws
from petri_core.training.plan import Plan
from petri_core.training.schedules import learning_rate


class Batch(NamedTuple):
    """Everything that differs from one step to the next, on the device."""

    images: Tensor  # (N, S, S, 3) uint8
    labels: Tensor
    rates: Tensor  # one for each rate group
    changes: Changes
    mixes: Mixes

    def tensors(self) -> list[Tensor]:
        return [self.images, self.labels, self.rates, *self.changes, *self.mixes]

    def clone(self) -> "Batch":
        images, labels, rates = self.images.clone(), self.labels.clone(), self.rates.clone()
        changes = Changes(*(tensor.clone() for tensor in self.changes))
        mixes = Mixes(*(tensor.clone() for tensor in self.mixes))
        return Batch(images, labels, rates, changes, mixes)


class Batches:
    def __init__(
        self,
        plan: Plan,
        examples: Examples,
        feed: Feed,
        *,
        peak_rates: Sequence[float],
        draws: int,
        batch_size: int,
    ) -> None:
        self._plan, self._examples, self._feed, self._batch_size = plan, examples, feed, batch_size
        # A batch that had to shrink is noisier; the square root is Adam's rule for that.
        scale = plan.rate_scale * math.sqrt(batch_size / plan.batch_size)
        self._peak_rates = [rate * scale for rate in peak_rates]
        self.steps = math.ceil(draws / batch_size)

    def of_epoch(self, epoch: int) -> Iterator[Batch]:
        """Epochs count from 0. One depends only on the seed and its number, so it can be resumed.

        This seeds torch too, for the dropout.
        """
        plan, batch, size, device = self._plan, self._batch_size, self._feed.size, self._feed.device
        rng = np.random.default_rng([plan.seed, epoch])
        torch.manual_seed(int(rng.integers(2**62)))
        indices = balanced_draws(self._examples, self.steps * batch, rng)
        changes = draw_changes(plan.augmentation, len(indices), size, rng)
        mixes = draw_mixes(plan.cutmix, plan.mixup, self.steps, batch, size, rng)

        changes = Changes(*(values.to(device) for values in changes))
        mixes = Mixes(*(values.to(device) for values in mixes))
        labels = torch.from_numpy(self._examples.labels[indices]).long().to(device)
        rates = torch.tensor(
            [self._rates(epoch, step) for step in range(self.steps)], device=device
        )
        for step in range(self.steps):
            rows = slice(step * batch, (step + 1) * batch)
            yield Batch(
                self._feed.batch(indices[rows]),
                labels[rows],
                rates[step],
                Changes(*(values[rows] for values in changes)),
                Mixes(*(values[rows] for values in mixes)),
            )

    def _rates(self, epoch: int, step: int) -> list[float]:
        middle_of_step = epoch + (step + 0.5) / self.steps
        return [learning_rate(self._plan, peak, middle_of_step) for peak in self._peak_rates]
