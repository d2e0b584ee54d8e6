"""Compiled blocks that are in place for a step only, so that a network is never left compiled."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from petri_core.models.network import Trainable

# Blocks of one class share a cache with an entry for each shape, and torch allows only 8.
_SHAPES_OF_BLOCK = 64


class CompiledBlocks:
    def __init__(self, network: Trainable, device: torch.device) -> None:
        self._forwards = {b: torch.compile(b.forward, dynamic=False) for b in network.blocks}
        self._stand_ins: dict[nn.Module, type[nn.Module]] = {}
        if device.type == "cuda":
            from petri_core.training.depthwise import Depthwise  # needs Triton

            layers = (layer for block in network.blocks for layer in block.modules())
            self._stand_ins = {layer: Depthwise for layer in layers if Depthwise.suits(layer)}

    @contextmanager
    def in_place(self) -> Iterator[None]:
        classes = {layer: type(layer) for layer in self._stand_ins}
        for layer, stand_in in self._stand_ins.items():
            layer.__class__ = stand_in
        for block, forward in self._forwards.items():
            block.forward = forward
        try:
            with torch._dynamo.config.patch(recompile_limit=_SHAPES_OF_BLOCK):
                yield
        finally:
            for block in self._forwards:
                del block.forward
            for layer, original in classes.items():
                layer.__class__ = original
