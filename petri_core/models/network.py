"""The shape that every architecture takes, so that one trainer and one predictor serve them all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

# Importing them from timm would cost `petri count` a second.
IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Encoder(nn.Module):
    """Images (N, 3, H, W) in 0..1 to pooled features (N, D).

    The mean and deviation are saved with the weights, so no caller has to know them.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, trunk: nn.Module, pool: nn.Module | None = None) -> None:
        super().__init__()
        self.trunk = trunk
        self.pool = pool or nn.Identity()
        trained_with = getattr(trunk, "pretrained_cfg", {})
        for name, default in (("mean", IMAGENET_DEFAULT_MEAN), ("std", IMAGENET_DEFAULT_STD)):
            values = torch.tensor(trained_with.get(name, default), dtype=torch.float32)
            self.register_buffer(name, values.view(1, -1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.pool(self.trunk((images - self.mean) / self.std))
        return features


@dataclass(frozen=True)
class RateGroup:
    """Parameters that share a peak learning rate."""

    rate: float
    parameters: tuple[nn.Parameter, ...]

    @classmethod
    def of(cls, rate: float, *modules: nn.Module) -> "RateGroup":
        return cls(rate, tuple(p for module in modules for p in module.parameters()))


class Trainable(nn.Module):
    """All that the trainer needs of a network. Its parameters learn at their group's rate.

    `blocks` are the repeated units that the trainer may compile: a few shapes of block compile in
    a fraction of the time that the whole network would take.
    """

    rate_groups: tuple[RateGroup, ...]
    blocks: tuple[nn.Module, ...] = ()


class Network(Trainable):
    """A classifier: an encoder and a head. A parameter that is in no rate group is frozen."""

    def __init__(
        self,
        encoder: nn.Module,
        head: nn.Module,
        *,
        rate_groups: Sequence[RateGroup],
        blocks: Iterable[nn.Module] = (),
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.rate_groups = tuple(rate_groups)
        self.blocks = tuple(blocks)
        trained = {id(p) for group in rate_groups for p in group.parameters}
        for parameter in self.parameters():
            parameter.requires_grad_(id(parameter) in trained)

    @property
    def output(self) -> nn.Linear:
        """The last linear layer, with one row a class."""
        return [layer for layer in self.head.modules() if isinstance(layer, nn.Linear)][-1]

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(images))
        return logits
