"""Measures how often usable photos are flagged, and how often spoilt copies of them are.

python -m benchmarks.photo_quality [--plates FOLDER] [--only SET]...
"""

import argparse
import os
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from benchmarks.real_photos import real_photos
from benchmarks.retakes import look_of, resaved
from petri_core.checks.quality import Flaw, flaws
from petri_core.counting.shot import Shot
from petri_core.intake.decode import decode
from petri_core.prepare.dish import Dish
from petri_core.prepare.geometric import find_dish
from petri_core.prepare.photo import FINDING_SIDE
from petri_core.prepare.recipes import Image
from petri_core.synthetic.plates import draw_look

Spoiler = Callable[[Image, Dish | None, Generator], Image]


def _recorded(light: np.ndarray, rng: Generator) -> Image:
    """A camera adds its noise after the lens has done its harm."""
    noise = 2 * rng.standard_normal((*light.shape[:2], 1), np.float32)
    return resaved(np.clip(light + noise, 0, 255).astype(np.uint8), 88)


def _smeared(rgb: Image, shape: np.ndarray, rng: Generator) -> Image:
    return _recorded(cv2.filter2D(rgb, -1, shape / shape.sum()), rng)


def defocused(rgb: Image, dish: Dish | None, rng: Generator, share: float = 0.03) -> Image:
    """Each point becomes a disc, `share` of the dish wide: 3% is 2.7 mm of a 90 mm dish."""
    radius = share * Shot.of(rgb, dish).across / 2
    steps = np.arange(-int(radius) - 1, int(radius) + 2)
    return _smeared(rgb, np.clip(radius + 0.5 - np.hypot(steps, steps[:, None]), 0, 1), rng)


def shaken(rgb: Image, dish: Dish | None, rng: Generator, share: float = 0.05) -> Image:
    """Each point becomes a line in any direction, `share` of the dish long."""
    reach, turn = share * Shot.of(rgb, dish).across / 2, rng.uniform(0, np.pi)
    steps = np.arange(-int(reach) - 1, int(reach) + 2)
    places = (steps + 1j * steps[:, None]) * np.exp(1j * turn)
    line = np.clip(1 - abs(places.imag), 0, 1) * np.clip(reach + 0.5 - abs(places.real), 0, 1)
    return _smeared(rgb, line, rng)


def _on_dish(channel: np.ndarray, dish: Dish | None) -> np.ndarray:
    return channel[dish.mask(*channel.shape[::-1])] if dish else channel


def darkened(rgb: Image, dish: Dish | None, rng: Generator) -> Image:
    """Dimmed until the dish's median is 20 of 255."""
    middle = np.median(_on_dish(rgb[::4, ::4].max(axis=2), dish))
    return _recorded(rgb * np.float32(min(1, 20 / max(middle, 1))), rng)


def overexposed(rgb: Image, dish: Dish | None, rng: Generator) -> Image:
    """Brightened until the dish's median lightness would be 330, where 255 is white."""
    middle = np.median(_on_dish(cv2.cvtColor(rgb[::4, ::4], cv2.COLOR_RGB2GRAY), dish))
    return _recorded(rgb * np.float32(330 / max(middle, 1)), rng)


def scaled(rgb: Image, dish: Dish | None, rng: Generator, gain: float) -> Image:
    return _recorded(rgb * np.float32(gain), rng)


SPOILERS: dict[str, tuple[Flaw, Spoiler]] = {
    "defocus 3%": ("blurred", defocused),
    "defocus 2%": ("blurred", partial(defocused, share=0.02)),
    "shake 5%": ("blurred", shaken),
    "shake 3%": ("blurred", partial(shaken, share=0.03)),
    "dimmed to 20": ("dark", darkened),
    "levels x0.15": ("dark", partial(scaled, gain=0.15)),
    "raised to 330": ("blown_out", overexposed),
    "levels x3": ("blown_out", partial(scaled, gain=3)),
}


def report(title: str, photos: Iterable[tuple[str, Image]], every: int) -> None:
    """Spoils one photo in `every`. The dish is found afresh in each spoilt copy."""
    rng = np.random.default_rng(0)
    flagged, times = {}, []
    caught: dict[str, list[bool]] = {name: [] for name in SPOILERS}
    for index, (name, rgb) in enumerate(photos):
        dish = find_dish(rgb)
        start = time.process_time()
        found = flaws(rgb, dish)
        times.append(1000 * (time.process_time() - start))
        if found:
            flagged[name] = found
        if index % every == 0:
            for harm, (flaw, spoil) in SPOILERS.items():
                copy = spoil(rgb, dish, rng)
                caught[harm].append(flaw in flaws(copy, find_dish(copy)))
    print(
        f"{title}: {len(flagged)}/{len(times)} flagged, median {np.median(times):.1f} ms", flagged
    )
    print("   ", ", ".join(f"{harm} {sum(hits)}/{len(hits)}" for harm, hits in caught.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plates", type=Path, default=os.environ.get("PETRI_REAL_PLATES"))
    parser.add_argument("--only", action="append", choices=("drawn", "real"))
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    wanted = arguments.only or ("drawn", "real")
    if "drawn" in wanted:
        drawn = ((str(n), draw_look(n, look_of(n), 800, 600).rgb) for n in range(600))
        report("drawn plates", drawn, every=6)
    if "real" in wanted and arguments.plates:
        photos = list(real_photos(arguments.plates))
        for group in dict.fromkeys(photo.group for photo in photos):
            paths = [photo.path for photo in photos if photo.group == group]
            decoded = ((path.name, decode(path.read_bytes(), FINDING_SIDE).rgb) for path in paths)
            report(group, decoded, every=2)


if __name__ == "__main__":
    main()
