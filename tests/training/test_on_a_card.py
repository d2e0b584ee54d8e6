"""What only a CUDA card can show. On a bare host: pytest --noconftest <this file>."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from petri_core.counting.cardinality import CardinalityCounter, train_cardinality
from petri_core.errors import PetriError
from petri_core.models.views import encode
from petri_core.synthetic.clusters import draw_clusters
from petri_core.training import memory, step
from petri_core.training.chances import draw_changes, draw_mixes
from petri_core.training.classification import Classification, Photos
from petri_core.training.loop import train
from petri_core.training.plan import FINE_TUNE, SCRATCH
from tests.training.toys import QUICK, SIZE, accuracy, real_network, tinted, toy_network, weights_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")

CARD, PROCESSOR = torch.device("cuda"), torch.device("cpu")


def without_dropout():
    network = toy_network()
    network.head[0].p = 0.0
    return network


def losses(outcome):
    return [epoch.training_loss for epoch in outcome.history]


@pytest.fixture
def limit_memory():
    def limit(gigabytes):
        torch.cuda.empty_cache()
        total = torch.cuda.mem_get_info()[1]
        allowed = torch.cuda.memory_reserved() + gigabytes * 1e9
        torch.cuda.set_per_process_memory_fraction(min(1.0, allowed / total))

    yield limit
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize(
    ("architecture", "backbone", "size", "plan"),
    [
        ("powerful-cnn", "", 64, SCRATCH),
        ("se-resnet50", "", 64, SCRATCH),
        ("convnext", "", 64, FINE_TUNE),
        ("swin", "", 64, FINE_TUNE),
        ("timm", "vit_small_patch14_dinov2.lvd142m", 56, FINE_TUNE),
    ],
)
def test_each_architecture_learns_compiled_and_in_a_graph(architecture, backbone, size, plan):
    network = real_network(architecture, backbone, size)
    keys = list(network.state_dict())
    plan = replace(plan, epochs=8, compile="always")

    outcome = train(network, plan, size, tinted(60, size), tinted(12, size, seed=1))

    assert outcome.speed_ups == ("held images", "compiled blocks", "CUDA graph")
    assert accuracy(network, tinted(60, size, seed=2), size) >= 0.95
    assert list(network.state_dict()) == keys
    assert not any("forward" in vars(block) for block in network.blocks)
    assert not any(type(layer).__name__ == "Depthwise" for layer in network.modules())


def test_microbianet_learns_drawn_clusters_in_a_graph():
    segments = draw_clusters(3000, seed=0)
    unseen = segments[2500:]

    weights, outcome = train_cardinality(segments[:2200], segments[2200:2500], epochs=20)

    answers = CardinalityCounter(weights).probabilities(unseen.images).argmax(axis=1)
    assert outcome.speed_ups == ("held images", "CUDA graph")
    assert (answers == unseen.classes).mean() > 0.65  # always answering 1 would get 0.5


def test_a_graph_takes_the_same_steps_as_plain_code(monkeypatch):
    graphed, plain = without_dropout(), without_dropout()
    fast = train(graphed, QUICK, SIZE, tinted(30), tinted(0))
    monkeypatch.setattr(step, "STEPS_THAT_REPAY_A_GRAPH", 10**9)
    slow = train(plain, QUICK, SIZE, tinted(30), tinted(0))

    assert "CUDA graph" in fast.speed_ups
    assert "CUDA graph" not in slow.speed_ups
    assert losses(fast) == pytest.approx(losses(slow), rel=0.01)
    torch.testing.assert_close(weights_of(graphed), weights_of(plain), atol=0.01, rtol=0.01)


def test_only_a_run_that_repays_it_is_compiled(monkeypatch):
    short = train(toy_network(), QUICK, SIZE, tinted(30), tinted(0))
    monkeypatch.setattr(step, "SECONDS_THAT_REPAY_COMPILING", 1e-3)
    long = train(toy_network(), QUICK, SIZE, tinted(30), tinted(0))

    assert "compiled blocks" not in short.speed_ups
    assert "compiled blocks" in long.speed_ups


def test_compiled_augmentation_on_a_card_equals_the_plain_one_on_a_processor():
    rng = np.random.default_rng(0)
    images = torch.from_numpy(tinted(64, 48).images)
    changes = draw_changes(FINE_TUNE.augmentation, 64, 48, rng)
    mixes = draw_mixes(0.4, 0.3, 8, 8, 48, rng)
    moved = [type(values)(*(t.cuda() for t in values)) for values in (changes, mixes)]
    labels, prepare = torch.arange(64), Classification.prepare

    compiled = torch.compile(prepare, dynamic=False)(Photos(images.cuda(), labels.cuda(), *moved))

    expected = prepare(Photos(images, labels, changes, mixes))
    torch.testing.assert_close(compiled, expected, atol=1e-3, rtol=0, check_device=False)


@pytest.mark.parametrize("shape", [(32, 384, 20, 20), (3, 96, 17, 9), (2, 40, 2, 2)])
@pytest.mark.parametrize("bfloat16", [False, True])
def test_the_depthwise_kernel_agrees_with_torch_in_double_precision(shape, bfloat16):
    from petri_core.training.depthwise import Depthwise

    def output_and_gradients(layer, maps, slopes):
        out = layer(maps.requires_grad_())
        wanted = [maps, layer.weight, layer.bias]
        return out, *torch.autograd.grad(out, wanted, slopes.to(out.dtype))

    channels = shape[1]
    layer = nn.Conv2d(channels, channels, 7, padding=3, groups=channels, device=CARD)
    maps, slopes = torch.randn(2, *shape, device=CARD)
    expected = output_and_gradients(layer.double(), maps.double(), slopes)
    layer.float().__class__ = Depthwise
    with torch.autocast("cuda", torch.bfloat16, enabled=bfloat16):
        found = output_and_gradients(layer, maps, slopes)

    for ours, exact in zip(found, expected, strict=True):
        assert (ours - exact).norm() / exact.norm() < (1e-2 if bfloat16 else 1e-3)


def test_streamed_images_train_as_held_ones_do(monkeypatch):
    larger = tinted(30, 2 * SIZE)
    held = train(without_dropout(), QUICK, SIZE, larger, tinted(0))
    monkeypatch.setattr(memory, "can_hold", lambda *_: False)
    streamed = train(without_dropout(), QUICK, SIZE, larger, tinted(0))

    assert (held.speed_ups, streamed.speed_ups) == (("held images", "CUDA graph"), ("CUDA graph",))
    assert losses(streamed) == pytest.approx(losses(held), rel=0.01)


@pytest.mark.parametrize(("first", "second"), [(CARD, CARD), (CARD, PROCESSOR), (PROCESSOR, CARD)])
def test_a_run_resumes_on_another_device(first, second):
    plan, data, saved = replace(QUICK, epochs=6), (tinted(30), tinted(6, seed=1)), []
    whole = train(without_dropout(), plan, SIZE, *data, on_checkpoint=saved.append, device=first)

    resumed = train(without_dropout(), plan, SIZE, *data, resume=saved[0], device=second)

    assert resumed.resumed_after == 1
    assert losses(resumed) == pytest.approx(losses(whole), rel=0.03)


def test_a_network_that_waits_for_the_card_trains_without_a_graph():
    network = toy_network()
    network.head.register_forward_pre_hook(lambda _, inputs: inputs[0].sum().item() and None)

    outcome = train(network, replace(QUICK, epochs=10), SIZE, tinted(30), tinted(0))

    assert "CUDA graph" not in outcome.speed_ups
    assert accuracy(network, tinted(30, seed=2)) >= 0.9


def test_a_small_card_gets_a_smaller_batch(limit_memory):
    network = real_network("convnext", "", 320)
    limit_memory(3.5)

    outcome = train(network, replace(FINE_TUNE, epochs=3), 320, tinted(30, 320), tinted(6, 320))

    assert outcome.batch_size < 32
    assert "CUDA graph" in outcome.speed_ups
    assert accuracy(network, tinted(30, 320, seed=2), 320) >= 0.9


def test_a_card_with_no_room_at_all_says_so(limit_memory):
    network = real_network("convnext", "", 1280)
    limit_memory(0.9)

    with pytest.raises(PetriError, match="too little free memory"):
        train(network, replace(FINE_TUNE, epochs=1), 1280, tinted(3, 1280), tinted(0))


def test_scoring_on_a_small_card_gives_the_same_features(limit_memory, caplog):
    encoder, images = real_network("convnext", "", 320).encoder, tinted(32, 320).images
    roomy = encode(encoder, images, 320, 8, CARD)
    limit_memory(0.6)

    cramped = encode(encoder, images, 320, 8, CARD)

    assert "Out of memory" in caplog.text
    assert np.linalg.norm(cramped - roomy) / np.linalg.norm(roomy) < 0.02
