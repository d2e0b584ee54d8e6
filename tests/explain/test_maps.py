import numpy as np
import pytest
import pytorch_grad_cam
import torch
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from safetensors.numpy import save
from torch import nn

from petri_core.explain.kernels import excite, find_layers
from petri_core.explain.maps import contributions, heat_of, trace
from petri_core.explain.members import MemberMaps, _chord, _turned_back
from petri_core.explain.methods import METHODS
from petri_core.explain.segments import segment_maps
from petri_core.explain.stages import NoMapError, Stage, find_stages, numbered
from petri_core.explain.zones import heat_shares, zones_of
from petri_core.models.architectures import build_network
from petri_core.models.blueprint import Blueprint
from petri_core.models.bundle import Bundle, Encoding, Finder, Manifest, Member, Recipe
from petri_core.models.frozen import frozen_encoder
from petri_core.models.network import Encoder
from petri_core.models.views import view
from petri_core.models.weights import to_bytes
from petri_core.prepare.dish import Dish
from petri_core.prepare.recipes import apply_recipe
from petri_core.synthetic.brush import ring


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def small_network():
    layers = nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 12 * 12, 3)
    return nn.Sequential(*layers)


@pytest.mark.parametrize("name", METHODS)
def test_each_map_is_what_the_library_gives_end_to_end(name):
    network, images = small_network(), torch.rand(2, 3, 12, 12)
    with getattr(pytorch_grad_cam, METHODS[name].title.replace("-", "").replace("++", "PlusPlus"))(
        network, [network[1]]
    ) as method:
        theirs = method(images, [ClassifierOutputTarget(1)] * 2)
    traces = trace([Stage(network[1], 12, False)], lambda: network(images)[:, 1])
    for ours, expected in zip(heat_of(name, traces, 12), theirs, strict=True):
        flipped = "eigen" in name and not (ours * expected).any()
        if flipped:  # the other sign of the same component
            assert ((ours > 0) | (expected > 0)).all()
        else:
            assert np.corrcoef(ours.ravel(), expected.ravel())[0, 1] > 0.9999


@pytest.mark.parametrize("sign", [1, -1])
def test_an_eigen_map_marks_what_stands_out_whichever_sign_its_component_has(sign):
    activations = torch.zeros(1, 4, 8, 8)
    activations[0, :, 2, 5] = sign * torch.tensor([1.0, 2, -1, 3])
    layer = nn.Identity()
    traces = trace([Stage(layer, 8, False)], lambda: sign * layer(activations).sum())
    for name in ("eigen-cam", "eigengrad-cam"):
        assert np.argwhere(heat_of(name, traces, 8)[0] > 0.5).tolist() == [[2, 5]]


def test_the_map_of_each_view_is_turned_back_onto_the_dish():
    picture = torch.rand(1, 1, 5, 5)
    for index in range(8):
        assert (_turned_back(view(picture, index)[0, 0].numpy(), index) == picture.numpy()).all()


@pytest.mark.parametrize(
    ("architecture", "backbone", "size", "frozen", "sides"),
    [
        ("convnext", "convnext_atto", 64, False, [16, 8, 4, 2]),
        ("swin", "swin_tiny_patch4_window7_224", 64, False, [16, 8, 4, 2]),
        ("powerful-cnn", "", 64, False, [16, 8, 4, 2]),
        ("timm", "test_resnet", 64, False, [16, 8, 4, 2]),
        ("timm", "test_vit", 64, False, [4, 4, 4, 4]),
        ("timm", "test_vit", 64, True, [4, 4, 4, 4]),
    ],
)
def test_every_kind_of_network_gives_all_six_maps(architecture, backbone, size, frozen, sides):
    blueprint = Blueprint(architecture=architecture, backbone=backbone, size=size)
    if frozen:
        encoder = frozen_encoder(blueprint, None)
        width = encoder(torch.zeros(1, 3, size, size)).shape[1]
        head = save({"weight": torch.randn(width, 3).numpy(), "bias": np.zeros(3, "f4")})
    else:
        network = build_network(blueprint, 3, None)
        encoder, head = network.encoder, to_bytes(network.head.state_dict())
    finder = Finder(version="geometric-1")
    recipe = Recipe(name="natural", size=size, finder=finder)
    member = Member(
        encoding=Encoding(recipe=recipe, blueprint=blueprint, frozen=frozen, views=1, weights="e"),
        head="linear" if frozen else "network",
        head_weights="h",
        temperature=1,
        reference="",
    )
    files = {"e": to_bytes(encoder.state_dict()), "h": head}
    manifest = Manifest(task="classify", finder=finder, classes=list("abc"), proof={})
    maps = MemberMaps(Bundle(manifest, files.get), member)
    assert [stage.side for stage in maps.stages] == sides
    image = np.random.default_rng(0).integers(256, size=(size, size, 3), dtype=np.uint8)
    one, other = (maps.maps(image, classes, list(METHODS)) for classes in ([0], [1, 2]))
    for name in METHODS:
        assert one[name].shape == (size, size)
        assert max(one[name].max(), other[name].max()) == 1
        assert np.array_equal(one[name], other[name]) == (name == "eigen-cam")


def test_a_network_with_no_grid_or_no_kernel_says_so():
    encoder = Encoder(nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 4)))
    with pytest.raises(NoMapError, match="gives a grid"):
        find_stages(encoder, 8)
    with pytest.raises(NoMapError, match="no convolutional layer"):
        find_layers(encoder, 8)
    with pytest.raises(NoMapError, match="1 stage, so none is numbered 2"):
        numbered(find_stages(Encoder(small_network()), 12)[:1], 2)


def test_stages_that_are_read_side_by_side_count_as_much_as_the_head_weighs_them():
    fine, coarse = nn.Identity(), nn.Identity()
    first, second = torch.zeros(1, 1, 8, 8), torch.zeros(1, 1, 4, 4)
    first[..., :4, :4] = second[..., 2:, 2:] = 1
    stages = [Stage(fine, 8, False), Stage(coarse, 4, False)]
    traces = trace(stages, lambda: fine(first).mean() + 3 * coarse(second).mean())
    heat = contributions(traces, 8)[0]
    assert heat[7, 7] - heat[0, 7] == pytest.approx(3 * (heat[0, 0] - heat[0, 7]))


def test_an_svm_has_a_slope_even_where_its_kernel_peaks():
    peak = np.array([2.0, 0.0])

    def scorer(features):
        return np.exp(-np.square(features[:, 0] - peak).sum(axis=1, keepdims=True))

    features = torch.tensor(peak[None], dtype=torch.float32, requires_grad=True)
    score = _chord(scorer, np.zeros(2), features)
    score.sum().backward()
    assert score.item() == 1
    assert features.grad[0].tolist() == pytest.approx([(1 - np.exp(-4)) / 2, 0], abs=0.02)


def test_a_segments_map_lies_over_what_its_unpadded_kernels_saw():
    network = build_network(Blueprint(architecture="microbianet", size=128), 7, None)
    network.encoder.mean.zero_()
    images = np.zeros((1, 128, 128, 3), np.uint8)
    images[0, 40:48, 80:88] = 255
    ((heat,),) = segment_maps(network, images, np.array([1]), ["eigen-cam"])
    centre = [np.average(np.arange(128), weights=(heat > 0.3).sum(axis)) for axis in (1, 0)]
    assert centre == pytest.approx([44, 84], abs=5)


@pytest.mark.parametrize(
    ("place", "shares"), [((50, 30), [1, 0, 0]), ((50, 6), [0, 1, 0]), ((5, 5), [0, 0, 1])]
)
def test_heat_is_put_down_to_the_agar_the_rim_or_the_outside(place, shares):
    dish = Dish((0.5 + 0.5 * ring(64)).astype(np.float32))
    zones = zones_of(apply_recipe("natural", np.full((100, 100, 3), 90, np.uint8), dish, 100))
    heat = np.full((100, 100), 0.3, np.float32)
    heat[place] = 1
    assert heat_shares(heat, zones).tolist() == shares


def test_a_kernels_pictures_show_the_pattern_that_it_detects():
    convolution = nn.Conv2d(3, 2, 2, bias=False)
    with torch.no_grad():
        convolution.weight[0] = torch.tensor([[1.0, -1], [1, -1]])
        convolution.weight[1] = torch.tensor([[1.0, 1], [-1, -1]])
    (layer,), _ = find_layers(convolution, 16)
    pictures = excite(convolution, layer, 128, 0, lambda: None).astype(float)
    assert pictures.shape == (2, 8, 16, 16, 3)
    down, across = (np.abs(np.diff(pictures, axis=axis)).mean((2, 3, 4)) for axis in (2, 3))
    assert (across[0] > 1.5 * down[0]).all()
    assert (down[1] > 1.5 * across[1]).all()


@pytest.mark.parametrize(
    ("architecture", "backbone", "drawn", "total"),
    [("microbianet", "", 4, 4), ("timm", "resnet18", 5, 20), ("timm", "test_vit", 1, 1)],
)
def test_a_deep_network_is_drawn_at_one_layer_a_stage(architecture, backbone, drawn, total):
    blueprint = Blueprint(
        architecture=architecture, backbone=backbone, size=160 if backbone else 128
    )
    layers, found = find_layers(build_network(blueprint, 2, None).encoder.eval(), blueprint.size)
    assert (len(layers), found) == (drawn, total)
