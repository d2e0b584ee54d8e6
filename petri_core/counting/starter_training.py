"""Makes the starter's weights, from drawn plates alone.

python -m petri_core.counting.starter_training
"""

import argparse
import logging
import math
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torch.utils.hooks import RemovableHandle

from petri_core.counting import density_lessons, starter
from petri_core.counting.density_lessons import Lessons, drawn_lesson, turned
from petri_core.counting.density_network import DensityNetwork
from petri_core.models.hardware import autocast
from petri_core.models.network import Trainable
from petri_core.models.weights import to_bytes
from petri_core.training import checkpoints
from petri_core.training.loop import teach
from petri_core.training.plan import Regime

STEPS = 12_000
_EPOCHS, _BATCH, _SIDE = 60, 40, 320
# Drawing is slower than learning, so each window is kept for a while and seen several times.
_FRESH, _STEPS_TO_A_DELIVERY, _KEPT = 16, 14, 12_000


class _Deliveries(Dataset[Tensor]):
    def __init__(self, seed: int, side: int) -> None:
        self._seed, self._side = seed, side

    def __getitem__(self, number: int) -> Tensor:
        cv2.setNumThreads(0)
        windows = [drawn_lesson((self._seed, number, n), self._side) for n in range(_FRESH)]
        return torch.from_numpy(np.stack(windows))


def _whitened(momentum: Tensor, gradient: Tensor) -> Tensor:
    """The recent gradients with all singular values near 1, as in Keller Jordan's Muon.

    Adam then learns rare directions as fast as common ones.
    """
    momentum.lerp_(gradient, 0.25)
    with autocast(gradient.device):
        x = momentum.flatten(1) / (momentum.norm() + 1e-12)
        for _ in range(5):  # Newton-Schulz
            gram = x @ x.T
            x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return torch.empty_like(gradient).copy_(x.view(gradient.shape))


class _Drawings:
    """A `Course` of endless drawn windows. It keeps no checkpoints, so its epochs may run on."""

    score_name, held_bytes = "nothing", 0

    def __init__(self, steps: int, seed: int, side: int, workers: int) -> None:
        torch.manual_seed(seed)
        self.learner, self.size = DensityNetwork(normalised=True, rate=3e-3), side
        self.network: Trainable = self.learner
        epochs = min(_EPOCHS, steps)
        self.draws = math.ceil(steps / epochs) * _BATCH
        self.plan = Regime(
            epochs=epochs,
            patience=epochs,
            batch_size=_BATCH,
            schedule="warm-up-cosine",
            warm_up=0.03,
            final_rate=1e-5,
            weight_decay=0.03,
            seed=seed,
            compile="never",
        )
        loader = DataLoader(
            _Deliveries(seed, side), batch_size=None, sampler=range(2**31), num_workers=workers
        )
        self._deliveries, self._delivered, self._steps = iter(loader), 0, 0
        self._hooks: list[RemovableHandle] = []

    def fingerprint(self) -> str:
        return checkpoints.fingerprint(self.plan, [self.size, self.draws], [])

    def load(self, device: torch.device, *, hold: bool) -> None:
        shape = _KEPT, self.size, self.size, 6
        self._kept, self._delivered = torch.empty(shape, dtype=torch.uint8, device=device), 0
        for hook in self._hooks:
            hook.remove()
        inner = (self.learner.down, self.learner.narrow, self.learner.up)
        kernels = [p for part in inner for p in part.parameters() if p.ndim == 4]
        self._hooks = [p.register_hook(partial(_whitened, torch.zeros_like(p))) for p in kernels]

    def batches(self, rng: np.random.Generator, steps: int, batch_size: int) -> Iterator[Lessons]:
        for _ in range(steps):
            if self._steps % _STEPS_TO_A_DELIVERY == 0 or not self._delivered:
                place = self._delivered % _KEPT
                self._kept[place : place + _FRESH] = next(self._deliveries)
                self._delivered += _FRESH
            self._steps += 1
            held = min(self._delivered, _KEPT)
            chosen = torch.randint(held, (batch_size,), device=self._kept.device)
            yield Lessons(turned(self._kept[chosen], int(rng.integers(8))))

    def prepare(self, batch: Lessons) -> tuple[Tensor, Tensor]:
        return density_lessons.prepare(batch, 1.0)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return density_lessons.loss(outputs, targets)

    def validate(self, device: torch.device) -> None:
        return None


def train_starter(steps: int, seed: int, *, side: int = _SIDE, workers: int = 0) -> bytes:
    course = _Drawings(steps, seed, side, workers)
    teach(course)
    return to_bytes({name: value.half() for name, value in course.learner.weights().items()})


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the starter counter on drawn plates.")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=starter.FILE)
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    workers = (os.cpu_count() or 1) - 1
    options.out.write_bytes(train_starter(options.steps, options.seed, workers=workers))


if __name__ == "__main__":
    main()
