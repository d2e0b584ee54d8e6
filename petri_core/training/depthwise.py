"""ConvNeXt's 7×7 depthwise convolution as Triton kernels, for compiled training on a card.

A thread takes one channel of one image row and walks along it with all 49 taps in registers, so
each value that it loads is used seven times. Maps are (N, H, W, C). `taps` is (50, C): the
kernel row by row, then the bias. Importing this module needs Triton.
"""

# mypy: allow-untyped-defs, allow-untyped-decorators, disable-error-code="assignment, misc"
# ruff: noqa: N803, RUF005
# Triton's compiler reads the annotations itself, and cannot unpack into a tuple.

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

_CONVOLVE = (256, 4)
_GRADIENT = (128, 4, 4)


@triton.jit
def _column(at, y, live, H: tl.constexpr, ROW: tl.constexpr):
    """The seven values above, at and below `at`, with zeros beyond the image."""
    values = ()
    for i in tl.static_range(7):
        inside = live & (y + (i - 3) >= 0) & (y + (i - 3) < H)
        values = values + (tl.load(at + (i - 3) * ROW, inside, other=0.0),)
    return values


@triton.jit
def _convolve_kernel(
    maps, taps, out, rows,
    H: tl.constexpr, W: tl.constexpr, C: tl.constexpr, BACKWARD: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    lane = tl.program_id(0) * LANES + tl.arange(0, LANES)
    row, channel = lane // C, lane % C
    live, start = row < rows, row * (W * C) + channel
    weights = ()
    for tap in tl.static_range(49):
        weights = weights + (tl.load(taps + (48 - tap if BACKWARD else tap) * C + channel),)
    bias = tl.zeros([LANES], tl.float32) if BACKWARD else tl.load(taps + 49 * C + channel)

    # While column x is read, sums[k] belongs to the output at x - 3 + k.
    sums = (bias, bias, bias, bias, bias, bias, bias)
    ahead = _column(maps + start, row % H, live, H, W * C)
    for x in range(W):
        values = ahead
        ahead = _column(maps + start + (x + 1) * C, row % H, live & (x + 1 < W), H, W * C)
        moved = ()
        for k in tl.static_range(7):
            total = sums[k]
            for i in tl.static_range(7):
                total += values[i].to(tl.float32) * weights[i * 7 + 6 - k]
            moved = moved + (total,)
        tl.store(out + start + (x - 3) * C, moved[0], live & (x >= 3))
        sums = (moved[1], moved[2], moved[3], moved[4], moved[5], moved[6], bias)
    for k in tl.static_range(3):
        if W - 3 + k >= 0:
            tl.store(out + start + (W - 3 + k) * C, sums[k], live)


@triton.jit
def _tap_gradient_kernel(
    maps, slopes, partial, rows,
    H: tl.constexpr, W: tl.constexpr, C: tl.constexpr, BAND: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    lane = tl.program_id(0) * LANES + tl.arange(0, LANES)
    band, channel = lane // C, lane % C
    zero = tl.zeros([LANES], tl.float32)
    sums = ()
    for _ in tl.static_range(50):
        sums = sums + (zero,)
    for offset in range(BAND):
        row = band * BAND + offset
        live, start = row < rows, row * (W * C) + channel
        # While column x is read, window[k] is the slope at x - 3 + k.
        window = (zero, zero, zero)
        for k in tl.static_range(4):
            first = tl.load(slopes + start + k * C, live & (k < W), other=0.0)
            window = window + (first.to(tl.float32),)
        ahead = _column(maps + start, row % H, live, H, W * C)
        for x in range(W):
            values = ahead
            ahead = _column(maps + start + (x + 1) * C, row % H, live & (x + 1 < W), H, W * C)
            slope = tl.load(slopes + start + (x + 4) * C, live & (x + 4 < W), other=0.0)
            moved = ()
            for tap in tl.static_range(49):
                moved = moved + (sums[tap] + values[tap // 7].to(tl.float32) * window[6 - tap % 7],)
            sums = moved + (sums[49] + window[3],)
            window = (
                window[1], window[2], window[3], window[4], window[5], window[6],
                slope.to(tl.float32),
            )  # fmt: skip
    for tap in tl.static_range(50):
        tl.store(partial + (band * 50 + tap) * C + channel, sums[tap], band * BAND < rows)


@torch.library.custom_op("petri::depthwise", mutates_args=())
def convolve(maps: Tensor, taps: Tensor, dtype: torch.dtype, backward: bool) -> Tensor:
    """With `backward`, the kernel is turned half round and has no bias."""
    n, h, w, c = maps.shape
    out = maps.new_empty(maps.shape, dtype=dtype)
    lanes, warps = _CONVOLVE
    _convolve_kernel[(triton.cdiv(n * h * c, lanes),)](
        maps.contiguous(), taps.contiguous(), out, n * h, h, w, c, backward, lanes, num_warps=warps
    )
    return out


@torch.library.custom_op("petri::depthwise_tap_gradient", mutates_args=())
def tap_gradient(maps: Tensor, slopes: Tensor) -> Tensor:
    n, h, w, c = maps.shape
    lanes, warps, band = _GRADIENT
    bands = triton.cdiv(n * h, band)
    partial = maps.new_empty((bands, 50, c), dtype=torch.float32)
    _tap_gradient_kernel[(triton.cdiv(bands * c, lanes),)](
        maps.contiguous(),
        slopes.contiguous(),
        partial,
        n * h,
        h,
        w,
        c,
        band,
        lanes,
        num_warps=warps,
    )
    return partial.sum(dim=0)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])


def _differentiate(ctx: Any, slopes: Tensor) -> tuple[Tensor, Tensor, None, None]:
    maps, taps = ctx.saved_tensors
    return convolve(slopes, taps, maps.dtype, True), tap_gradient(maps, slopes), None, None


convolve.register_fake(lambda maps, taps, dtype, backward: maps.new_empty(maps.shape, dtype=dtype))
tap_gradient.register_fake(lambda maps, _: maps.new_empty((50, maps.shape[3]), dtype=torch.float32))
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
            and layer.bias is not None
        )

    def forward(self, input: Tensor) -> Tensor:
        assert self.bias is not None
        taps = torch.cat([self.weight.flatten(1).T, self.bias[None]])
        dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled() else input.dtype
        out: Tensor = convolve(input.permute(0, 2, 3, 1), taps, dtype, False)
        return out.permute(0, 3, 1, 2)
