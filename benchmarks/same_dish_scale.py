"""The `scale` measurement of `benchmarks.same_dish`."""

import resource
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from benchmarks.retakes import DRAWN, drawn_twice
from petri_core.checks import same_dish_shortlist
from petri_core.checks.same_dish import SIZE, VERSION, find_matches, signature
from petri_core.prepare.recipes import GREY, Image
from petri_core.synthetic.looks import LOOKS

STORED = 50_000
PERIOD = 5 * len(LOOKS)


def patchwork(sources: Image, row: int) -> Image:
    """A further distinct plate: six wedges, each from its own drawn plate at its own angle."""
    rng = np.random.default_rng(row)
    # Plates this far apart in the series have one look.
    kin = np.arange(row % PERIOD, len(sources), PERIOD)
    image = np.empty((SIZE, SIZE, 3), np.uint8)
    for wedge, source in zip(_wedges(), rng.choice(kin, 6, replace=False), strict=True):
        turn = cv2.getRotationMatrix2D(((SIZE - 1) / 2,) * 2, rng.uniform(0, 360), 1)
        turned = cv2.warpAffine(sources[source], turn, (SIZE, SIZE), borderValue=(GREY,) * 3)
        cv2.copyTo(turned, wedge, image)
    return image


@cache
def _wedges() -> list[Image]:
    steps = np.arange(SIZE) - (SIZE - 1) / 2
    sixth = np.floor(np.arctan2(steps[:, None], steps) * 3 / np.pi) % 6
    return [(sixth == index).astype(np.uint8) for index in range(6)]


def measure_scale(folder: Path, seed: int, new: int, *, first_night: bool) -> None:
    """Times a night among 50,000 photos: 300 retakes, the drawn plates, and patchworks of them.

    For a `first_night`, the `new` photos are a sample, each searched as if all 50,000 were new.
    """
    _, first, again = drawn_twice(folder, seed)
    fetches: list[float] = []

    def image(row: int) -> Image:
        if row < len(again):
            return again[row]
        row -= len(again)
        return first[row] if row < DRAWN else patchwork(first[400:], row)

    def fetch(rows: Sequence[int]) -> Image:
        start = time.process_time()
        images = np.array([image(row) for row in rows])
        fetches.append(time.process_time() - start)
        return images

    parts = []
    for start in range(0, STORED, 5000):
        path = folder / f"{VERSION}-{seed}-{start}.npy"
        if not path.exists():
            np.save(path, [signature(image(row)) for row in range(start, start + 5000)])
        parts.append(path)
    signatures = np.concatenate([np.load(path, mmap_mode="r") for path in parts])

    rows = np.linspace(300, STORED - 1, max(new - 300, 0)).astype(int).tolist()
    budget = same_dish_shortlist._PAIRS * new // (STORED if first_night else new)
    began = time.process_time()
    with patch.object(same_dish_shortlist, "_PAIRS", budget):
        matches = find_matches(signatures, [*range(300), *rows][:new], fetch)
    spent = time.process_time() - began - sum(fetches)
    true = {min(a, b) for a, b, _ in matches if abs(a - b) == 300 and min(a, b) < 300}
    false = [(a, b) for a, b, _ in matches if abs(a - b) != 300 or min(a, b) >= 300]
    print(
        f"{new} new of {STORED}: {spent:.0f} s of CPU, and {len(fetches)} images fetched;",
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB;",
        f"{len(true)} of the 240 grown retakes joined; {len(false)} other joins {false[:20]}",
    )
