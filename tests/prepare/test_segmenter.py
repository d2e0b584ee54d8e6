import json
import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from petri_core.errors import DamagedBundleError, PetriError
from petri_core.prepare import segmenter
from petri_core.prepare.dish import Dish, mask_iou
from petri_core.prepare.segmenter import Segmenter, train_segmenter

SIZE = 96
WIDE, TALL = (300, 180), (180, 300)
STEM = "model.0.conv.weight"
# One process trains the segmenter that these tests share.
pytestmark = pytest.mark.xdist_group("segmenter")


def discs(count, seed, frames=(WIDE, TALL)):
    """Plain dishes on a dark bench: simple enough to learn in seconds, yet never in one place."""
    rng = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    for index in range(count):
        frame = np.array(frames[index % len(frames)])
        radius = rng.uniform(62, 88)
        centre = rng.uniform(radius, frame - radius)
        edge = centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])
        dish = Dish((edge / frame).astype(np.float32))
        yield np.where(dish.mask(*frame)[..., None], (220, 190, 130), 20).astype(np.uint8), dish


def train(training=None, validation=(), **changes):
    options = {"epochs": 1, "size": 64, "seed": 0, "start": "yaml", "weights_folder": None}
    training = discs(4, seed=0) if training is None else training
    return train_segmenter(training, validation, **options | changes)


def same(first, second):
    return first.keys() == second.keys() and all(first[name].equal(second[name]) for name in first)


@pytest.fixture(autouse=True)
def makers_copy(tmp_path, monkeypatch):
    """Where the official weights are downloaded from; empty until a test fills it."""
    path = tmp_path / "release.pt"
    monkeypatch.setattr(segmenter, "PRETRAINED_URL", path.as_uri())
    return path


@pytest.fixture(scope="module")
def trained():
    return train(discs(320, seed=0), discs(6, seed=1), epochs=9, size=SIZE)


@pytest.fixture(scope="module")
def finder(trained):
    return Segmenter(safetensors.torch.load(safetensors.torch.save(trained)), SIZE)


@pytest.mark.parametrize("frame", [WIDE, TALL])
def test_a_saved_segmenters_mask_matches_the_outline_on_a_photo_that_is_not_square(finder, frame):
    examples = list(discs(10, seed=2, frames=[frame]))
    assert np.mean([mask_iou(finder.find_dish(rgb), dish) for rgb, dish in examples]) > 0.93
    # Stretching the padded mask over the photo, as the paper does, fails even with a perfect mask.
    for _, dish in examples:
        padded = Dish((dish.outline - 0.5) * frame / max(frame) + 0.5)
        assert mask_iou(padded, dish) < 0.65


def test_threads_get_the_answers_that_one_would(finder):
    photos = [rgb for rgb, _ in discs(16, seed=3)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(finder.find_dish, photos))
    for rgb, dish in zip(photos, together, strict=True):
        assert mask_iou(dish, finder.find_dish(rgb)) > 0.999


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 3000, 3), (480, 640, 3)])
def test_a_segmenter_that_has_learnt_nothing_finds_no_dish(shape):
    assert Segmenter(train(), 64).find_dish(np.zeros(shape, np.uint8)) is None


def test_mask_iou_is_overlap_over_union_and_credits_finding_nothing():
    left = Dish(np.float32([(0, 0), (0.5, 0), (0.5, 1), (0, 1)]))
    middle = Dish(left.outline + np.float32([0.25, 0]))
    assert mask_iou(left, middle) == pytest.approx(1 / 3, abs=0.005)
    assert (mask_iou(None, None), mask_iou(left, None), mask_iou(None, left)) == (1, 0, 0)


def test_the_seed_decides_the_weights():
    first = train(seed=1)
    assert same(first, train(seed=1))
    assert not same(first, train(seed=2))


def test_a_killed_run_resumes_after_its_last_epoch(caplog):
    checkpoints = []

    def save_and_die(checkpoint):
        checkpoints.append(checkpoint)
        if len(checkpoints) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(epochs=3, on_checkpoint=save_and_die)
    with caplog.at_level(logging.INFO, segmenter.__name__):
        caplog.clear()
        final = train(epochs=3, seed=9, resume=checkpoints[-1], on_checkpoint=checkpoints.append)
    assert [message.split(":")[0] for message in caplog.messages] == ["Segmenter epoch 3 of 3"]
    saved = safetensors.torch.load(checkpoints[1])[f"latest.{STEM}"]
    assert 0 < (final[STEM] - saved).abs().max() < 0.01
    assert same(train(training=[], epochs=3, resume=checkpoints[-1]), final)


def test_a_damaged_checkpoint_starts_the_run_again():
    assert same(train(resume=b"half a checkpoint"), train())


def test_the_best_epoch_is_returned_rather_than_the_last(monkeypatch):
    scores, checkpoints = iter([0.5, 0.9, 0.7]), []
    monkeypatch.setattr(segmenter, "mask_iou", lambda *_: next(scores))
    best = train(validation=discs(1, seed=1), epochs=3, on_checkpoint=checkpoints.append)
    epochs = [safetensors.torch.load(saved)[f"latest.{STEM}"] for saved in checkpoints]
    assert [best[STEM].equal(stem) for stem in epochs] == [False, True, False]


def test_training_continues_from_a_parent_and_needs_no_download(trained):
    child = Segmenter(train(parent=trained, start="pretrained", size=SIZE), SIZE)
    assert np.mean([mask_iou(child.find_dish(rgb), dish) for rgb, dish in discs(6, seed=4)]) > 0.9


def test_a_run_that_breaks_down_returns_no_weights_and_saves_none(trained):
    checkpoints = []
    with pytest.raises(PetriError, match="NaN"):
        train(parent=trained | {STEM: trained[STEM] * torch.nan}, on_checkpoint=checkpoints.append)
    assert not checkpoints


@pytest.mark.parametrize("place", ["folder", "download"])
def test_pretrained_weights_come_from_the_folder_or_their_makers(place, tmp_path, makers_copy):
    # Laid out as the official file is: a pickled half-precision model of 80 classes.
    coco = segmenter.SegmentationModel("yolov8n-seg.yaml", nc=80, verbose=False).half()
    torch.save({"model": coco}, tmp_path / "yolov8n-seg.pt" if place == "folder" else makers_copy)
    tensors = train(start="pretrained", weights_folder=tmp_path)
    assert (tensors[STEM] - coco.state_dict()[STEM]).abs().max() < 0.01


def test_missing_pretrained_weights_never_mean_random_ones(tmp_path):
    with pytest.raises(PetriError, match=r"Could not download .* start from its YAML"):
        train(start="pretrained", weights_folder=tmp_path)


def test_damaged_pretrained_weights_are_named(tmp_path):
    (tmp_path / "yolov8n-seg.pt").write_text("<html>Sign in to the guest network</html>")
    with pytest.raises(PetriError, match=r"yolov8n-seg\.pt is damaged"):
        train(start="pretrained", weights_folder=tmp_path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"size": 100}, "multiple of 32"),
        ({"epochs": 0}, "at least 1"),
        ({"training": [(np.zeros((50, 50, 3), np.uint8), None)]}, "No training photo has a dish"),
    ],
)
def test_a_run_that_cannot_work_says_why(changes, cause):
    with pytest.raises(PetriError, match=cause):
        train(**changes)


def test_another_models_weights_are_refused():
    with pytest.raises(DamagedBundleError, match="not a YOLOv8n-seg"):
        Segmenter({"head.weight": torch.zeros(1)}, SIZE)


WATCHED_RUN = """
import json, os, random, sys
import cv2, numpy as np, PIL.Image, torch, torch._dynamo

def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        used.append(event)
        raise OSError("no network")

def state():
    threads = cv2.getNumThreads(), torch.get_num_threads()
    chance = random.getstate(), torch.get_rng_state().tolist()
    return PIL.Image.open, cv2.imread, torch.save, threads, chance, dict(os.environ)

used = []
sys.addaudithook(refuse_network)
cv2.setNumThreads(3)
torch.set_num_threads(2)
before = state()
from petri_core.prepare.segmenter import Segmenter, train_segmenter
from petri_core.synthetic.outlined import draw_outlined
tensors = train_segmenter(
    draw_outlined(3, 0), [], epochs=1, size=64, seed=0, start="yaml", weights_folder=None
)
changed = [index for index, pair in enumerate(zip(before, state())) if pair[0] != pair[1]]
Segmenter(tensors, 64)
print(json.dumps({"network": used, "changed": changed}))
"""


def test_ultralytics_leaves_no_trace_on_the_process_stdout_home_or_network(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    root = Path(segmenter.__file__).parents[2]
    environment = {"HOME": str(home), "PATH": os.environ["PATH"], "PYTHONPATH": str(root)}
    command = [sys.executable, "-c", WATCHED_RUN]
    run = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == {"network": [], "changed": []}
    assert not list(home.rglob("*"))
