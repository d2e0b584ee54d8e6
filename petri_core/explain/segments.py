"""MicrobiaNet's maps for each segment of a plate, as in section 4.2.3 of the counting paper."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from petri_core.counting.segments import SIDE, Images
from petri_core.explain.maps import Heat, heat_of, trace
from petri_core.explain.members import log_odds
from petri_core.explain.methods import MapName
from petri_core.explain.stages import Stage, numbered
from petri_core.models.network import Network
from petri_core.models.views import to_input

BATCH = 32


def segment_maps(
    network: Network,
    images: Images,
    classes: NDArray[np.integer],
    names: Sequence[MapName],
    stage: int = 0,
) -> Iterator[list[Heat]]:
    """Each segment's maps for its class. Unless named, the stage is the paper's: the last."""
    stages = _convolutions(network.eval().requires_grad_(False))
    chosen = [numbered(stages, stage or len(stages))]
    device = next(network.parameters()).device

    def target(rows: slice) -> Tensor:
        scores = network(to_input(torch.tensor(images[rows], device=device), SIDE))
        own = torch.tensor(classes[rows, None] == np.arange(scores.shape[1]), device=device)
        return log_odds(scores, own)

    for start in range(0, len(images), BATCH):
        traces = trace(chosen, partial(target, slice(start, start + BATCH)))
        yield from map(list, zip(*(heat_of(name, traces, SIDE) for name in names), strict=True))


def _convolutions(network: Network) -> list[Stage]:
    """Each after its ReLU and before its pooling, which halves the grid."""
    stages, side = [], SIDE
    for depth, block in enumerate(network.blocks):
        convolution, activation, *_ = block.children()
        assert isinstance(convolution, nn.Conv2d)
        side -= convolution.kernel_size[0] - 1
        stages.append(Stage(activation, side, False, cover=side * 2**depth / SIDE))
        side //= 2
    return stages
