"""The layers and heads that several architectures share."""

import torch
from torch import Tensor, nn

HIDDEN = 512
HEAD_RATE = 3e-4
"""The paper's learning rate for every layer that starts from random weights."""


class GeM(nn.Module):
    """Generalised-mean pooling, (N, C, H, W) to (N, C). It is the mean at p = 1."""

    def __init__(self) -> None:
        super().__init__()
        self.p = nn.Parameter(torch.tensor([3.0]))

    def forward(self, maps: Tensor) -> Tensor:
        # In float32: bfloat16 keeps too few digits for a power and its root.
        return maps.float().clamp(min=1e-6).pow(self.p).mean((2, 3)).pow(1 / self.p)


class DropPath(nn.Module):
    """Stochastic depth. timm's holds its rate as a number, so each rate compiles a block anew."""

    keep: Tensor

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.register_buffer("keep", torch.tensor(1 - rate), persistent=False)

    def forward(self, residual: Tensor) -> Tensor:
        if not self.training:
            return residual
        shape = (len(residual),) + (1,) * (residual.ndim - 1)
        kept = torch.rand(shape, device=residual.device) < self.keep
        return residual * (kept / self.keep).to(residual.dtype)


def two_layer_head(
    norm: nn.Module, features: int, classes: int, activation: nn.Module, dropout: float
) -> nn.Sequential:
    """All of the paper's heads have this form, with the second dropout half the first."""
    return nn.Sequential(
        norm,
        nn.Dropout(dropout),
        nn.Linear(features, HIDDEN),
        activation,
        nn.Dropout(dropout / 2),
        nn.Linear(HIDDEN, classes),
    )


def fine_tuning_head(features: int, classes: int) -> nn.Sequential:
    return two_layer_head(nn.LayerNorm(features), features, classes, nn.GELU(), dropout=0.3)
