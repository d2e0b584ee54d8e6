"""Pictures that excite a kernel most, as in section 4.2.2 of the counting paper.

It follows Olah et al. (Feature Visualization, 2017): Adam climbs from noise on a picture's
spectrum, and the picture is shifted a little at each step. Plain pixels would give static.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from petri_core.explain.stages import NoMapError, watching
from petri_core.models.hardware import autocast, best_device

IMAGES = 8
KERNELS = 2
RATE = 0.05
SIDE = 128
# A network with more is drawn at one layer for each size of its grid.
MOST_LAYERS = 6
JITTER = 4  # in strides, so that a transformer's patches stay whole
LEAK = 0.1


@dataclass(frozen=True)
class Layer:
    name: str
    convolution: nn.Conv2d
    canvas: int
    """The side of the pictures that the network is given."""


class _ReachedError(Exception):
    """Ends a pass at the layer that is being drawn. The rest would only cost time."""


def find_layers(network: nn.Module, size: int) -> tuple[list[Layer], int]:
    """Those to draw, from shallow to deep, and how many convolutional layers there are."""
    names = {m: name for name, m in network.named_modules() if isinstance(m, nn.Conv2d)}
    sides: dict[nn.Conv2d, int] = {}

    def measure(convolution: Any, output: Tensor) -> None:
        # What puts out one place or one channel is a gate of attention, or a network's answer.
        if output.shape[-1] > 1 and output.shape[1] >= KERNELS:
            sides[convolution] = output.shape[-1]

    with watching(list(names), measure), torch.no_grad():
        try:
            network(torch.zeros(1, 3, canvas := min(SIDE, size), canvas))
        except (AssertionError, RuntimeError):  # it takes only the size that it was built for
            sides.clear()
            network(torch.zeros(1, 3, canvas := size, canvas))
    if not sides:
        raise NoMapError("It has no convolutional layer, so there are no kernels to draw.")
    drawn = list(sides)
    if len(drawn) > MOST_LAYERS:
        # Of each size the last, and one that looks beyond a single place where there is one.
        ranked = sorted(drawn, key=lambda convolution: convolution.kernel_size[0] > 1)
        last = {sides[convolution]: convolution for convolution in ranked}.values()
        drawn = [convolution for convolution in drawn if convolution in last]
    return [Layer(names[convolution], convolution, canvas) for convolution in drawn], len(sides)


def excite(
    network: nn.Module, layer: Layer, steps: int, seed: int, on_step: Callable[[], None]
) -> NDArray[np.uint8]:
    """(KERNELS, IMAGES, side, side, 3). `network` takes pictures in 0..1, and is left frozen."""
    device, side = best_device(), layer.canvas
    network.to(device).eval().requires_grad_(False)
    random = torch.Generator().manual_seed(seed)
    frequency = torch.hypot(torch.fft.fftfreq(side)[:, None], torch.fft.rfftfreq(side))
    gain = (1 / frequency.clamp(min=1 / side)).to(device)
    noise = 0.01 * torch.randn(KERNELS * IMAGES, 3, *gain.shape, 2, generator=random)
    spectrum = noise.to(device).requires_grad_()
    optimiser = torch.optim.Adam([spectrum], RATE)
    kernels = torch.arange(KERNELS).repeat_interleave(IMAGES)

    def pictures() -> Tensor:
        waves = torch.fft.irfft2(torch.view_as_complex(spectrum) * gain, (side, side), norm="ortho")
        return torch.sigmoid(waves / 4)

    def climb(convolution: nn.Module, output: Tensor) -> None:
        # Unrectified, a first layer's mean response is greatest to one flat colour.
        response = F.leaky_relu(output[torch.arange(len(kernels)), kernels].float(), LEAK)
        (-response.mean((1, 2)).sum()).backward()
        raise _ReachedError

    with watching([layer.convolution], climb), torch.enable_grad():
        for _ in range(steps):
            shift = torch.randint(-JITTER, JITTER + 1, (2,), generator=random)
            seen = pictures().roll((shift * layer.convolution.stride[0]).tolist(), (2, 3))
            optimiser.zero_grad()
            with suppress(_ReachedError), autocast(device):
                network(seen.contiguous(memory_format=torch.channels_last))
            optimiser.step()
            on_step()
    rgb = (pictures().detach() * 255).round().byte().permute(0, 2, 3, 1).cpu()
    return np.asarray(rgb.unflatten(0, (KERNELS, IMAGES)).numpy(), np.uint8)
