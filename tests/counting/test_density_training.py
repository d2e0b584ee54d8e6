"""Teaching the density counter a lab's plates, and making the starter."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load

from petri_core.counting import density_training, starter, starter_training
from petri_core.counting.counts import Marked
from petri_core.counting.density import DensityCounter
from petri_core.counting.density_limits import fit_limits
from petri_core.counting.density_network import DensityNetwork
from petri_core.counting.density_training import train_density
from petri_core.counting.density_windows import Windows
from petri_core.counting.shot import Shot
from petri_core.errors import PetriError
from petri_core.prepare.dish import Dish
from petri_core.synthetic.spread.plates import draw_spread

NONE = np.empty((0, 3), np.float32)


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(density_training, "_SIDE", 96)


@pytest.fixture(scope="module")
def start():
    return load(starter.weights())


def marked(seed, colonies=25, side=160, size=0.04):
    plate = draw_spread(seed, colonies, side=side, size=size, clean=True)
    return Marked(Shot.of(plate.rgb, Dish(plate.outline / side)), plate.colonies / side)


def with_blue_unmarked(seed):
    """From a lab that counts white colonies and not blue ones, and marks only their centres."""
    rng, rgb = np.random.default_rng(seed), np.full((160, 160, 3), (120, 100, 60), np.uint8)
    centres = np.mgrid[20:150:24, 20:150:24].reshape(2, -1).T + rng.integers(-5, 6, (36, 2))
    white, (y, x) = rng.permutation(36) < 18, np.mgrid[:160, :160] + 0.5
    for (across, down), counted in zip(centres, white, strict=True):
        rgb[np.hypot(x - across, y - down) < 4] = (240, 235, 220) if counted else (40, 70, 170)
    points = np.column_stack([centres[white] / 160, np.zeros(18)])
    return Marked(Shot.of(rgb, None), points.astype(np.float32))


def test_it_learns_which_colonies_a_lab_counts_and_still_knows_a_lawn(start):
    unseen = with_blue_unmarked(9).shot
    plates = [with_blue_unmarked(seed) for seed in range(3)]
    weights, outcome = train_density(start, plates[:2], plates[2:], steps=60, seed=0)
    taught = DensityCounter(weights)
    assert DensityCounter(start).count(unseen).colonies > 30
    assert taught.count(unseen).colonies == pytest.approx(18, abs=2)
    assert outcome.history[-1].score > 0.9
    assert taught.count(marked(1, None, side=400).shot).too_many


def test_a_resumed_run_ends_as_an_unbroken_one(start, monkeypatch):
    monkeypatch.setattr(density_training, "_STEPS_AN_EPOCH", 2)
    plates, saved = [marked(1), replace(marked(2), colonies=NONE)], []
    whole, _ = train_density(start, plates, [], steps=4, seed=0, on_checkpoint=saved.append)
    resumed, outcome = train_density(start, plates, [], steps=4, seed=0, resume=saved[0])
    assert outcome.resumed_after == 1
    torch.testing.assert_close(resumed, whole)


def test_plates_that_are_all_too_many_teach_nothing(start):
    lawn = replace(marked(1, None), too_many=True)
    with pytest.raises(PetriError, match="Add plates with boxes or points"):
        train_density(start, [lawn], [], steps=1, seed=0)


def test_a_lab_that_gives_up_on_crowded_plates_sets_the_limit(start):
    crowded, network = marked(3, 500, side=500, size=0.014), DensityNetwork.of(start).eval()
    assert not DensityCounter(start).count(crowded.shot).too_many
    fit_limits(network, [marked(1), Marked(crowded.shot, NONE, too_many=True)])
    assert DensityCounter(network.weights()).count(crowded.shot).too_many
    fit_limits(network, [crowded])
    assert not DensityCounter(network.weights()).count(crowded.shot).too_many


def test_a_turned_window_keeps_its_targets_on_the_colonies(start):
    windows = Windows([with_blue_unmarked(1)], DensityNetwork.of(start).eval(), 96)
    planes = np.stack(windows.cut(0, 8, np.random.default_rng(0)))
    at_peaks = planes[planes[..., 3] == 255]
    assert len(at_peaks) > 8
    assert at_peaks[:, 0].min() > 220


def test_folding_the_normalisation_changes_no_answer():
    network, images = DensityNetwork(normalised=True), torch.rand(2, 3, 128, 128)
    network(images)
    folded = DensityNetwork.of(network.weights())
    torch.testing.assert_close(folded(images), network.eval()(images), atol=1e-4, rtol=0)


def test_the_starters_command_makes_weights_like_those_shipped_from_its_seed(start):
    made, again = (starter_training.train_starter(1, 0, side=64) for _ in range(2))
    assert made == again
    assert {k: v.shape for k, v in load(made).items()} == {k: v.shape for k, v in start.items()}
    assert len(starter.weights()) < 4_000_000
