"""The network that marks colonies' centres: a small U-Net of plain convolutions."""

from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from petri_core.models.network import RateGroup, Trainable

STRIDE = 4
"""Pixels to a side of an output cell."""
COARSEST = 32
"""The sides of an input are multiples of this."""
# The output's channels: a logit for each pixel of the cell, then two for the whole cell.
CENTRES, LOG_RADIUS, CONFLUENCE = slice(0, STRIDE**2), STRIDE**2, STRIDE**2 + 1

_WIDTHS = (16, 48, 64, 96, 128)  # at strides 2 to 32
_BLOCKS = (1, 1, 2, 2)  # at strides 4 to 32


class _Conv(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int, stride: int, normalised: bool) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=not normalised)
        self.norm = nn.BatchNorm2d(outputs) if normalised else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.norm(self.conv(x))
        return y


class _Block(nn.Module):
    def __init__(self, width: int, normalised: bool) -> None:
        super().__init__()
        self.first = _Conv(width, width, 3, 1, normalised)
        self.second = _Conv(width, width, 3, 1, normalised)
        if isinstance(self.second.norm, nn.BatchNorm2d):
            nn.init.constant_(self.second.norm.weight, 0.3)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.second(self.first(x).relu_())
        return y.add_(x).relu_()


class DensityNetwork(Trainable):
    """Images (N, 3, H, W) in 0..1 to (N, 18, H / 4, W / 4).

    Only training from nothing needs it `normalised`; stored weights have that folded in.
    """

    threshold: Tensor
    """The height from which a peak is a colony."""
    most: Tensor
    """The count above which a plate is too many."""
    most_touching: Tensor
    """The same, where most colonies touch another."""

    def __init__(self, *, normalised: bool = False, rate: float = 0.0) -> None:
        super().__init__()
        self.stem = _Conv(3, _WIDTHS[0], 4, 2, normalised)
        self.colour = nn.Conv2d(3, _WIDTHS[2], 1)
        self.down = nn.ModuleList(
            nn.Sequential(
                _Conv(narrow, wide, 4 if narrow == _WIDTHS[0] else 3, 2, normalised),
                nn.ReLU(inplace=True),
                *(_Block(wide, normalised) for _ in range(blocks)),
            )
            for (narrow, wide), blocks in zip(pairwise(_WIDTHS), _BLOCKS, strict=True)
        )
        rising = list(pairwise(_WIDTHS[:0:-1]))
        self.narrow = nn.ModuleList(_Conv(a, b, 1, 1, normalised) for a, b in rising)
        self.up = nn.ModuleList(_Block(width, normalised) for _, width in rising)
        self.head = nn.Conv2d(_WIDTHS[1], CONFLUENCE + 1, 3, padding=1)
        nn.init.normal_(self.head.weight, std=0.005)
        self.head.bias = nn.Parameter(torch.tensor([-5.0] * STRIDE**2 + [2.0, -3.0]))
        self.register_buffer("threshold", torch.tensor(0.35))
        self.register_buffer("most", torch.tensor(2000.0))
        self.register_buffer("most_touching", torch.tensor(600.0))
        self.rate_groups = (RateGroup.of(rate, self),)

    @classmethod
    def of(cls, weights: Mapping[str, Tensor], rate: float = 0.0) -> "DensityNetwork":
        network = cls(rate=rate)
        network.load_state_dict(weights)
        return network

    def forward(self, images: Tensor) -> Tensor:
        cells = F.avg_pool2d(images, 8)
        around = F.avg_pool2d(cells, (1, 13), 1, (0, 6), count_include_pad=False)
        around = F.avg_pool2d(around, (13, 1), 1, (6, 0), count_include_pad=False)
        # The root of the local contrast, so that a colony of three grey levels still registers.
        detail = images - F.interpolate(around, scale_factor=8, mode="bilinear")
        x = self.stem(detail.mul_(detail.abs().add_(0.01).rsqrt_().mul_(4))).relu_()
        skips = []
        for level, stage in enumerate(self.down):
            x = stage(x)
            if level == 1:
                x = x + self.colour(cells - 0.5)
            skips.append(x)
        for narrow, block, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            x = block(F.interpolate(narrow(x), scale_factor=2).to(skip.dtype) + skip)
        outputs: Tensor = self.head(x)
        return outputs

    def weights(self) -> dict[str, Tensor]:
        """As `of` takes them."""
        tensors = {k: v for k, v in self.state_dict().items() if ".norm." not in k}
        for name, layer in self.eval().named_modules():
            if isinstance(layer, _Conv) and isinstance(layer.norm, nn.BatchNorm2d):
                tensors |= fuse_conv_bn_eval(layer.conv, layer.norm).state_dict(
                    prefix=f"{name}.conv."
                )
        return {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
