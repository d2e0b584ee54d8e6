"""What the density network is taught: windows with their targets, and the loss on them."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from petri_core.counting.density_network import CENTRES, CONFLUENCE, LOG_RADIUS, STRIDE
from petri_core.synthetic.spread.plates import draw_window

# A lesson is (H, W, 6) bytes: red, green, blue, and these.
_BELLS, _RADII, _CONFLUENT = 3, 4, 5
_LEVELS, _SMALLEST = 45, -0.7  # a radius is stored as _LEVELS * (its log - _SMALLEST)
_BELL, _NARROWEST = 0.25, 1.1  # a bell's deviation: in radii, and at least in pixels


class Lessons(NamedTuple):
    planes: Tensor  # (N, H, W, 6)


def lesson(
    rgb: NDArray[np.uint8], colonies: NDArray[np.float32], confluent: NDArray[np.float32] | float
) -> NDArray[np.uint8]:
    """`colonies` are rows of x, y and radius in pixels. Those centred outside do not count."""
    height, width = rgb.shape[:2]
    bells, radii = np.zeros((2, height, width), np.float32)
    within = ((colonies[:, :2] >= 0) & (colonies[:, :2] < (width, height))).all(axis=1)
    for x, y, radius in colonies[within].tolist():
        deviation = max(_NARROWEST, _BELL * radius)
        rows, down = _bell(y, deviation, height)
        columns, across = _bell(x, deviation, width)
        bell = np.outer(down, across)
        radii[rows, columns][bell > bells[rows, columns]] = _LEVELS * (
            math.log(max(radius, 0.5)) - _SMALLEST
        )
        bells[rows, columns] = np.maximum(bells[rows, columns], bell)
    planes = np.empty((height, width, 6), np.uint8)
    planes[..., :3] = rgb
    planes[..., _BELLS] = bells * 255 + 0.5
    planes[..., _RADII] = np.minimum(radii + 0.5, 255)
    planes[..., _CONFLUENT] = confluent * 255
    return planes


def _bell(centre: float, deviation: float, length: int) -> tuple[slice, NDArray[np.float64]]:
    start = max(0, int(centre - 3.5 * deviation))
    stop = min(length, int(centre + 3.5 * deviation) + 1)
    bell = np.exp(-0.5 * ((np.arange(start, stop) + 0.5 - centre) / deviation) ** 2)
    return slice(start, stop), bell / bell.max()


def drawn_lesson(seed: tuple[int, ...], side: int, lawns: float = 0.1) -> NDArray[np.uint8]:
    window = draw_window(seed, side, lawns)
    return lesson(window.rgb, window.colonies, window.confluent)


def turned(planes: Tensor, way: int) -> Tensor:
    """One of the eight ways to lay down (..., H, W, 6)."""
    planes = planes.flip([axis for axis, bit in ((-2, 1), (-3, 2)) if way & bit])
    return planes.transpose(-2, -3).contiguous() if way & 4 else planes


def prepare(batch: Lessons, strength: float) -> tuple[Tensor, Tensor]:
    """The pictures as under another lamp and camera, and their targets."""
    planes = batch.planes.permute(0, 3, 1, 2)
    images, count, device = planes[:, :3] / 255, len(planes), planes.device

    def dice(spread: float, channels: int = 1) -> Tensor:
        return torch.randn(count, channels, 1, 1, device=device) * (spread * strength)

    grey = images.mean(1, keepdim=True)
    images = torch.lerp(images, images.roll(1, 1), dice(0.1)) + (images - grey) * dice(0.2)
    images = images.clamp(1e-4, 1) ** dice(0.18).exp() * (dice(0.12) + dice(0.05, 3)).exp()
    images = images + torch.randn_like(grey) * dice(0.004)
    return images.clamp(0, 1).contiguous(memory_format=torch.channels_last), planes[:, 3:] / 255


def loss(outputs: Tensor, targets: Tensor) -> Tensor:
    outputs = outputs.float()
    bells, radii, confluent = targets.split(1, dim=1)
    logits, log_radius = outputs[:, CENTRES], outputs[:, LOG_RADIUS, None]
    wanted = F.pixel_unshuffle(bells, STRIDE)
    # A large colony's bell has more pixels. Weighing by the radius that the network sees, and
    # not by the true one, treats a speck like the colony it resembles, so heights stay chances.
    weight = _pixel_weight(log_radius.detach())
    misses = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    misses = misses + torch.xlogy(wanted, wanted) + torch.xlogy(1 - wanted, 1 - wanted)
    misses = misses + 3 * (logits.sigmoid() - wanted) ** 2

    mass = F.avg_pool2d(bells, STRIDE)
    true_log = F.avg_pool2d(bells * radii, STRIDE) / (mass + 1e-6) * (255 / _LEVELS) + _SMALLEST
    mass = mass * _pixel_weight(true_log)
    sizing = F.smooth_l1_loss(log_radius, true_log, reduction="none", beta=0.1) * mass
    # One crowded window must not drown the sparse ones.
    share = (1 + mass.mean((1, 2, 3), keepdim=True) / 0.02) ** -0.5
    marking = (misses.mean(1, keepdim=True) * weight + 0.5 * sizing) * share
    lawn = F.binary_cross_entropy_with_logits(
        outputs[:, CONFLUENCE, None], F.avg_pool2d(confluent, STRIDE)
    )
    return 10 * marking.mean() + 0.8 * lawn


def _pixel_weight(log_radius: Tensor) -> Tensor:
    return (3 / (log_radius.exp() * _BELL).clamp(_NARROWEST, 14)) ** 1.6
