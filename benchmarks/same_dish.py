"""Measures the same-dish check on drawn plates, on real plates and at 50,000 photos.

python -m benchmarks.same_dish real|retaken|rigs|drawn|scale [--plates FOLDER] [--new N]

Drawn plates and their signatures are kept in `--cache`, so a stopped run carries on.
"""

import argparse
import os
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from benchmarks.real_photos import RealPhoto, real_photos
from benchmarks.retakes import (
    BLANK,
    DRAWN,
    RIGS,
    drawn_twice,
    look_of,
    on_rig,
    prepared,
    retaken,
)
from benchmarks.same_dish_scale import measure_scale
from petri_core.checks.same_dish import SIZE, find_matches, signature
from petri_core.intake.decode import decode
from petri_core.models.bundle import Finder, Recipe
from petri_core.prepare import geometric
from petri_core.prepare.photo import FINDING_SIDE, Preparer
from petri_core.prepare.recipes import Image
from petri_core.synthetic.looks import LOOKS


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


def measure_drawn(folder: Path, seed: int) -> None:
    plates, first, again = drawn_twice(folder, seed)
    grown = np.array([look_of(plate) is not BLANK for plate in plates[:300]])
    for count in (500, DRAWN):
        groups = groups_of([*first[:count], *again])
        joined = groups[:300] == groups[count:]
        print(
            f"{count} plates: retakes joined, grown {joined[grown].sum()}/{grown.sum()},",
            f"blank {joined[~grown].sum()}/{(~grown).sum()}; plates in a wrong group",
            tally(groups, [*range(count), *range(300)]).wrong,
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
