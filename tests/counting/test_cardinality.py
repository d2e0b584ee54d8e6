"""MicrobiaNet against the paper's description, and its training on a few drawn segments."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from petri_core.counting.cardinality import (
    NIGHTLY,
    CardinalityCounter,
    as_examples,
    new_network,
    train_cardinality,
)
from petri_core.counting.cardinality_course import PAPER, Cardinality
from petri_core.counting.shot import Shot
from petri_core.errors import PetriError
from petri_core.models.views import to_input, view
from petri_core.synthetic.clusters import draw_clusters
from petri_core.training.optimiser import Optimiser
from petri_core.training.progress import Epoch, is_finished
from tests.training.toys import toy_network

FEW = draw_clusters(12, seed=0)
SMALL = replace(NIGHTLY, batch_size=4)


@pytest.fixture(scope="module")
def network():
    return new_network(FEW.images, 7, seed=0)


@pytest.fixture(scope="module")
def trained():
    saved = []
    options = {"epochs": 2, "recipe": SMALL, "on_checkpoint": saved.append}
    return *train_cardinality(FEW[:8], FEW[8:], **options), saved[0]


def course(network, recipe):
    examples = as_examples(FEW.images, np.arange(len(FEW)))
    made = Cardinality(network, recipe, examples, examples)
    made.load(torch.device("cpu"), hold=False)
    return made


def test_the_layers_are_the_papers(network):
    layers = [layer for layer in network.modules() if not any(layer.children())]
    weighted = [layer for layer in layers if isinstance(layer, nn.Conv2d | nn.Linear)]

    assert [tuple(layer.weight.shape) for layer in weighted] == [
        (20, 3, 5, 5),
        (50, 20, 5, 5),
        (100, 50, 4, 4),
        (200, 100, 4, 4),
        (500, 5000),
        (7, 500),
    ]
    assert [layer.num_features for layer in layers if isinstance(layer, nn.BatchNorm2d)] == [20, 50]
    assert [layer.p for layer in layers if isinstance(layer, nn.Dropout)] == [0.25, 0.25]
    for layer in weighted:
        kaiming = (2 / layer.weight[0].numel()) ** 0.5
        assert layer.weight.std().item() == pytest.approx(kaiming, rel=0.06)


def test_the_weights_carry_the_training_sets_mean_and_deviation(trained):
    weights, pixels = trained[0], FEW[:8].images.reshape(-1, 3) / 255

    assert weights["encoder.mean"].flatten().tolist() == pytest.approx(pixels.mean(0), rel=1e-4)
    assert weights["encoder.std"].flatten().tolist() == pytest.approx(pixels.std(0), rel=1e-4)


def test_the_papers_weight_decay_goes_through_adams_gradient():
    toy = toy_network()
    before, optimiser = toy.output.weight.clone(), Optimiser(toy, PAPER, torch.device("cpu"))
    toy.output.weight.grad = torch.zeros_like(before)
    optimiser.rates.fill_(0.01)

    optimiser.step()

    # Decoupled decay would have moved each weight by a few millionths.
    assert (before - toy.output.weight).abs().median().item() == pytest.approx(0.01, rel=0.01)


@pytest.mark.parametrize(("rise", "stops_after"), [(0.00005, 101), (0.0002, 500)])
def test_the_paper_stops_when_100_epochs_gain_under_a_point(rise, stops_after):
    rest = {"training_loss": 1, "validation_loss": 1, "steps": 1, "images": 1, "seconds": 1}
    history = [Epoch(score=0.5 + rise * epoch, **rest) for epoch in range(stops_after)]

    assert is_finished(PAPER, history, settled=0)
    assert not is_finished(PAPER, history[:-1], settled=0)


def test_the_papers_epoch_shows_each_segment_once_and_unchanged(network):
    paper = course(network, PAPER)

    batches = list(paper.batches(np.random.default_rng(0), steps=3, batch_size=4))

    inputs, rows = (torch.cat(part) for part in zip(*map(paper.prepare, batches), strict=True))
    assert sorted(rows.tolist()) == list(range(12)) != rows.tolist()
    assert torch.equal(inputs, to_input(torch.from_numpy(FEW.images[rows]), 128))


def test_a_night_shows_segments_in_all_eight_views(network):
    nightly = course(network, NIGHTLY)
    plain = to_input(torch.from_numpy(FEW.images), 128)
    views = [view(plain, index) for index in range(8)]

    inputs, rows = nightly.prepare(next(nightly.batches(np.random.default_rng(0), 1, 64)))

    shown = zip(inputs, rows, strict=True)
    assert {[torch.equal(x, v[row]) for v in views].index(True) for x, row in shown} == {*range(8)}


def test_a_resumed_run_ends_as_an_unbroken_one(trained):
    weights, whole, checkpoint = trained

    again, outcome = train_cardinality(FEW[:8], FEW[8:], epochs=2, recipe=SMALL, resume=checkpoint)

    assert (outcome.resumed_after, outcome.score_name) == (1, "weighted F1")
    assert outcome.history[1].score == whole.history[1].score is not None
    assert outcome.history[1].macro_f1 is None
    torch.testing.assert_close(again, weights, atol=0, rtol=0)


def test_a_child_goes_on_from_its_parent_with_one_class_and_no_validation(trained):
    parent, name = trained[0], "encoder.trunk.0.0.weight"
    singles = FEW[FEW.colonies == 1][:4]

    child, outcome = train_cardinality(singles, FEW[:0], epochs=1, parent=parent, recipe=SMALL)

    assert outcome.history[0].score is None
    assert 0 < (child[name] - parent[name]).abs().max() < 0.01
    assert torch.equal(child["encoder.mean"], parent["encoder.mean"])


def test_threads_get_the_same_answers_and_a_blank_plate_is_0(trained):
    counter = CardinalityCounter(trained[0])

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(counter.probabilities, [FEW.images] * 3)

    assert first.shape == (12, 7)
    assert all(np.array_equal(first, other) for other in others)
    assert counter.count(Shot.of(np.full((50, 400, 3), 90, np.uint8), None)).colonies == 0


def test_no_segments_and_foreign_weights_are_refused():
    with pytest.raises(PetriError, match="no segments"):
        train_cardinality(FEW[:0], FEW)
    with pytest.raises(PetriError, match="not microbianet's"):
        CardinalityCounter(toy_network().state_dict())
