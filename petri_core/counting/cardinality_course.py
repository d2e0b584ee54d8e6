"""How MicrobiaNet learns: the recipe of the paper's section 5.1.1, as a course for the trainer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from sklearn.metrics import f1_score
from torch import Tensor
from torch.nn import functional as F

from petri_core.counting.segments import SIDE
from petri_core.models.network import Network
from petri_core.models.views import VIEWS, logits_of, to_input
from petri_core.training import checkpoints
from petri_core.training.course import Course, Marks
from petri_core.training.examples import Examples, Feed
from petri_core.training.plan import Regime


@dataclass(frozen=True, kw_only=True)
class Recipe(Regime):
    turned: bool = False
    """Whether a segment is shown in any of its eight views."""

    coupled_decay: ClassVar[bool] = True
    least_gain: ClassVar[float] = 0.01


PAPER = Recipe(
    epochs=500,
    patience=100,
    settling_steps=0,
    batch_size=64,
    schedule="constant",
    final_rate=0,
    weight_decay=5e-4,
)
# At the paper's rate, a network can fall to answering "1 colony" for everything, and stay there.
STUDIED = replace(PAPER, rate_scale=0.1)


class Shown(NamedTuple):
    images: Tensor  # (N, 128, 128, 3) uint8
    labels: Tensor
    views: Tensor


class Cardinality(Course[Shown]):
    network: Network
    score_name = "weighted F1"
    size = SIDE

    def __init__(
        self, network: Network, recipe: Recipe, training: Examples, validation: Examples
    ) -> None:
        self.network, self._recipe = network, recipe
        self._training, self._validation = training, validation
        self.draws, self.held_bytes = len(training), training.images.nbytes

    @property
    def plan(self) -> Recipe:
        return self._recipe

    def fingerprint(self) -> str:
        arrays = [*self._training.identity(), *self._validation.identity()]
        return checkpoints.fingerprint(self.plan, [self.draws], arrays)

    def load(self, device: torch.device, *, hold: bool) -> None:
        self._feed = Feed(self._training.images, SIDE, device, hold=hold)

    def batches(self, rng: np.random.Generator, steps: int, batch_size: int) -> Iterator[Shown]:
        # Every segment once. The last batch is filled up from the first, to keep its shape.
        order = np.resize(rng.permutation(self.draws), (steps, batch_size))
        views = rng.integers(VIEWS if self.plan.turned else 1, size=order.shape)
        labels = torch.from_numpy(self._training.labels[order]).long().to(self._feed.device)
        for rows, *rest in zip(order, labels, torch.from_numpy(views).to(labels), strict=True):
            yield Shown(self._feed.batch(rows), *rest)

    def prepare(self, batch: Shown) -> tuple[Tensor, Tensor]:
        images, views = batch.images, batch.views[:, None, None, None]
        if self.plan.turned:
            images = torch.where(views & 1 > 0, images.flip(1), images)
            images = torch.where(views & 2 > 0, images.flip(2), images)
            images = torch.where(views & 4 > 0, images.transpose(1, 2), images)
        return to_input(images, SIDE), batch.labels

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs.float(), targets)

    def validate(self, device: torch.device) -> Marks | None:
        if not len(self._validation):
            return None
        labels = self._validation.labels
        logits = logits_of(self.network, self._validation.images, SIDE, device)
        f1 = f1_score(labels, logits.argmax(dim=1).numpy(), average="weighted", zero_division=0)
        return Marks(self.loss(logits, torch.tensor(labels, dtype=torch.long)).item(), float(f1))
