"""A frozen backbone, read at four depths and pooled in ways that suit a round dish.

A backbone's own pooled output says what a picture is of, and every picture here is of a plate.
Classes differ in texture, in how growth changes from centre to rim, and in whether it leans to
one side. None of these poolings depends on which way the dish was turned.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from petri_core.errors import PetriError
from petri_core.models.blueprint import Blueprint
from petri_core.models.network import Encoder
from petri_core.models.pretrained import Pretrained, create_backbone

# Bands by distance from the centre, as shares of the radius. The rim lies beyond 0.9.
AGAR = (0.0, 0.9)
RINGS = (0.0, 0.35, 0.65, 0.9)
LEAN_RINGS = (0.1, 0.5, 0.9)


class DishReadout(nn.Module):
    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone
        self.pretrained_cfg = backbone.pretrained_cfg
        levels = len(backbone.feature_info)
        self.depths = [max(0, levels * quarter // 4 - 1) for quarter in (1, 2, 3, 4)]
        self.taps = nn.ModuleList(nn.Identity() for _ in self.depths)
        """What is pooled passes through these, so that a heat map can hook it."""
        self.widths: list[int] = []
        """Of the groups of features. Known after the first pass."""

    def forward(self, images: Tensor) -> Tensor:
        taken = sorted(set(self.depths))
        last, maps = self.backbone.forward_intermediates(images, indices=taken, output_fmt="NCHW")
        summary = self.backbone.forward_head(last, pre_logits=True)
        with torch.autocast(images.device.type, enabled=False):
            # (N, H, W, C), each place normalised, since depths differ widely in scale
            first, second, third, fourth = (
                tap(_normalised(maps[taken.index(depth)].permute(0, 2, 3, 1)))
                for tap, depth in zip(self.taps, self.depths, strict=True)
            )
            groups = [
                [_texture(first), _texture(second)],
                [_texture(third), _texture(fourth), _normalised(summary)],
                [_pool(_bands(first, RINGS), first)],
                [_lean(second), _lean(fourth)],
            ]
        self.widths = [sum(part.shape[1] for part in group) for group in groups]
        return torch.cat([part for group in groups for part in group], dim=1)


def frozen_encoder(blueprint: Blueprint, pretrained: Pretrained | None) -> Encoder:
    backbone = create_backbone(blueprint.backbone, blueprint.size, pretrained)
    if not hasattr(backbone, "forward_intermediates"):
        raise PetriError(
            f"timm does not give the inner features of {blueprint.backbone}, which a probe needs. "
            "Choose another backbone, or fine-tune this one."
        )
    return Encoder(DishReadout(backbone)).eval().requires_grad_(False)


def _normalised(features: Tensor) -> Tensor:
    return F.layer_norm(features.float(), features.shape[-1:])


def _places(features: Tensor) -> Tensor:
    """Each place's position as a complex number, with the dish as the unit disc."""
    y, x = (
        (torch.arange(n, device=features.device) + 0.5) * 2 / n - 1 for n in features.shape[1:3]
    )
    return x[None] + 1j * y[:, None]


def _bands(features: Tensor, edges: tuple[float, ...]) -> Tensor:
    """(bands, H, W) weights that average over each band."""
    radius = _places(features).abs()
    inside = torch.stack([(radius >= near) & (radius < far) for near, far in pairwise(edges)])
    return inside / inside.sum((1, 2), keepdim=True).clamp(min=1)


def _pool(weights: Tensor, features: Tensor) -> Tensor:
    return torch.einsum("bhw,nhwc->nbc", weights, features).flatten(1)


def _texture(features: Tensor) -> Tensor:
    agar = _bands(features, AGAR)
    mean = _pool(agar, features)
    spread = _pool(agar, (features - mean[:, None, None]).square()).sqrt()
    return torch.cat([mean, spread], dim=1)


def _lean(features: Tensor) -> Tensor:
    """How much each feature is stronger on one side of a ring, whichever side that is."""
    towards = _bands(features, LEAN_RINGS) * _places(features).sgn()
    return torch.hypot(_pool(towards.real, features), _pool(towards.imag, features))
