"""Preparing 12 MP photos, beside the classification paper's two stages written plainly."""

import os
import subprocess
import sys
import time
from argparse import Namespace
from functools import partial

import cv2
import numpy as np
import psutil

from benchmarks.speed.clock import faster, note, timed
from benchmarks.speed.labs import LARGE, drawn, lab_of, upload_copies
from petri_core.intake.catalogue import take_in
from petri_core.intake.snapshot import freeze
from petri_core.models.bundle import Finder, Recipe
from petri_core.prepare import geometric
from petri_core.prepare.cache import PreparedCache
from petri_core.prepare.photo import Preparer, prepare_to_store
from petri_core.prepare.recipes import normalise
from petri_core.progress import cores

PHOTOS, BACKLOG = 8, 800
FINDER = Finder(version=geometric.VERSION)
RECIPES = {
    Recipe(name="paper", size=320, finder=FINDER): 2,
    Recipe(name="natural", size=224, finder=FINDER): 6,
}


def originals() -> list[bytes]:
    return [path.read_bytes() for path in drawn(PHOTOS, PHOTOS, 7, LARGE).values()]


def plainly(data: bytes, segmenter, outline) -> bytes:
    """Random weights cost the same, but find no dish, so a true mask stands in for theirs."""
    photo = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
    segmenter(photo, verbose=False)
    inside = cv2.resize(outline, photo.shape[1::-1]) > 0.5
    on_white = np.where(inside[..., None], photo, 255)
    rows, columns = np.nonzero(inside)
    dish = on_white[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    # Stage 2 is petri's own code for the same OpenCV calls.
    return cv2.imencode(".png", normalise(cv2.resize(dish, (320, 320))))[1].tobytes()


def on_one_core() -> None:
    import petri_core.prepare.segmenter  # noqa: F401  it keeps Ultralytics off the network

    yolo = sys.modules["ultralytics"].YOLO("yolov8n-seg.yaml")
    photos, preparer = originals(), Preparer(FINDER, bytes)
    masks = [preparer.locate(data)[1].mask(640, 480).astype(np.float32) for data in photos]

    def each(work, *columns) -> float:
        return 1000 * timed(lambda: list(map(work, photos, *columns)), 3) / len(photos)

    plain = each(plainly, [yolo] * PHOTOS, masks)
    for recipe, target in RECIPES.items():
        ours = each(partial(prepare_to_store, preparer, recipe))
        faster(f"`{recipe.name}` recipe, a photo on one core", ours, plain, target, "ms")


def measure(options: Namespace) -> None:
    photos = originals()
    core = str(min(os.sched_getaffinity(0)))
    subprocess.run(["taskset", "-c", core, sys.executable, "-m", __name__], check=True)
    for set_up in options.set_up:
        with lab_of(set_up, "class_folder = 'first'") as lab:
            upload_copies(lab, "labelled/plates", photos, BACKLOG)
            reading = timed(partial(take_in, lab))
            hashes = [example.sha256 for example in freeze(lab, "classify").examples]
            idle, started = _idle_seconds(), time.perf_counter()
            PreparedCache(lab, list(RECIPES)[1], bytes).fill(hashes)
            seconds = time.perf_counter() - started
            busy = 1 - (_idle_seconds() - idle) / seconds / cores()
            note(
                f"{len(hashes)} photos, all cores, {set_up}",
                f"taken in at {BACKLOG / reading:.0f} a second, prepared at "
                f"{len(hashes) / seconds:.0f} with the cores {busy:.0%} busy",
            )


def _idle_seconds() -> float:
    times = psutil.cpu_times()
    return times.idle + times.iowait


if __name__ == "__main__":
    on_one_core()
