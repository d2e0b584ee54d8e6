"""The random values of an epoch's augmentation and mixing, drawn as torchvision draws them.

They are drawn ahead, on the host. That leaves a step with no branch and no random state of its
own, so a CUDA graph can replay it, and a run sees the same images on any device.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from petri_core.training.plan import Augmentation

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
ERASE_RATIO = (0.3, 3.3)
CUTMIX_ALPHA = 1.0
MIXUP_ALPHA = 0.2
_TRIES = 10


class Changes(NamedTuple):
    """What happens to each of N images. A box is top, left, height and width, in pixels."""

    flips: Tensor  # (N, 2) bool: horizontal, vertical
    angle: Tensor  # (N,) degrees, anticlockwise
    crop: Tensor  # (N, 4) box
    jitter: Tensor  # (N, 4) brightness, contrast and saturation factors, and the hue shift
    turn: Tensor  # (N, 4) when each of those four is applied, 0 to 3
    greyscale: Tensor  # (N,) bool
    autocontrast: Tensor  # (N,) bool
    sharpen: Tensor  # (N,) bool
    erase: Tensor  # (N, 4) box, empty for none


class Mixes(NamedTuple):
    """How each of N images is mixed with another of its batch."""

    partner: Tensor  # (N,) position in the batch
    own_share: Tensor  # (N,) MixUp's λ, 1 for none
    patch: Tensor  # (N, 4) CutMix's box, empty for none


def draw_changes(column: Augmentation, count: int, size: int, rng: np.random.Generator) -> Changes:
    spread = np.array([column.brightness, column.contrast, column.saturation, column.hue])
    centre = np.array([1, 1, 1, 0])
    crop, fits = _boxes(column.crop_scale, column.crop_ratio, count, size, rng)
    crop[~fits] = (0, 0, size, size)
    erase, fits = _boxes(column.erase_scale, ERASE_RATIO, count, size, rng)
    erase[~fits | (rng.random(count) >= column.erase)] = 0
    return Changes(
        flips=_tensor(rng.random((count, 2)) < column.flip),
        angle=_tensor(rng.uniform(-column.rotation, column.rotation, count)),
        crop=_tensor(crop),
        jitter=_tensor(rng.uniform(centre - spread, centre + spread, (count, 4))),
        turn=_tensor(rng.random((count, 4)).argsort(axis=1)),
        greyscale=_tensor(rng.random(count) < column.greyscale),
        autocontrast=_tensor(rng.random(count) < column.autocontrast),
        sharpen=_tensor(rng.random(count) < column.sharpen),
        erase=_tensor(erase),
    )


def draw_mixes(
    cutmix: float, mixup: float, steps: int, batch: int, size: int, rng: np.random.Generator
) -> Mixes:
    """For `steps` batches in a row. The images of a batch share its method, λ and box."""
    method = rng.random(steps)
    is_mixup = (method >= cutmix) & (method < cutmix + mixup)
    own_share = np.where(is_mixup, rng.beta(MIXUP_ALPHA, MIXUP_ALPHA, steps), 1.0)
    half = np.floor(size / 2 * np.sqrt(1 - rng.beta(CUTMIX_ALPHA, CUTMIX_ALPHA, (steps, 1))))
    middle = rng.integers(size, size=(steps, 2))
    first, last = np.clip(middle - half, 0, size), np.clip(middle + half, 0, size)
    patch = np.hstack([first, last - first]) * (method < cutmix)[:, None]
    return Mixes(
        partner=_tensor(rng.random((steps, batch)).argsort(axis=1).ravel()),
        own_share=_tensor(own_share.repeat(batch)),
        patch=_tensor(patch.repeat(batch, axis=0)),
    )


def _boxes(
    scale: tuple[float, float],
    ratio: tuple[float, float],
    count: int,
    size: int,
    rng: np.random.Generator,
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """For each image the first of ten random boxes that fits, and whether any did."""
    area = size * size * rng.uniform(*scale, (count, _TRIES))
    aspect = np.exp(rng.uniform(np.log(ratio[0]), np.log(ratio[1]), (count, _TRIES)))
    sides = np.sqrt(np.stack([area / aspect, area * aspect], axis=2)).round()
    fits = (sides.min(axis=2) > 0) & (sides.max(axis=2) <= size)
    chosen = sides[np.arange(count), fits.argmax(axis=1)]
    corner = np.floor(rng.random((count, 2)) * (size - chosen + 1))
    return np.hstack([corner, chosen]), np.asarray(fits.any(axis=1))


def _tensor(values: NDArray[Any]) -> Tensor:
    tensor = torch.from_numpy(values)
    return tensor.float() if tensor.is_floating_point() else tensor
