"""The paper's PowerfulCNN, trained from scratch: pre-activation residual blocks with CBAM."""

import torch
from torch import Tensor, nn

from petri_core.models.blueprint import Blueprint
from petri_core.models.layers import HEAD_RATE, DropPath, GeM, two_layer_head
from petri_core.models.network import Encoder, Network, RateGroup
from petri_core.models.pretrained import Pretrained

STEM_WIDTH = 64
STAGES = ((128, 1), (256, 2), (512, 2), (512, 2))  # channels, stride
BLOCKS_A_STAGE = 3
LAST_DROP_PATH = 0.15
REDUCTION = 8


class Attention(nn.Module):
    """CBAM: a gate on each channel, then a gate on each place.

    timm's takes its maxima with `amax`, whose gradient finds the maximum again by equality.
    Compiled in bfloat16 nothing is equal, and the gradient is NaN. `max` keeps the index instead.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = channels // REDUCTION
        self.channel = nn.Sequential(
            nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels)
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        places = maps.flatten(2)
        gate = self.channel(places.mean(dim=2)) + self.channel(places.max(dim=2).values)
        maps = maps * torch.sigmoid(gate)[:, :, None, None]
        summary = torch.stack([maps.mean(dim=1), maps.max(dim=1).values], dim=3)
        return maps * torch.sigmoid(self.spatial(summary.permute(0, 3, 1, 2)))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, drop_path: float) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            nn.BatchNorm2d(inputs),
            nn.ReLU(),
            nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
            Attention(outputs),
        )
        self.shortcut: nn.Module = nn.Identity()
        if stride != 1 or inputs != outputs:
            self.shortcut = nn.Sequential(
                nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            )
        self.drop_path = DropPath(drop_path)

    def forward(self, maps: Tensor) -> Tensor:
        summed: Tensor = self.shortcut(maps) + self.drop_path(self.residual(maps))
        return summed


def powerful_cnn(blueprint: Blueprint, classes: int, pretrained: Pretrained | None) -> Network:
    depth = len(STAGES) * BLOCKS_A_STAGE
    rates = (LAST_DROP_PATH * number / (depth - 1) for number in range(depth))
    blocks, width = [], STEM_WIDTH
    for channels, stride in STAGES:
        for index in range(BLOCKS_A_STAGE):
            blocks.append(Block(width, channels, 1 if index else stride, next(rates)))
            width = channels
    trunk = nn.Sequential(
        nn.Conv2d(3, STEM_WIDTH, 7, stride=2, padding=3, bias=False),
        nn.BatchNorm2d(STEM_WIDTH),
        nn.ReLU(),
        nn.MaxPool2d(3, stride=2, padding=1),
        *blocks,
    )
    encoder = Encoder(trunk, GeM())
    head = two_layer_head(nn.BatchNorm1d(width), width, classes, nn.ReLU(), dropout=0.2)
    groups = [RateGroup.of(HEAD_RATE, encoder, head)]
    return Network(encoder, head, rate_groups=groups, blocks=blocks)
