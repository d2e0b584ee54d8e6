"""The architectures by name. A new one is a file and an entry here."""

from collections.abc import Callable

from petri_core.errors import PetriError
from petri_core.models.backbone import timm_backbone
from petri_core.models.blueprint import Blueprint
from petri_core.models.convnext import convnext
from petri_core.models.microbianet import microbianet
from petri_core.models.network import Network
from petri_core.models.powerful_cnn import powerful_cnn
from petri_core.models.pretrained import Pretrained
from petri_core.models.se_resnet import se_resnet50
from petri_core.models.swin import swin

ARCHITECTURES: dict[str, Callable[[Blueprint, int, Pretrained | None], Network]] = {
    "powerful-cnn": powerful_cnn,
    "se-resnet50": se_resnet50,
    "convnext": convnext,
    "swin": swin,
    "timm": timm_backbone,
    "microbianet": microbianet,
}


def build_network(blueprint: Blueprint, classes: int, pretrained: Pretrained | None) -> Network:
    """With no `pretrained` the weights are random, and nothing is downloaded."""
    if blueprint.architecture not in ARCHITECTURES:
        raise PetriError(
            f"There is no architecture called {blueprint.architecture!r}. "
            f"Choose one of {', '.join(ARCHITECTURES)}."
        )
    return ARCHITECTURES[blueprint.architecture](blueprint, classes, pretrained)
