"""Small networks and small problems, on which the real trainer runs in a moment."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from petri_core.models.architectures import build_network
from petri_core.models.blueprint import Blueprint
from petri_core.models.network import Encoder, Network, RateGroup
from petri_core.models.views import encode
from petri_core.training.loop import Examples
from petri_core.training.plan import FINE_TUNE

CLASSES = 3
SIZE = 16
QUICK = replace(FINE_TUNE, epochs=4, batch_size=8, draws_per_class=16)


def tinted(count, size=SIZE, seed=0):
    """Noise whose class is the colour that is a little stronger."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % CLASSES
    images = rng.integers(30, 130, (count, size, size, 3), dtype=np.uint8)
    images[np.arange(count), :, :, labels] += 80
    return Examples(images, labels, np.ones(count))


def toy_network(classes=CLASSES, seed=0):
    """It has all that carries state in a run: frozen weights, batch statistics and dropout."""
    torch.manual_seed(seed)
    frozen = nn.Conv2d(3, 8, 1)
    block = nn.Sequential(nn.Conv2d(8, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU())
    encoder = Encoder(nn.Sequential(frozen, block, nn.AdaptiveAvgPool2d(1), nn.Flatten()))
    head = nn.Sequential(nn.Dropout(0.1), nn.Linear(8, classes))
    groups = [RateGroup.of(1e-2, block), RateGroup.of(3e-2, head)]
    return Network(encoder, head, rate_groups=groups, blocks=[block])


def real_network(architecture, backbone, size):
    torch.manual_seed(0)
    blueprint = Blueprint(architecture=architecture, backbone=backbone, size=size)
    return build_network(blueprint, CLASSES, None)


def accuracy(network, examples, size=SIZE):
    device = next(network.parameters()).device
    features = encode(network.encoder, examples.images, size, 1, device)[:, 0]
    logits = network.eval().head(torch.from_numpy(features).to(device))
    return (logits.argmax(dim=1).cpu().numpy() == examples.labels).mean()


def weights_of(network):
    return {name: value.cpu().clone() for name, value in network.state_dict().items()}
