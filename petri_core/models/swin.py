"""The paper's fine-tuned Swin transformer: a frozen first stage and four learning rates."""

from typing import Any

from petri_core.errors import PetriError
from petri_core.models.blueprint import Blueprint
from petri_core.models.choices import SWIN_TINY
from petri_core.models.layers import HEAD_RATE, DropPath, fine_tuning_head
from petri_core.models.network import Encoder, Network, RateGroup
from petri_core.models.pretrained import Pretrained, create_backbone


def swin(blueprint: Blueprint, classes: int, pretrained: Pretrained | None) -> Network:
    trunk: Any = create_backbone(blueprint.backbone or SWIN_TINY, blueprint.size, pretrained)
    if type(trunk).__name__ != "SwinTransformer":
        raise PetriError(f"{blueprint.backbone} is not a Swin. Name one, such as {SWIN_TINY}.")
    head = fine_tuning_head(trunk.num_features, classes)
    # The paper numbers torchvision's `features`, where a downsampling is an entry of its own.
    _, second, third, fourth = trunk.layers
    groups = [
        RateGroup.of(3e-6, second.blocks),
        RateGroup.of(1.8e-5, third),
        RateGroup.of(6e-5, fourth, trunk.norm),
        RateGroup.of(HEAD_RATE, head),
    ]
    blocks = [block for stage in trunk.layers for block in stage.blocks]
    for block in blocks:
        rate = getattr(block.drop_path1, "drop_prob", 0.0)
        block.drop_path1, block.drop_path2 = DropPath(rate), DropPath(rate)
    return Network(Encoder(trunk), head, rate_groups=groups, blocks=blocks)
