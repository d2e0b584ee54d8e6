"""Measures the same-dish check on drawn plates, on real plates and at 50,000 photos.

python -m benchmarks.same_dish real|retaken|rigs|drawn|scale [--plates FOLDER] [--new N]

Drawn plates and their signatures are kept in `--cache`, so a stopped run carries on.
"""

import argparse
import csv
import os
import resource
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from petri_core.checks import same_dish_shortlist
from petri_core.checks.same_dish import SIZE, VERSION, find_matches, signature
from petri_core.intake.decode import decode
from petri_core.models.bundle import Finder, Recipe
from petri_core.prepare import geometric
from petri_core.prepare.photo import FINDING_SIDE, Preparer
from petri_core.prepare.recipes import GREY, Image, apply_recipe
from petri_core.synthetic import scene
from petri_core.synthetic.brush import ink, rotation
from petri_core.synthetic.dish import TopView, draw_dish
from petri_core.synthetic.growth import grow
from petri_core.synthetic.looks import CLEAR, LOOKS, Look

WIDTH, HEIGHT = 480, 400
BLANK = replace(LOOKS[6], name="blank", count=(0, 0))
RIGS = ("glare", "grid", "bench", "name", "specks")
DRAWN = 2000
STORED = 50_000
PERIOD = 5 * len(LOOKS)
ONE_DISH = {"test0h": "test0", "test0_crop": "test0", "H": "G"}
# Model-labelled: the same streaks or colonies, on another bench and in other light.
CORRECTED = {"staphylococcus_nutrients_agar_c": "staphylococcus_nutrients_agar_b", "B": "A"}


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


@dataclass(frozen=True)
class RealPhoto:
    path: Path
    group: str
    plate: str
    day: str


def real_photos(folder: Path, *, corrected: bool = True) -> Iterator[RealPhoto]:
    """Every whole-plate photo. One with no id is its own plate."""
    for name in ("ucerd-species", "soil-dilution-plates", "proteus-swarm-strains"):
        for row in csv.DictReader((folder / name / "plates.csv").read_text().splitlines()):
            plate = row.get("plate_id") or row["file"]
            plate = CORRECTED.get(plate, plate) if corrected else plate
            yield RealPhoto(folder / name / row["file"], name, plate, row.get("taken_on", ""))
    for path in sorted([*folder.glob("agar-sample/*.jpg"), *folder.glob("raw-*/**/*.jpg")]):
        name = path.relative_to(folder).parts[0]
        plate = ONE_DISH.get(path.stem, path.stem)
        plate = CORRECTED.get(plate, plate) if corrected else plate
        group = "raw-*" if name.startswith("raw-") else name
        if name == "raw-magnaporthe":  # one dish on three days
            yield RealPhoto(path, group, name, path.stem)
        else:
            yield RealPhoto(path, group, f"{name}/{plate}", "")


def prepared_real(photos: Sequence[RealPhoto], *, retake: bool = False) -> list[Image]:
    finder = Finder(version=geometric.VERSION)
    preparer = Preparer(finder, lambda name: b"")
    if retake:
        rng = np.random.default_rng(0)
        decoded = (decode(photo.path.read_bytes(), FINDING_SIDE).rgb for photo in photos)
        return [prepared(retaken(rgb, rng)) for rgb in decoded]
    recipe = Recipe(name="natural", size=SIZE, finder=finder)
    return [preparer.prepare(photo.path.read_bytes(), recipe).image for photo in photos]


def chained(matches: Sequence[tuple[int, int, float]], count: int) -> NDArray[np.intp]:
    """The group of each row."""
    ends = np.array([match[:2] for match in matches], int).reshape(-1, 2).T
    links = coo_array((np.ones(len(matches)), ends), shape=(count, count))
    return connected_components(links, directed=False)[1]


def groups_of(images: Sequence[Image], step: int | None = None) -> NDArray[np.intp]:
    """Match the photos in one night, or `step` of them a night."""
    signatures = np.array([signature(image) for image in images])
    step = step or len(images)
    matches = []
    for start in range(0, len(images), step):
        known = signatures[: start + step]
        new = range(start, len(known))
        matches += find_matches(known, new, lambda rows: np.array([images[row] for row in rows]))
    return chained(matches, len(images))


@dataclass(frozen=True)
class Tally:
    """Same-dish pairs as (joined, all), and plates as (in a group with another plate, all)."""

    one_sitting: tuple[int, int]
    other_days: tuple[int, int]
    wrong: tuple[int, int]


def tally(groups: Sequence[int], plates: Sequence[object], days: Sequence[str] = ()) -> Tally:
    rows, held = defaultdict(list), defaultdict(set)
    for row, plate in enumerate(plates):
        rows[plate].append(row)
        held[groups[row]].add(plate)
    joined: dict[bool, list[bool]] = {True: [], False: []}
    for one, other in (pair for same in rows.values() for pair in combinations(same, 2)):
        joined[not days or days[one] == days[other]].append(bool(groups[one] == groups[other]))
    wrong = {plate for mixed in held.values() if len(mixed) > 1 for plate in mixed}
    sitting, apart = ((sum(pairs), len(pairs)) for pairs in joined.values())
    return Tally(sitting, apart, (len(wrong), len(rows)))


def measure_real(folder: Path) -> None:
    photos = list(real_photos(folder))
    images = prepared_real(photos)
    names = np.array([photo.group for photo in photos])
    for name in dict.fromkeys(names):
        rows = np.flatnonzero(names == name)
        groups = groups_of([images[row] for row in rows])
        for corrected in (False, True):
            known = [p for p in real_photos(folder, corrected=corrected) if p.group == name]
            result = tally(groups, [p.plate for p in known], [p.day for p in known])
            print(name, "ids corrected" if corrected else "ids as given", result)
    plates, days = [photo.plate for photo in photos], [photo.day for photo in photos]
    print("all sets in one night", tally(groups_of(images), plates, days))
    order = np.random.default_rng(0).permutation(len(photos))
    groups = groups_of([images[row] for row in order], step=10)[np.argsort(order)]
    print("all sets, shuffled, 10 a night", tally(groups, plates, days))


def measure_retaken(folder: Path) -> None:
    photos = [photo for photo in real_photos(folder) if photo.group != "ucerd-species"]
    groups = groups_of(prepared_real(photos) + prepared_real(photos, retake=True))
    joined = groups[: len(photos)] == groups[len(photos) :]
    names = np.array([photo.group for photo in photos])
    for name in dict.fromkeys(names):
        print(name, f"{joined[names == name].sum()}/{(names == name).sum()} joined to their copy")
    print("plates in a wrong group", tally(groups, [photo.plate for photo in photos] * 2).wrong)


def measure_rigs(seed: int) -> None:
    for rig in RIGS:
        looks = [BLANK if plate % 2 else LOOKS[plate // 2 % len(LOOKS)] for plate in range(100)]
        images = [on_rig(rig, plate, look, seed=seed) for plate, look in enumerate(looks)]
        print(rig, "50 blanks alone", tally(groups_of(images[1::2]), range(50)).wrong)
        again = range(0, 40, 2)
        images += [on_rig(rig, plate, looks[plate], 1.0 + plate, seed) for plate in again]
        print(rig, "50 blank, 50 grown", tally(groups_of(images), [*range(100), *again]))


def drawn(folder: Path, plates: range, shot: int) -> Image:
    path = folder / f"{plates.start}-{plates.stop}-{shot}.npy"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(path, [photograph(plate, look_of(plate), shot) for plate in plates])
    return np.load(path, mmap_mode="r")


def measure_drawn(folder: Path, seed: int) -> None:
    plates = range(seed * DRAWN, (seed + 1) * DRAWN)
    first, again = drawn(folder, plates, 0), drawn(folder, plates[:300], 1)
    grown = np.array([look_of(plate) is not BLANK for plate in plates[:300]])
    for count in (500, DRAWN):
        groups = groups_of([*first[:count], *again])
        joined = groups[:300] == groups[count:]
        print(
            f"{count} plates: retakes joined, grown {joined[grown].sum()}/{grown.sum()},",
            f"blank {joined[~grown].sum()}/{(~grown).sum()}; plates in a wrong group",
            tally(groups, [*range(count), *range(300)]).wrong,
        )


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
    plates = range(seed * DRAWN, (seed + 1) * DRAWN)
    first, again = drawn(folder, plates, 0), drawn(folder, plates[:300], 1)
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("real", "retaken", "rigs", "drawn", "scale"))
    parser.add_argument("--plates", type=Path, default=os.environ.get("PETRI_REAL_PLATES"))
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "petri-drawn"))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--new", type=int, default=500, help="how many photos are new, for scale")
    parser.add_argument("--first-night", action="store_true", help="for scale")
    arguments = parser.parse_args()
    if arguments.what in ("real", "retaken") and arguments.plates is None:
        parser.error("name the folder of real plates with --plates")
    cv2.setNumThreads(1)
    {
        "real": lambda: measure_real(arguments.plates),
        "retaken": lambda: measure_retaken(arguments.plates),
        "rigs": lambda: measure_rigs(arguments.seed),
        "drawn": lambda: measure_drawn(arguments.cache, arguments.seed),
        "scale": lambda: measure_scale(
            arguments.cache, arguments.seed, arguments.new, first_night=arguments.first_night
        ),
    }[arguments.what]()


if __name__ == "__main__":
    main()
