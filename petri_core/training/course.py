"""What the loop asks of anything that a network is to learn."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from petri_core.models.network import Trainable
from petri_core.training.plan import Regime

Batch = TypeVar("Batch", bound=tuple[Any, ...])
"""A NamedTuple of tensors on the device, or of such tuples."""


class Marks(NamedTuple):
    """How a network did on the validation set."""

    loss: float
    score: float
    """Higher is better, so an error is negated. The log leaves the sign out."""


class Course(Protocol[Batch]):
    """The examples, their loss and their validation. `loop.teach` does the rest.

    `prepare` and `loss` are replayed by a CUDA graph. They must keep their shapes, and must not
    wait for the card: no `.item()`, no indexing by a mask, no tensor made from Python values.
    """

    network: Trainable
    score_name: str
    draws: int
    """The images of an epoch."""
    size: int
    """The side of the network's input, (N, 3, size, size), by which its memory is probed."""
    held_bytes: int
    """What the examples would take on a card."""

    @property
    def plan(self) -> Regime: ...

    def fingerprint(self) -> str:
        """Tells this run's checkpoints from another's. See `checkpoints.fingerprint`."""

    def load(self, device: torch.device, *, hold: bool) -> None:
        """Get ready to serve batches. After memory has run out it is called again, not to hold."""

    def batches(self, rng: np.random.Generator, steps: int, batch_size: int) -> Iterator[Batch]:
        """An epoch's batches, all of one shape.

        They may depend only on `rng` and on torch's generators, which are seeded for each epoch.
        """

    def prepare(self, batch: Batch) -> tuple[Tensor, Any]:
        """The network's inputs, and the targets for `loss`. A long run compiles this on a card."""

    def loss(self, outputs: Tensor, targets: Any) -> Tensor:
        """A scalar. The outputs may be bfloat16."""

    def validate(self, device: torch.device) -> Marks | None:
        """None when there is nothing to validate on. The network is in eval mode."""
