"""The real loop on a processor, with a toy network."""

import itertools
import logging
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

from petri_core.errors import PetriError
from petri_core.training import checkpoints, loop, memory
from petri_core.training.examples import balanced_draws
from petri_core.training.loop import Examples, inherit
from tests.training.toys import QUICK, SIZE, accuracy, tinted, toy_network, weights_of

TRAINING, VALIDATION, NONE = tinted(30), tinted(6, seed=1), tinted(0)


def train(network, plan=QUICK, training=TRAINING, validation=VALIDATION, **options):
    processor = torch.device("cpu")
    return loop.train(network, plan, SIZE, training, validation, device=processor, **options)


def assert_same_weights(one, other):
    torch.testing.assert_close(weights_of(one), weights_of(other), atol=0, rtol=0)


def short_of_memory(network, most):
    def refuse(layer, inputs):
        if layer.training and len(inputs[0]) > most:
            raise torch.OutOfMemoryError

    network.encoder.register_forward_pre_hook(refuse)
    return network


@pytest.fixture
def saved(monkeypatch):
    """A list for checkpoints, of which there is then one each epoch."""
    monkeypatch.setattr(checkpoints, "_WORK_PER_CHECKPOINT", 0)
    return []


def test_classes_and_their_plates_are_drawn_equally_however_many_photos_they_have():
    labels = np.array([0] * 100 + [2] * 4)
    weights = np.array([1] * 100 + [1, 1 / 3, 1 / 3, 1 / 3])
    examples = Examples(np.zeros((104, 1, 1, 3), np.uint8), labels, weights)

    drawn = balanced_draws(examples, 1000, np.random.default_rng(0))

    assert np.bincount(labels[drawn]).tolist() == [500, 0, 500]
    assert np.bincount(drawn)[100:] == pytest.approx([250, 83, 83, 83], abs=1)
    assert 0 < (labels[drawn[:32]] == 0).sum() < 32


def test_a_trained_network_has_learnt_and_is_ready_to_store(caplog):
    network = toy_network()
    before = weights_of(network)

    with caplog.at_level(logging.INFO):
        outcome = train(network, replace(QUICK, epochs=8))

    assert not network.training
    assert accuracy(network, tinted(30, seed=2)) == 1
    assert (outcome.steps, outcome.batch_size) == (48, 8)
    stored = safetensors.torch.load(safetensors.torch.save(network.state_dict()))
    assert stored.keys() == before.keys()
    assert torch.equal(stored["encoder.trunk.0.weight"], before["encoder.trunk.0.weight"])
    assert all(words in caplog.messages[0] for words in ("Epoch 1 of 8", "macro F1", "s left"))


def test_each_group_moves_at_its_own_rate():
    network = toy_network()
    before = weights_of(network)
    one_step = replace(QUICK, epochs=1, draws_per_class=2, schedule="warm-restarts", final_rate=0)

    train(network, one_step)

    # Adam's first step has the length of the rate, here half-way down the cosine.
    moved = {name: (now - before[name]).abs().max() for name, now in weights_of(network).items()}
    assert moved["encoder.trunk.1.0.weight"] == pytest.approx(0.005, rel=0.01)
    assert moved["head.1.weight"] == pytest.approx(0.015, rel=0.01)


def test_a_run_that_gets_worse_stops_early_with_its_best_weights(saved):
    network = toy_network()
    wrong = replace(VALIDATION, labels=(VALIDATION.labels + 1) % 3)
    plan = replace(QUICK, epochs=30, patience=3, warm_up=0, settling_steps=0)

    outcome = train(network, plan, validation=wrong, on_checkpoint=saved.append)

    assert len(outcome.history) == outcome.best_epoch + 3 < 30
    then = safetensors.torch.load(saved[outcome.best_epoch - 1])
    assert all(torch.equal(now, then[f"now/{name}"]) for name, now in weights_of(network).items())


def test_with_no_validation_plates_every_epoch_runs_and_the_last_is_kept():
    plan = replace(QUICK, patience=1, settling_steps=0)

    outcome = train(toy_network(), plan, validation=NONE)

    assert outcome.best_epoch == len(outcome.history) == plan.epochs
    assert outcome.history[-1].macro_f1 is None


def test_one_photo_to_train_on_and_another_class_to_validate_is_enough_to_run():
    outcome = train(toy_network(), training=tinted(1), validation=tinted(2))

    assert len(outcome.history) == QUICK.epochs


def test_a_read_only_memory_map_of_larger_images_is_trained_on(tmp_path):
    larger = tinted(30, 3 * SIZE)
    np.save(tmp_path / "images.npy", larger.images)
    mapped = replace(larger, images=np.load(tmp_path / "images.npy", mmap_mode="r"))
    network = toy_network()

    train(network, replace(QUICK, epochs=8), mapped, mapped)

    assert accuracy(network, tinted(30, 3 * SIZE, seed=2)) == 1


def test_the_seed_decides_the_run_and_the_callers_randomness_is_left_alone():
    one, same, other = toy_network(), toy_network(), toy_network()
    train(one)
    before = torch.manual_seed(5).get_state()
    train(same)
    train(other, replace(QUICK, seed=1))

    assert torch.equal(torch.get_rng_state(), before)
    assert_same_weights(one, same)
    assert not torch.equal(one.output.weight, other.output.weight)


@pytest.mark.parametrize("epochs_done", [2, QUICK.epochs])
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(saved, epochs_done):
    unbroken, resumed = toy_network(), toy_network(seed=1)
    whole = train(unbroken, on_checkpoint=saved.append)

    outcome = train(resumed, resume=saved[epochs_done - 1])

    assert (outcome.resumed_after, outcome.steps) == (epochs_done, whole.steps)
    assert_same_weights(resumed, unbroken)


@pytest.mark.parametrize("fault", ["empty", "cut short", "plan", "photos", "labels", "network"])
def test_a_checkpoint_that_does_not_fit_starts_afresh(saved, caplog, fault):
    train(
        toy_network(classes=4 if fault == "network" else 3),
        replace(QUICK, weight_decay=0.1) if fault == "plan" else QUICK,
        {
            "photos": tinted(30, seed=9),
            "labels": replace(TRAINING, labels=TRAINING.labels[::-1]),
        }.get(fault, TRAINING),
        on_checkpoint=saved.append,
    )
    data = {"empty": b"", "cut short": saved[1][:-10]}.get(fault, saved[1])
    fresh, offered = toy_network(), toy_network()
    train(fresh)

    assert train(offered, resume=data).resumed_after == 0
    assert "starting afresh" in caplog.text
    assert_same_weights(offered, fresh)


@pytest.mark.parametrize(("epoch_seconds", "expected"), [(100, 60), (6, 20)])
def test_checkpoints_come_each_epoch_unless_that_costs_over_a_tenth(epoch_seconds, expected):
    spent = {"training": 0, "saving": 0}
    pace = checkpoints.Pace(clock=lambda: sum(spent.values()))

    for _ in range(60):
        spent["training"] += epoch_seconds
        pace.offer(lambda: spent.update(saving=spent["saving"] + 2))

    assert spent["saving"] == 2 * expected


@pytest.mark.parametrize("bad_step", [1, 6], ids=["first step", "last step"])
def test_a_gradient_that_is_not_a_number_ends_the_run_and_leaves_no_checkpoint(saved, bad_step):
    network, steps = toy_network(), itertools.count(1)
    network.output.weight.register_hook(lambda g: g * np.nan if next(steps) == bad_step else g)

    with pytest.raises(PetriError, match="diverged in epoch 1"):
        train(network, validation=NONE, on_checkpoint=saved.append)

    assert not saved


def test_lack_of_memory_halves_the_batch_until_it_fits():
    network = short_of_memory(toy_network(), most=5)

    outcome = train(network, replace(QUICK, batch_size=16, epochs=8))

    assert (outcome.batch_size, outcome.history[0].images) == (4, 48)
    assert accuracy(network, tinted(30, seed=2)) == 1


def test_no_room_for_two_images_is_said_plainly():
    with pytest.raises(PetriError, match="too little free memory"):
        train(short_of_memory(toy_network(), most=1))


def test_a_processor_with_little_memory_starts_with_a_smaller_batch(monkeypatch):
    monkeypatch.setattr(memory, "free_host_bytes", lambda: 200_000)

    assert 2 < train(toy_network(), replace(QUICK, epochs=1, batch_size=64)).batch_size <= 16


def test_with_no_c_compiler_training_goes_on_uncompiled(caplog):
    plain, network = toy_network(), toy_network()
    train(plain)

    with torch._inductor.config.patch({"cpp.cxx": ("no-such-compiler",), "fx_graph_cache": False}):
        outcome = train(network, replace(QUICK, compile="always"))

    assert "Compiling failed" in caplog.text
    assert outcome.speed_ups == ()
    assert_same_weights(network, plain)


def test_compiled_blocks_that_give_bad_gradients_are_dropped(monkeypatch, caplog):
    monkeypatch.setattr(torch, "compile", lambda f, **_: lambda maps: f(maps) * np.nan)

    outcome = train(toy_network(), replace(QUICK, compile="always"))

    assert "Compiling failed" in caplog.text
    assert len(outcome.history) == QUICK.epochs


def test_no_photos_and_labels_beyond_the_network_are_refused():
    with pytest.raises(PetriError, match="no photos"):
        train(toy_network(), training=NONE)
    with pytest.raises(ValueError, match="0 to 1"):
        train(toy_network(classes=2))


def test_a_child_answers_as_its_parent_for_the_classes_that_they_share():
    parent, child = toy_network(classes=3).eval(), toy_network(classes=4, seed=1).eval()
    own_rows, images = child.output.weight.clone(), torch.rand(5, 3, SIZE, SIZE)

    inherit(child, parent.state_dict(), ["a", "gone", "c"], ["new", "c", "a", "newer"])

    torch.testing.assert_close(child(images)[:, [2, 1]], parent(images)[:, [0, 2]])
    assert torch.equal(child.output.weight[[0, 3]], own_rows[[0, 3]])


def test_a_parent_with_other_layers_is_refused_and_changes_nothing():
    child, state = toy_network(), toy_network(seed=1).state_dict()
    state["encoder.trunk.0.bias"] = torch.zeros(99)

    with pytest.raises(PetriError, match="from scratch"):
        inherit(child, state, "abc", "abc")

    assert_same_weights(child, toy_network())
