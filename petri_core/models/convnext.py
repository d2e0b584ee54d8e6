"""The paper's fine-tuned ConvNeXt: GeM pooling, a frozen first stage and four learning rates."""

from typing import Any

from torch import nn

from petri_core.errors import PetriError
from petri_core.models.blueprint import Blueprint
from petri_core.models.choices import CONVNEXT_SMALL
from petri_core.models.layers import HEAD_RATE, GeM, fine_tuning_head
from petri_core.models.network import Encoder, Network, RateGroup
from petri_core.models.pretrained import Pretrained, create_backbone


def convnext(blueprint: Blueprint, classes: int, pretrained: Pretrained | None) -> Network:
    trunk: Any = create_backbone(blueprint.backbone or CONVNEXT_SMALL, blueprint.size, pretrained)
    if type(trunk).__name__ != "ConvNeXt":
        raise PetriError(
            f"{blueprint.backbone} is not a ConvNeXt. Name one, such as {CONVNEXT_SMALL}."
        )
    trunk.norm_pre = trunk.head = nn.Identity()
    pool, head = GeM(), fine_tuning_head(trunk.num_features, classes)
    # The paper numbers torchvision's `features`, where a downsampling is an entry of its own.
    _, second, third, fourth = trunk.stages
    groups = [
        RateGroup.of(6e-6, second.downsample),
        RateGroup.of(1.8e-5, second.blocks, third),
        RateGroup.of(6e-5, fourth),
        RateGroup.of(HEAD_RATE, pool, head),
    ]
    blocks = [block for stage in trunk.stages for block in stage.blocks]
    # Uncompiled, the four layer norms between the stages take a twentieth of a step.
    blocks += [trunk.stem, second.downsample, third.downsample, fourth.downsample]
    return Network(Encoder(trunk, pool), head, rate_groups=groups, blocks=blocks)
