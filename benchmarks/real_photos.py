"""The real whole-plate photos, and which of them show one dish."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ONE_DISH = {"test0h": "test0", "test0_crop": "test0", "H": "G"}
# Model-labelled: the same streaks or colonies, on another bench and in other light.
CORRECTED = {"staphylococcus_nutrients_agar_c": "staphylococcus_nutrients_agar_b", "B": "A"}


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
