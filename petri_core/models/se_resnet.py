"""The paper's SE-ResNet50, trained from scratch."""

from typing import Any

from torch import nn

from petri_core.models.blueprint import Blueprint
from petri_core.models.layers import HEAD_RATE, two_layer_head
from petri_core.models.network import Encoder, Network, RateGroup
from petri_core.models.pretrained import Pretrained, create_backbone


def se_resnet50(blueprint: Blueprint, classes: int, pretrained: Pretrained | None) -> Network:
    trunk: Any = create_backbone("seresnet50", blueprint.size, None)
    blocks = [*trunk.layer1, *trunk.layer2, *trunk.layer3, *trunk.layer4]
    for block in blocks:
        # The paper's 27.08 M parameters leave no room for biases in the gates.
        block.se.fc1.bias = block.se.fc2.bias = None
    head = two_layer_head(nn.Identity(), trunk.num_features, classes, nn.ReLU(), dropout=0.3)
    groups = [RateGroup.of(HEAD_RATE, trunk, head)]
    return Network(Encoder(trunk), head, rate_groups=groups, blocks=blocks)
