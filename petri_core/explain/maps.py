"""Heat maps from one pass through a network. The formulas are the `grad-cam` library's.

The library's own call runs the network again for each map, rescales each stage before we can add
them up, and keeps the arbitrary sign of a principal component. So it is handed the activations
and gradients, and gives back each stage's map.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import pytorch_grad_cam
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from petri_core.explain.methods import METHODS, MapName
from petri_core.explain.stages import Stage, watching

Heat = NDArray[np.float32]

# The library's SVD builds a square matrix with a row for each place.
EIGEN_SIDE = 28


@dataclass(frozen=True)
class Trace:
    """One stage's activations for a batch, and the gradient of the target: (N, C, side, side)."""

    stage: Stage
    activations: Tensor
    gradients: Tensor


def trace(stages: Sequence[Stage], target: Callable[[], Tensor]) -> list[Trace]:
    """`target` runs the network, whose weights need no gradient, and gives a number an image."""
    outputs: dict[nn.Module, Tensor] = {}

    def keep(module: nn.Module, output: Tensor) -> Tensor:
        # The graph starts at the first stage. The copy is for a layer that works in place.
        outputs[module] = output if output.requires_grad else output.detach().requires_grad_()
        return outputs[module].clone()

    with watching([stage.module for stage in stages], keep), torch.enable_grad():
        total = target().sum()
    kept = [outputs[stage.module] for stage in stages]
    gradients = torch.autograd.grad(total, kept, materialize_grads=True)
    # The root of a spread of 0 has no slope.
    return [
        Trace(stage, stage.grid(output.detach()).cpu(), stage.grid(slope).nan_to_num(0, 0, 0).cpu())
        for stage, output, slope in zip(stages, kept, gradients, strict=True)
    ]


def heat_of(name: MapName, traces: Sequence[Trace], side: int) -> Heat:
    """(N, side, side). As in the library, each stage's map counts the same."""
    stages = [scaled(_spread(_stage_map(name, t), t.stage, side)) for t in traces]
    return np.asarray(np.mean(stages, axis=0), np.float32)


def contributions(traces: Sequence[Trace], side: int) -> Heat:
    """HiResCAM for a head that reads the stages side by side, so that their maps add up.

    A place is measured from its stage's mean, as the probe's spreads measure it.
    """
    total = np.zeros((len(traces[0].activations), side, side), np.float32)
    for t in traces:
        centred = Trace(t.stage, t.activations - t.activations.mean((2, 3), True), t.gradients)
        total += _spread(_stage_map("hirescam", centred), t.stage, side) * t.stage.side**2
    return total


def scaled(heat: Heat) -> Heat:
    """What speaks for the class, from 0 to 1. It is 0 throughout where nothing does."""
    heat = np.maximum(np.nan_to_num(heat, posinf=0), 0)
    peak = heat.max(axis=(-2, -1), keepdims=True)
    return np.asarray(heat / np.where(peak > 0, peak, 1), np.float32)


def _stage_map(name: MapName, traced: Trace) -> Heat:
    activations, gradients = traced.activations, traced.gradients
    is_eigen = name in ("eigen-cam", "eigengrad-cam")
    if is_eigen and traced.stage.side > EIGEN_SIDE:
        activations = F.adaptive_avg_pool2d(activations, EIGEN_SIDE)
        gradients = F.adaptive_avg_pool2d(gradients, EIGEN_SIDE)
    # It wants a model with a parameter, to learn the device. With no layers it hooks nothing.
    method = getattr(pytorch_grad_cam, METHODS[name].library_class)(nn.PReLU(), [])
    with np.errstate(all="ignore"):
        found = method.get_cam_image(
            None, None, None, activations.numpy(), gradients.numpy(), False
        )
    # Either sign is a principal component.
    if name == "eigen-cam":  # the one with the stronger peak, as in the library's Seg-Eigen-CAM
        found[found.max(axis=(1, 2)) < -found.min(axis=(1, 2))] *= -1
    elif is_eigen:  # the one that speaks for the class, or its opposite would get the same map
        found[np.einsum("nhw,nchw->n", found, (activations * gradients).numpy()) < 0] *= -1
    return np.asarray(found, np.float32)


def _spread(grids: Heat, stage: Stage, side: int) -> Heat:
    """Each place over the part of the picture that it looks at."""
    margin = round(side * (1 - stage.cover) / 2)
    inner = side - 2 * margin
    maps = [cv2.resize(grid, (inner, inner), interpolation=cv2.INTER_CUBIC) for grid in grids]
    if margin:  # the places at the grid's edge see as far as the picture's
        maps = [cv2.GaussianBlur(np.pad(heat, margin), (0, 0), margin / 4) for heat in maps]
    return np.asarray(maps, np.float32)
