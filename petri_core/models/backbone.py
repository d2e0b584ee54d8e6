"""Any timm backbone, convolutional or transformer, fine-tuned with layer-wise decayed rates."""

from collections import Counter

import torch
from timm.optim import param_groups_layer_decay  # type: ignore[attr-defined]
from torch import nn

from petri_core.errors import PetriError
from petri_core.models.blueprint import Blueprint
from petri_core.models.layers import HEAD_RATE, fine_tuning_head
from petri_core.models.network import Encoder, Network, RateGroup
from petri_core.models.pretrained import Pretrained, create_backbone

# The span of the paper's Swin rates, spread over however many layers a backbone has.
FIRST_LAYER_RATE = 3e-6
LAST_LAYER_RATE = 6e-5


def timm_backbone(blueprint: Blueprint, classes: int, pretrained: Pretrained | None) -> Network:
    trunk = create_backbone(blueprint.backbone, blueprint.size, pretrained)
    encoder = Encoder(trunk)
    head = fine_tuning_head(_feature_width(encoder, blueprint), classes)
    groups = [*_decayed_groups(trunk), RateGroup.of(HEAD_RATE, head)]
    return Network(encoder, head, rate_groups=groups, blocks=_repeated_blocks(trunk))


def _feature_width(encoder: Encoder, blueprint: Blueprint) -> int:
    """Found by trying, which also shows early that the backbone takes this size."""
    try:
        with torch.no_grad():
            features = encoder.eval()(torch.zeros(1, 3, blueprint.size, blueprint.size))
    except (AssertionError, RuntimeError) as error:
        raise PetriError(
            f"{blueprint.backbone} does not take images of {blueprint.size} px. "
            "Use the size that it was trained at."
        ) from error
    encoder.train()
    return int(features.shape[1])


def _decayed_groups(trunk: nn.Module) -> list[RateGroup]:
    # timm knows each model's layers, and tells them apart only by the scale that it gives each.
    by_scale: dict[float, list[nn.Parameter]] = {}
    for group in param_groups_layer_decay(trunk, layer_decay=0.9):
        by_scale.setdefault(group["lr_scale"], []).extend(group["params"])
    last_first = [by_scale[scale] for scale in sorted(by_scale, reverse=True)]
    decay = (FIRST_LAYER_RATE / LAST_LAYER_RATE) ** (1 / max(1, len(last_first) - 1))
    groups = [RateGroup(LAST_LAYER_RATE * decay**i, tuple(p)) for i, p in enumerate(last_first)]
    return groups[::-1]


def _repeated_blocks(trunk: nn.Module) -> list[nn.Module]:
    """The commonest kind of composite module that the backbone stacks in sequence."""
    stacked = [
        block
        for stack in trunk.modules()
        if isinstance(stack, nn.Sequential | nn.ModuleList)
        for block in stack
        if not isinstance(block, nn.Sequential) and any(block.children())
    ]
    commonest = [kind for kind, _ in Counter(map(type, stacked)).most_common(1)]
    return [block for block in stacked if type(block) in commonest]
