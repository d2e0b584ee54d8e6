"""MicrobiaNet, as in section 4.1 of Zheng et al.'s study of cardinality classification."""

from torch import nn

from petri_core.errors import PetriError
from petri_core.models.blueprint import Blueprint
from petri_core.models.network import Encoder, Network, RateGroup
from petri_core.models.pretrained import Pretrained

RATE = 1e-2
# Kernels, their side, and whether batch normalisation follows.
_CONVOLUTIONS = ((20, 5, True), (50, 5, True), (100, 4, False), (200, 4, False))
_HIDDEN = 500
_DROPOUT = 0.25


def microbianet(blueprint: Blueprint, classes: int, pretrained: Pretrained | None) -> Network:
    blocks, width, side = [], 3, blueprint.size
    for kernels, kernel, normalised in _CONVOLUTIONS:
        norm = [nn.BatchNorm2d(kernels)] if normalised else []
        convolution = nn.Conv2d(width, kernels, kernel)
        blocks.append(nn.Sequential(convolution, nn.ReLU(), *norm, nn.MaxPool2d(2)))
        width, side = kernels, (side - kernel + 1) // 2
    if side < 1:
        raise PetriError(f"microbianet does not take images of {blueprint.size} px. Use 128.")
    hidden = nn.Linear(width * side * side, _HIDDEN)
    encoder = Encoder(nn.Sequential(*blocks, nn.Flatten(), nn.Dropout(_DROPOUT), hidden, nn.ReLU()))
    head = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(_HIDDEN, classes))
    for layer in (*encoder.modules(), *head.modules()):
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.bias)
    return Network(encoder, head, rate_groups=[RateGroup.of(RATE, encoder, head)], blocks=blocks)
