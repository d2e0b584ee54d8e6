"""The course of a plate classifier: balanced draws, augmentation, focal loss and macro F1."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from petri_core.errors import PetriError
from petri_core.models.network import Network
from petri_core.models.views import logits_of, to_input
from petri_core.promotion.metrics import macro_f1
from petri_core.training import checkpoints
from petri_core.training.augment import augment, mix
from petri_core.training.chances import Changes, Mixes, draw_changes, draw_mixes
from petri_core.training.course import Course, Marks
from petri_core.training.examples import Examples, Feed, balanced_draws
from petri_core.training.losses import focal_loss
from petri_core.training.plan import Plan, draws_an_epoch
from petri_core.training.progress import MACRO_F1

Targets = tuple[Tensor, Tensor, Tensor]  # labels, those of the partners, and each one's own share


class Photos(NamedTuple):
    images: Tensor  # (N, S, S, 3) uint8
    labels: Tensor
    changes: Changes
    mixes: Mixes


class Classification(Course[Photos]):
    network: Network
    score_name = MACRO_F1

    def __init__(
        self, network: Network, plan: Plan, size: int, training: Examples, validation: Examples
    ) -> None:
        _check_labels(network, training, validation)
        self.network, self._plan, self.size = network, plan, size
        self._training, self._validation = training, validation
        self.draws = draws_an_epoch(plan, len(training), len(np.unique(training.labels)))
        self.held_bytes = len(training) * size * size * 3

    @property
    def plan(self) -> Plan:
        return self._plan

    def fingerprint(self) -> str:
        arrays = [*self._training.identity(), *self._validation.identity()]
        return checkpoints.fingerprint(self.plan, [self.size, len(self._training)], arrays)

    def load(self, device: torch.device, *, hold: bool) -> None:
        self._feed = Feed(self._training.images, self.size, device, hold=hold)

    def batches(self, rng: np.random.Generator, steps: int, batch_size: int) -> Iterator[Photos]:
        plan, device = self.plan, self._feed.device
        indices = balanced_draws(self._training, steps * batch_size, rng)
        changes = draw_changes(plan.augmentation, len(indices), self.size, rng)
        mixes = draw_mixes(plan.cutmix, plan.mixup, steps, batch_size, self.size, rng)

        changes = Changes(*(values.to(device) for values in changes))
        mixes = Mixes(*(values.to(device) for values in mixes))
        labels = torch.from_numpy(self._training.labels[indices]).long().to(device)
        for step in range(steps):
            rows = slice(step * batch_size, (step + 1) * batch_size)
            yield Photos(
                self._feed.batch(indices[rows]),
                labels[rows],
                Changes(*(values[rows] for values in changes)),
                Mixes(*(values[rows] for values in mixes)),
            )

    @staticmethod
    def prepare(batch: Photos) -> tuple[Tensor, Targets]:
        inputs = to_input(batch.images, batch.images.shape[1]).contiguous()
        inputs, own_share = mix(augment(inputs, batch.changes), batch.mixes)
        targets = batch.labels, batch.labels[batch.mixes.partner], own_share
        return inputs.contiguous(memory_format=torch.channels_last), targets

    def loss(self, outputs: Tensor, targets: Targets) -> Tensor:
        own, other = self._losses(outputs, targets[0]), self._losses(outputs, targets[1])
        return torch.lerp(other, own, targets[2]).mean()

    def validate(self, device: torch.device) -> Marks | None:
        examples = self._validation
        if not len(examples):
            return None
        logits = logits_of(self.network, examples.images, self.size, device)
        losses = self._losses(logits, torch.tensor(examples.labels, dtype=torch.long)).numpy()
        f1 = macro_f1(examples.labels, logits.argmax(dim=1).numpy(), examples.weights)
        return Marks(float(np.average(losses, weights=examples.weights)), f1)

    def _losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        return focal_loss(logits, labels, self.plan.focal_gamma, self.plan.label_smoothing)


def _check_labels(network: Network, training: Examples, validation: Examples) -> None:
    if not len(training):
        raise PetriError("There are no photos to train on. Add some under labelled/.")
    # On a card, an index out of range would end in an assertion that ruins the whole process.
    labels = np.concatenate([training.labels, validation.labels])
    classes = network.output.out_features
    if labels.min() < 0 or labels.max() >= classes:
        raise ValueError(f"Labels must be 0 to {classes - 1}, the network's classes.")
