"""The paper's Table 1, CutMix and MixUp, on a whole batch (N, 3, S, S) in 0..1 at once.

Each image has its own values. Every function runs on all images and keeps the result where it
applies, because choosing images by value would make the host wait for the card.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from petri_core.models.network import IMAGENET_DEFAULT_MEAN
from petri_core.training.chances import CONTRAST, HUE, SATURATION, Changes, Mixes


def augment(batch: Tensor, changes: Changes) -> Tensor:
    batch = warp(batch, changes.flips, changes.angle, changes.crop)
    batch = jitter(batch, changes.jitter, changes.turn)
    batch = torch.where(_each(changes.greyscale), _grey(batch), batch)
    batch = torch.where(_each(changes.autocontrast), autocontrast(batch), batch)
    batch = torch.where(_each(changes.sharpen), sharpen(batch), batch)
    return erase(batch, changes.erase)


def mix(batch: Tensor, mixes: Mixes) -> tuple[Tensor, Tensor]:
    """The mixed batch, and the share (N,) of each image that is still its own."""
    size = batch.shape[-1]
    own = _each(mixes.own_share) * ~_inside(mixes.patch, size)
    share = mixes.own_share * (1 - mixes.patch[:, 2] * mixes.patch[:, 3] / size**2)
    return torch.lerp(batch[mixes.partner], batch, own), share


def warp(batch: Tensor, flips: Tensor, angle: Tensor, crop: Tensor) -> Tensor:
    """Flip, rotate, then crop and resize, in one resampling, so that fine texture survives."""
    size = batch.shape[-1]
    top, left, height, width = crop[:, :, None].unbind(1)
    across = (torch.arange(size, device=batch.device) + 0.5) / size

    def source(start: Tensor, length: Tensor) -> Tensor:
        # As in a real crop, the outer pixels do not blend with those beyond it.
        within = torch.minimum((across * length).clamp(min=0.5), length - 0.5)
        return (start + within) * 2 / size - 1

    x, y = source(left, width)[:, None, :], source(top, height)[:, :, None]
    radians = torch.deg2rad(angle)[:, None, None]
    cos, sin = radians.cos(), radians.sin()
    grid = torch.stack([cos * x - sin * y, sin * x + cos * y], dim=3)
    grid = torch.where(flips[:, None, None, :], -grid, grid)
    return F.grid_sample(batch, grid, mode="bilinear", padding_mode="zeros", align_corners=False)


def jitter(batch: Tensor, values: Tensor, turn: Tensor) -> Tensor:
    """Brightness, contrast, saturation and hue, in each image's own order.

    The hue shift costs most, so it runs once, with three places before it and three after it for
    the others. A place that an image does not use has a factor of 1.
    """
    offset = turn[:, :HUE] - turn[:, HUE:]
    for place in range(-3, 4):
        if place == 0:
            batch = shift_hue(batch, values[:, HUE])
            continue
        due = offset == place
        factor = torch.where(due, values[:, :HUE], 1.0).prod(dim=1)
        grey = _grey(batch)
        # All three blend toward something: black, the mean grey, or the pixel's own grey.
        toward = grey.mean((2, 3), keepdim=True) * _each(due[:, CONTRAST])
        toward = toward + grey * _each(due[:, SATURATION])
        batch = torch.lerp(toward, batch, _each(factor)).clamp(0, 1)
    return batch


def shift_hue(batch: Tensor, shift: Tensor) -> Tensor:
    red, green, blue = batch.split(1, dim=1)
    high = torch.maximum(torch.maximum(red, green), blue)
    chroma = high - torch.minimum(torch.minimum(red, green), blue)
    # The hue in sixths of a turn, times the chroma.
    scaled = torch.where(high == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    scaled = torch.where(high == red, green - blue, scaled)
    hue = scaled / chroma.clamp(min=1e-12) + 6 * _each(shift)
    phase = (hue + torch.arange(5, 0, -2, device=batch.device).view(1, 3, 1, 1)) % 6
    return high - chroma * torch.minimum(phase, 4 - phase).clamp(0, 1)


def autocontrast(batch: Tensor) -> Tensor:
    low, high = batch.amin((2, 3), keepdim=True), batch.amax((2, 3), keepdim=True)
    # Resampling leaves rounding noise on a flat channel, which must not be stretched.
    flat = high - low < 1e-4
    return (batch - low.masked_fill(flat, 0)) / (high - low).masked_fill(flat, 1)


def sharpen(batch: Tensor) -> Tensor:
    """Twice the sharpness, against Pillow's smoothing kernel. The outermost pixels stay."""
    inner = batch[:, :, 1:-1, 1:-1]
    detail = (inner - F.avg_pool2d(batch, 3, stride=1)) * (9 / 13)
    return (batch + F.pad(detail, (1, 1, 1, 1))).clamp(0, 1)


def erase(batch: Tensor, boxes: Tensor) -> Tensor:
    """Fills with the colour that is zero once normalised, as erasing after normalising does."""
    fill = torch.cat([batch.new_full((1, 1, 1), value) for value in IMAGENET_DEFAULT_MEAN])
    return torch.where(_inside(boxes, batch.shape[-1]), fill, batch)


def _inside(boxes: Tensor, size: int) -> Tensor:
    top, left, height, width = boxes[:, :, None].unbind(1)
    pixel = torch.arange(size, device=boxes.device)
    rows = (pixel >= top) & (pixel < top + height)
    columns = (pixel >= left) & (pixel < left + width)
    return rows[:, None, :, None] & columns[:, None, None, :]


def _grey(batch: Tensor) -> Tensor:
    red, green, blue = batch.split(1, dim=1)
    return torch.mul(red, 0.2989).add(green, alpha=0.587).add(blue, alpha=0.114)


def _each(values: Tensor) -> Tensor:
    return values[:, None, None, None]
