"""Measures the geometric dish finder on drawn plates, real plates and altered real plates.

python -m benchmarks.dish_finder [--plates FOLDER] [--seed N]
"""

import argparse
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from benchmarks.retakes import resaved
from petri_core.prepare.geometric import find_dish
from petri_core.prepare.recipes import Image, apply_recipe
from petri_core.synthetic.plates import CLASS_NAMES, draw_empty_bench, draw_plate
from tests.prepare.real_dishes import KnownDish, colonies_kept, read_photo, real_dishes

WIDTH, HEIGHT = 800, 600


def set_down(
    known: KnownDish,
    bench: Image,
    rng: Generator,
    at: tuple[float, float],
    span: float,
    tilt: float,
) -> KnownDish:
    """The dish alone, turned and tilted (degrees), centred on `at` and `span` of the frame high."""
    low, high = known.outline.min(axis=0), known.outline.max(axis=0)
    shrink = min(1, span * HEIGHT / (high - low).max())
    photo = cv2.resize(known.rgb, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    mask = cv2.resize(known.mask(0.985).astype(np.float32), photo.shape[1::-1])
    centre, radius = (low + high) / 2 * shrink, (high - low).max() / 2 * shrink

    def turn() -> np.ndarray:
        return np.vstack([cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1), (0, 0, 1)])

    lean = np.radians(tilt)
    to_unit = np.array([[1, 0, -centre[0]], [0, 1, -centre[1]], [0, 0, radius]])
    camera = np.array([[1, 0, 0], [0, np.cos(lean), 0], [0, np.sin(lean) / 5, 1]])
    half = span * HEIGHT / 2
    to_frame = np.array([[half, 0, at[0] * WIDTH], [0, half, at[1] * HEIGHT], [0, 0, 1]])
    view = to_frame @ turn() @ camera @ turn() @ to_unit
    cover = cv2.warpPerspective(mask, view, (WIDTH, HEIGHT))
    rgb = cv2.blendLinear(
        cv2.warpPerspective(photo, view, (WIDTH, HEIGHT)), bench, cover, 1 - cover
    )
    outline = cv2.perspectiveTransform(known.outline[None] * shrink, view)[0]
    return KnownDish(known.name, np.asarray(rgb, np.uint8), outline)


def bench(rng: Generator) -> Image:
    return draw_empty_bench(int(rng.integers(2**31)), width=WIDTH, height=HEIGHT)


def turned(known: KnownDish, rng: Generator) -> KnownDish:
    height, width = known.rgb.shape[:2]
    view = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 360), 0.85)
    fill = np.median(known.rgb[0], axis=0).tolist()
    rgb = cv2.warpAffine(known.rgb, view, (width, height), borderValue=fill)
    return KnownDish(known.name, rgb.astype(np.uint8), cv2.transform(known.outline[None], view)[0])


def padded(known: KnownDish, rng: Generator) -> KnownDish:
    top, bottom, left, right = rng.integers(0, min(known.rgb.shape[:2]) * 0.6, 4).tolist()
    fill = [int(rng.choice([0, 128, 255]))] * 3
    rgb = cv2.copyMakeBorder(known.rgb, top, bottom, left, right, cv2.BORDER_CONSTANT, value=fill)
    return KnownDish(known.name, rgb.astype(np.uint8), known.outline + np.array([left, top]))


def shrunk(known: KnownDish, rng: Generator) -> KnownDish:
    scale = rng.uniform(128, 256) / min(known.rgb.shape[:2])
    rgb = cv2.resize(known.rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return KnownDish(known.name, rgb.astype(np.uint8), known.outline * scale)


def relit(known: KnownDish, rng: Generator) -> KnownDish:
    """Uneven coloured light, soft focus, sensor noise and a coarse JPEG."""
    light = rng.uniform(0.35, 1.2, (2, 2, 1)) * rng.uniform(0.8, 1.1, 3)
    light = cv2.resize(light.astype(np.float32), known.rgb.shape[1::-1])
    lit = (known.rgb / np.float32(255)) ** rng.uniform(0.7, 1.5) * light * 255
    soft = cv2.GaussianBlur(lit, (0, 0), rng.uniform(0.5, 3))
    noisy = np.clip(soft + 4 * rng.standard_normal(soft.shape, np.float32), 0, 255).astype(np.uint8)
    return KnownDish(known.name, resaved(noisy, 50), known.outline)


def recropped(known: KnownDish, cuts: Iterable[float]) -> KnownDish:
    """Cut shares of the dish's box off its left, top, right and bottom."""
    low, high = known.outline.min(axis=0), known.outline.max(axis=0)
    near, far = np.reshape(list(cuts), (2, 2)) * (high - low)
    (x0, y0), (x1, y1) = np.maximum([low + near, high - far], 0).astype(int)
    return KnownDish(known.name, known.rgb[y0:y1, x0:x1], known.outline - np.array([x0, y0]))


def cut_by_frame(known: KnownDish, rng: Generator) -> KnownDish:
    return recropped(known, rng.permutation([rng.uniform(0.1, 0.3), rng.uniform(0, 0.1), -1, -1]))


def overfilling(known: KnownDish, rng: Generator) -> KnownDish:
    return recropped(known, rng.uniform(0, 0.08, 4))


def tilted(known: KnownDish, rng: Generator) -> KnownDish:
    return set_down(known, bench(rng), rng, (0.5, 0.5), rng.uniform(0.6, 0.9), rng.uniform(25, 50))


def small_in_frame(known: KnownDish, rng: Generator) -> KnownDish:
    at = rng.uniform(0.2, 0.8), rng.uniform(0.25, 0.75)
    return set_down(known, bench(rng), rng, at, rng.uniform(0.2, 0.4), rng.uniform(0, 20))


def beside_others(known: KnownDish, rng: Generator) -> KnownDish:
    rgb, span = bench(rng), rng.uniform(0.6, 0.75)
    for side in (-1, 1):
        at = 0.5 + side * span * 0.8, rng.uniform(0.1, 0.9)
        rgb = set_down(known, rgb, rng, at, span, 0).rgb
    return set_down(known, rgb, rng, (0.5, 0.5), span, 0)


def hand_held(known: KnownDish, rng: Generator) -> KnownDish:
    """A palm behind the dish, and a thumb and three fingers over its rim."""
    rgb, span, wrist = bench(rng), rng.uniform(0.55, 0.85), rng.uniform(0, 360)
    skin = (np.array([225, 175, 145]) * rng.uniform(0.4, 1)).tolist()

    def limb(image: Image, angle: float, out: float, size: tuple[float, float]) -> None:
        radius = span * HEIGHT / 2
        at = complex(WIDTH, HEIGHT) / 2 + out * radius * np.exp(1j * np.radians(angle))
        cv2.ellipse(
            image, ((at.real, at.imag), (size[0] * radius, size[1] * radius), angle), skin, -1
        )

    limb(rgb, wrist, 1.1, (2.6, 1.7))
    held = set_down(known, rgb, rng, (0.5, 0.5), span, rng.uniform(0, 30))
    for angle in (-70, 70, 98, 126):
        limb(held.rgb, wrist + angle, 1.15, (0.7, 0.38))
    return held


ALTERATIONS: list[Callable[[KnownDish, Generator], KnownDish]] = [
    turned, padded, shrunk, relit, cut_by_frame, overfilling,
    tilted, small_in_frame, beside_others, hand_held,
]  # fmt: skip


def report(title: str, photos: Iterable[KnownDish]) -> None:
    results = [
        (known.is_whole_in(dish := find_dish(known.rgb)), known.iou(dish)) for known in photos
    ]
    whole, iou = np.array(results).T
    print(f"{title:24} whole {whole.sum():3.0f}/{len(whole):<3}  mean IoU {iou.mean():.3f}")


def report_false_finds(title: str, photos: Iterable[Image]) -> None:
    found = [find_dish(rgb) is not None for rgb in photos]
    print(f"{title:24} a dish reported in {sum(found)}/{len(found)}")


def report_times(photos: list[KnownDish]) -> None:
    times = defaultdict(list)
    for known in photos:
        dish = find_dish(known.rgb)
        for name, step in {
            "find_dish": partial(find_dish, known.rgb),
            "natural": partial(apply_recipe, "natural", known.rgb, dish, 320),
            "paper": partial(apply_recipe, "paper", known.rgb, dish, 320),
        }.items():
            start = time.process_time()
            step()
            times[name].append(1000 * (time.process_time() - start))
    for name, spent in times.items():
        print(f"{name:24} median {np.median(spent):.1f} ms, slowest {max(spent):.1f} ms of CPU")


def drawn_plates(seed: int, count: int, **size: int) -> Iterable[KnownDish]:
    for index in range(count):
        plate = draw_plate(seed * count + index, index % len(CLASS_NAMES), **size)
        yield KnownDish(plate.label, plate.rgb, plate.outline)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plates", type=Path, default=os.environ.get("PETRI_REAL_PLATES"))
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    rng = np.random.default_rng(arguments.seed)

    report("drawn plates", drawn_plates(arguments.seed, 480))
    report_false_finds("drawn benches", (bench(rng) for _ in range(200)))
    report_times(list(drawn_plates(arguments.seed, 48, width=1000, height=750)))
    if arguments.plates is None:
        return
    sets = defaultdict(list)
    for known in real_dishes(arguments.plates):
        sets[known.name.split("/")[0]].append(known)
    for name, photos in sets.items():
        report(name, photos)
    kept = colonies_kept(arguments.plates / "agar-sample")
    print(f"{'AGAR colonies':24} wholly inside {sum(kept)}/{len(kept)}")
    for name, pattern in (("colony-tiles", "*.jpg"), ("microbia-segments", "*.png")):
        report_false_finds(name, map(read_photo, sorted((arguments.plates / name).rglob(pattern))))
    # The large sets repeat a few dishes, and would drown out the varied small ones.
    sample = [known for photos in sets.values() for known in photos[:: max(1, len(photos) // 14)]]
    for alter in ALTERATIONS:
        report(alter.__name__.replace("_", " "), (alter(known, rng) for known in sample))


if __name__ == "__main__":
    main()
