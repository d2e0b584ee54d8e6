from dataclasses import replace

import pytest
import torch

from petri_core.errors import PetriError
from petri_core.models.architectures import build_network
from petri_core.models.blueprint import Blueprint
from petri_core.models.layers import DropPath, GeM
from petri_core.training.loop import train
from petri_core.training.plan import FINE_TUNE, SCRATCH
from tests.training.toys import accuracy, real_network, tinted


def outline(architecture, backbone="", size=320):
    """The network with 16 classes, and no memory behind its weights."""
    with torch.device("meta"):
        blueprint = Blueprint(architecture=architecture, backbone=backbone, size=size)
        return build_network(blueprint, 16, None)


def rates_under(network, prefix):
    rate = {id(p): group.rate for group in network.rate_groups for p in group.parameters}
    return {rate.get(id(p), 0) for name, p in network.named_parameters() if name.startswith(prefix)}


@pytest.mark.parametrize(
    ("architecture", "total", "frozen"),
    [
        ("powerful-cnn", 32_381_945, 0),
        ("se-resnet50", 27_080_272, 0),
        ("convnext", 49_856_625, 242_784),
        ("swin", 27_922_826, 304_086),
    ],
)
def test_parameter_counts_are_the_papers(architecture, total, frozen):
    network = outline(architecture)

    assert sum(p.numel() for p in network.parameters()) == total
    assert sum(p.numel() for p in network.parameters() if not p.requires_grad) == frozen
    assert sum(p.numel() for g in network.rate_groups for p in g.parameters) == total - frozen


@pytest.mark.parametrize(
    ("architecture", "expected"),
    [
        (
            "convnext",
            {
                "trunk.stem": 0,
                "trunk.stages.0": 0,
                "trunk.stages.1.downsample": 6e-6,
                "trunk.stages.1.blocks": 1.8e-5,
                "trunk.stages.2": 1.8e-5,
                "trunk.stages.3": 6e-5,
                "pool": 3e-4,
            },
        ),
        (
            "swin",
            {
                "trunk.patch_embed": 0,
                "trunk.layers.0": 0,
                "trunk.layers.1.downsample": 0,
                "trunk.layers.1.blocks": 3e-6,
                "trunk.layers.2": 1.8e-5,
                "trunk.layers.3": 6e-5,
                "trunk.norm": 6e-5,
            },
        ),
    ],
)
def test_frozen_layers_and_the_four_rates_are_the_papers(architecture, expected):
    network = outline(architecture)

    assert len(network.rate_groups) == 4
    assert rates_under(network, "head") == {3e-4}
    for prefix, rate in expected.items():
        assert rates_under(network, f"encoder.{prefix}") == {rate}, prefix


def test_a_named_backbones_rates_rise_layer_by_layer():
    network = outline("timm", "vit_small_patch14_dinov2.lvd142m", 224)

    layers = ["patch_embed", *(f"blocks.{number}." for number in range(12))]
    rates = [rate for layer in layers for rate in rates_under(network, f"encoder.trunk.{layer}")]

    assert rates == pytest.approx([3e-6 * 20 ** (layer / 12) for layer in range(13)])
    assert network.blocks == tuple(network.encoder.trunk.blocks)


@pytest.mark.parametrize(
    ("architecture", "backbone", "plan"),
    [
        ("powerful-cnn", "", SCRATCH),
        ("se-resnet50", "", SCRATCH),
        ("convnext", "convnext_atto", FINE_TUNE),
        ("swin", "", FINE_TUNE),
        ("timm", "test_vit", FINE_TUNE),
        ("timm", "test_resnet", FINE_TUNE),
    ],
)
def test_each_architecture_learns(architecture, backbone, plan):
    network, unseen = real_network(architecture, backbone, 32), tinted(30, 32, seed=2)
    epochs = 3 if architecture == "powerful-cnn" else 6
    plan = replace(plan, epochs=epochs, batch_size=12, draws_per_class=24, cutmix=0, mixup=0)
    before = accuracy(network, unseen, 32)

    train(network, plan, 32, tinted(30, 32), tinted(6, 32, seed=1))

    assert before < 0.9 <= accuracy(network, unseen, 32)


def test_drop_path_rises_to_the_papers_rate_and_keeps_the_mean():
    rates = [
        1 - block.drop_path.keep.item() for block in real_network("powerful-cnn", "", 32).blocks
    ]
    layer, ones = DropPath(0.25), torch.ones(20_000, 2)

    assert rates == pytest.approx([0.15 * block / 11 for block in range(12)], abs=1e-6)
    assert (layer(ones) == 0).all(dim=1).float().mean() == pytest.approx(0.25, abs=0.02)
    assert layer(ones).mean() == pytest.approx(1, abs=0.02)
    assert torch.equal(layer.eval()(ones), ones)


def test_gem_is_the_cube_root_of_the_mean_cube():
    assert GeM()(torch.tensor([[[[1.0, 2.0], [3.0, 4.0]]]])).item() == pytest.approx(25 ** (1 / 3))


@pytest.mark.parametrize(
    ("architecture", "backbone", "message"),
    [
        ("alexnet", "", "Choose one of powerful-cnn"),
        ("convnext", "test_resnet", "not a ConvNeXt"),
        ("swin", "test_resnet", "not a Swin"),
        ("timm", "test_vit", "does not take images of 8 px"),
    ],
)
def test_a_blueprint_that_cannot_be_built_is_explained(architecture, backbone, message):
    with pytest.raises(PetriError, match=message):
        real_network(architecture, backbone, 8)
