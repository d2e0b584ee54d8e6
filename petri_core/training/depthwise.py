"""ConvNeXt's 7×7 depthwise convolution as a Triton kernel, for compiled training on a card.

cuDNN's takes twice as long, forward and for the gradient of the maps. Its gradient of the weights
is fast, and is kept. Importing this module needs Triton.
"""

# Triton's compiler reads annotations itself, and cannot unpack into a tuple.
# mypy: disable-error-code="assignment, misc, no-untyped-def, untyped-decorator"
# ruff: noqa: N803, RUF005

from typing import Any

import torch
import triton  # type: ignore[import-untyped, import-not-found, unused-ignore]
import triton.language as tl  # type: ignore[import-untyped, import-not-found, unused-ignore]
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

_LANES = 256


@triton.jit
def _column(at, y, live, H: tl.constexpr, ROW: tl.constexpr):
    """The seven values above, at and below `at`, with zeros beyond the image."""
    values = ()
    for i in tl.static_range(7):
        inside = live & (y + (i - 3) >= 0) & (y + (i - 3) < H)
        values = values + (tl.load(at + (i - 3) * ROW, inside, other=0.0),)
    return values


@triton.jit
def _kernel(
    maps, taps, out, rows, H: tl.constexpr, W: tl.constexpr, C: tl.constexpr, LANES: tl.constexpr
):
    """A lane walks along one channel of one image row with all 49 taps in registers."""
    lane = tl.program_id(0) * LANES + tl.arange(0, LANES)
    row, channel = lane // C, lane % C
    live, start = row < rows, row * (W * C) + channel
    weights = ()
    for tap in tl.static_range(49):
        weights = weights + (tl.load(taps + tap * C + channel).to(tl.float32),)

    # While column x is read, sums[k] belongs to the output at x - 3 + k.
    zero = tl.zeros([LANES], tl.float32)
    sums = (zero, zero, zero, zero, zero, zero, zero)
    ahead = _column(maps + start, row % H, live, H, W * C)
    for x in range(W):
        values = ahead
        ahead = _column(maps + start + (x + 1) * C, row % H, live & (x + 1 < W), H, W * C)
        added = ()
        for k in tl.static_range(7):
            total = sums[k]
            for i in tl.static_range(7):
                total += values[i].to(tl.float32) * weights[i * 7 + 6 - k]
            added = added + (total,)
        tl.store(out + start + (x - 3) * C, added[0], live & (x >= 3))
        sums = (added[1], added[2], added[3], added[4], added[5], added[6], zero)
    for k in tl.static_range(3):
        if W - 3 + k >= 0:
            tl.store(out + start + (W - 3 + k) * C, sums[k], live)


@torch.library.custom_op("petri::depthwise", mutates_args=())
def convolve(maps: Tensor, taps: Tensor) -> Tensor:
    """Maps (N, H, W, C) by taps (7, 7, C), padded with zeros to keep their size."""
    n, h, w, c = maps.shape
    out = maps.new_empty(maps.shape)
    programs = triton.cdiv(n * h * c, _LANES)
    _kernel[(programs,)](maps.contiguous(), taps.contiguous(), out, n * h, h, w, c, _LANES)
    return out


def _remember(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _differentiate(ctx: Any, slopes: Tensor) -> tuple[Tensor, Tensor]:
    maps, taps = ctx.saved_tensors
    channels = maps.shape[3]
    of_weights = conv2d_weight(
        maps.permute(0, 3, 1, 2),
        (channels, 1, 7, 7),
        slopes.permute(0, 3, 1, 2),
        padding=(3, 3),
        groups=channels,
    )
    return convolve(slopes, taps.flip(0, 1)), of_weights[:, 0].permute(1, 2, 0)


convolve.register_fake(lambda maps, taps: maps.new_empty(maps.shape))
convolve.register_autograd(_differentiate, setup_context=_remember)


class Depthwise(nn.Conv2d):
    """Stands in for a convolution that it `suits`, with the same parameters."""

    @staticmethod
    def suits(layer: nn.Module) -> bool:
        return (
            type(layer) is nn.Conv2d
            and layer.groups == layer.in_channels == layer.out_channels
            and (layer.kernel_size, layer.padding) == ((7, 7), (3, 3))
            and layer.stride == layer.dilation == (1, 1)
            and layer.padding_mode == "zeros"
        )

    def forward(self, input: Tensor) -> Tensor:
        dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled() else input.dtype
        maps, taps = input.permute(0, 2, 3, 1), self.weight[:, 0].permute(1, 2, 0)
        out: Tensor = convolve(maps.to(dtype).contiguous(), taps.to(dtype).contiguous())
        if self.bias is not None:
            out = out + self.bias.to(dtype)
        return out.permute(0, 3, 1, 2)
