"""Labelled images, the class-balanced draws from them, and their way to the device."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from petri_core.models.views import to_input, upload

_UPLOAD_CHUNK = 64
_SAMPLED_IMAGES = 16


@dataclass(frozen=True)
class Examples:
    images: NDArray[np.uint8]
    """(N, H, W, 3). May be a memory map, and larger than the network's input."""
    labels: NDArray[np.integer]
    """Each image's row in the network's output layer."""
    weights: NDArray[np.floating]
    """One over the number of photos of that plate, so that each plate counts once."""

    def __post_init__(self) -> None:
        if not len(self.images) == len(self.labels) == len(self.weights):
            raise ValueError("Examples need one label and one weight for each image.")
        if len(self.images) and (self.images.dtype != np.uint8 or self.images.shape[3:] != (3,)):
            raise ValueError("Examples need uint8 images of shape (N, H, W, 3).")

    def __len__(self) -> int:
        return len(self.labels)

    def identity(self) -> list[NDArray[np.generic]]:
        """Enough to tell these examples from others, without reading every image."""
        sample = self.images[:: 1 + len(self) // _SAMPLED_IMAGES]
        return [np.asarray(self.labels, np.int64), np.asarray(self.weights, np.float32), sample]


def balanced_draws(examples: Examples, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Indices in random order, in which the classes, and the plates of a class, have equal shares.

    Evenly spaced points on the running total give each its share to within one draw, which
    independent draws do only on average.
    """
    order = rng.permutation(len(examples))
    order = order[np.argsort(examples.labels[order], kind="stable")]
    labels, weights = examples.labels[order], examples.weights[order]
    total = np.cumsum(weights / np.bincount(labels, weights)[labels])
    points = (np.arange(count) + rng.random()) * total[-1] / count
    return rng.permutation(order[np.searchsorted(total[:-1], points, side="right")])


class Feed:
    """Serves uint8 batches at the network's size: held on the device, or else streamed to it.

    Streaming needs no loader workers. The host gathers the next batch while the card is busy.
    """

    def __init__(
        self, images: NDArray[np.uint8], size: int, device: torch.device, *, hold: bool
    ) -> None:
        self._images, self.size, self.device = images, size, device
        self._held: Tensor | None = None
        if hold:
            self._held = torch.empty((len(images), size, size, 3), dtype=torch.uint8, device=device)
            for start in range(0, len(images), _UPLOAD_CHUNK):
                chunk = slice(start, start + _UPLOAD_CHUNK)
                self._held[chunk] = self._fetch(images[chunk])

    def batch(self, indices: NDArray[np.intp]) -> Tensor:
        if self._held is None:
            return self._fetch(self._images[indices])
        # From pageable memory, the copy would wait for the card to finish the last step.
        rows = torch.from_numpy(indices)
        rows = rows.pin_memory() if self._held.is_cuda else rows
        return self._held[rows.to(self.device, non_blocking=True)]

    def _fetch(self, images: NDArray[np.uint8]) -> Tensor:
        batch = upload(images, self.device)
        if batch.shape[1:3] == (self.size, self.size):
            return batch
        return (to_input(batch, self.size) * 255).round().to(torch.uint8).permute(0, 2, 3, 1)
