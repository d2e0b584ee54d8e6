"""Plates photographed more than once: drawn afresh, on a fixed rig, or from a real photo."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from petri_core.checks.same_dish import SIZE
from petri_core.prepare import geometric
from petri_core.prepare.recipes import Image, apply_recipe
from petri_core.synthetic import scene
from petri_core.synthetic.brush import ink, rotation
from petri_core.synthetic.dish import TopView, draw_dish
from petri_core.synthetic.growth import grow
from petri_core.synthetic.looks import CLEAR, LOOKS, Look

WIDTH, HEIGHT = 480, 400
BLANK = replace(LOOKS[6], name="blank", count=(0, 0))
RIGS = ("glare", "grid", "bench", "name", "specks")
DRAWN = 2000


def prepared(rgb: Image) -> Image:
    return apply_recipe("natural", rgb, geometric.find_dish(rgb), SIZE)


def resaved(rgb: Image, quality: int) -> Image:
    _, jpeg = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8)


def photograph(plate: int, look: Look, shot: int = 0) -> Image:
    """Each shot of a plate has its own turn, tilt, distance, bench, light and glare."""
    square = plate % 10 == 9
    rng = np.random.default_rng([plate, shot, 1])
    pose = scene.choose_pose(WIDTH, HEIGHT, square=square, rng=rng)
    dish = draw_dish(look, 340, square=square, rng=np.random.default_rng(plate))
    rgb = scene.draw_bench(WIDTH, HEIGHT, rng)
    scene.set_down(rgb, dish, pose, rng)
    scene.expose(rgb, pose, rng)
    return prepared(resaved(rgb, 80))


def on_rig(rig: str, plate: int, look: Look, turn: float = 0.0, seed: int = 0) -> Image:
    """Plates of one rig share their rim, agar, light, glare and place, to within 2 px.

    A "grid", a grainy "bench" or colony-like "specks" show through clear agar. On the "name" rig
    every plate bears the same word, stroke for stroke, and is set down at any angle.
    """
    fixed = np.random.default_rng([RIGS.index(rig), seed])
    own = np.random.default_rng([plate, round(1000 * turn), 2])
    dish = draw_dish(replace(BLANK, agars=(CLEAR,)), 340, square=False, rng=fixed)
    rgb = np.full((HEIGHT, WIDTH, 3), 60, np.uint8)
    if rig == "grid":
        rgb[::31] = rgb[1::31] = rgb[:, ::31] = rgb[:, 1::31] = 170
    if rig == "bench":
        grain = fixed.normal(70, 18, (HEIGHT // 6, WIDTH // 6)).clip(0, 255).astype(np.uint8)
        rgb[:] = cv2.resize(grain, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)[..., None]
    if rig == "specks":
        for x, y in fixed.integers(0, (WIDTH, HEIGHT), (90, 2)).tolist():
            cv2.circle(rgb, (x, y), 2, (150, 150, 150), -1, cv2.LINE_AA)
    if rig == "name":
        pixels = dish.canvas.pixels
        cv2.putText(pixels, "E. coli K12", (80, 130), 6, 1.2, (20, 20, 60, 255), 2, cv2.LINE_AA)
        turn += np.random.default_rng(plate).uniform(0, 2 * np.pi)
    colonies = grow(dish.canvas, look, ink(CLEAR.colour, 0.5), np.random.default_rng(plate))
    tilt = np.eye(3)
    tilt[:2, :2] = rotation(turn)
    pose = scene.Pose(np.array([WIDTH, HEIGHT]) / 2 + own.uniform(-2, 2, 2), 175, tilt)
    scene.set_down(rgb, TopView(dish.canvas, dish.outline, colonies), pose, fixed)
    lit = rgb.astype(np.float32)
    for x, y in fixed.uniform(-95, 95, (3, 2)) + np.array([WIDTH, HEIGHT]) / 2:
        across, down = np.arange(WIDTH) - x, np.arange(HEIGHT)[:, None] - y
        lit += 110 * np.exp(-((across / 14) ** 2) - (down / 6) ** 2)[..., None]
    lit += 2 * own.standard_normal(lit.shape, np.float32)
    return prepared(resaved(lit.clip(0, 255).astype(np.uint8), 88))


def look_of(plate: int) -> Look:
    """One plate in five is blank."""
    return BLANK if plate % 5 == 4 else LOOKS[plate // 5 % len(LOOKS)]


def retaken(rgb: Image, rng: np.random.Generator) -> Image:
    """A real photo turned, moved, tilted a little, relit, noisier and resaved."""
    height, width = rgb.shape[:2]
    side = round(1.1 * max(height, width))
    view = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 360), 0.95)
    view[:, 2] += (side - np.array([width, height])) / 2 + rng.uniform(-0.03, 0.03, 2) * side
    view[0] *= rng.uniform(0.92, 1)
    moved = cv2.warpAffine(rgb, view, (side, side), borderValue=np.median(rgb[0], axis=0).tolist())
    light = (rng.uniform(0.6, 1.1, (2, 2, 1)) * rng.uniform(0.9, 1.05, 3)).astype(np.float32)
    lit = (moved / np.float32(255)) ** rng.uniform(0.8, 1.25) * cv2.resize(light, (side, side))
    noisy = 255 * lit + 2 * rng.standard_normal(lit.shape, np.float32)
    return resaved(noisy.clip(0, 255).astype(np.uint8), 70)


def drawn_twice(folder: Path, seed: int) -> tuple[range, Image, Image]:
    """`DRAWN` plates, a photo of each, and a second one of the first 300. `folder` keeps them."""
    plates = range(seed * DRAWN, (seed + 1) * DRAWN)
    return plates, _drawn(folder, plates, 0), _drawn(folder, plates[:300], 1)


def _drawn(folder: Path, plates: range, shot: int) -> Image:
    path = folder / f"{plates.start}-{plates.stop}-{shot}.npy"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(path, [photograph(plate, look_of(plate), shot) for plate in plates])
    return np.load(path, mmap_mode="r")
