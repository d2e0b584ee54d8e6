"""Wrong labels, calibration, review reasons and drift, for the default model.

python -m benchmarks.trust drawn
python -m benchmarks.trust proteus --plates FOLDER
"""

import argparse
import os
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks.scratch import save, scratch_lab
from petri_core.checks.quality import agar_colour
from petri_core.intake.decode import decode
from petri_core.intake.snapshot import freeze
from petri_core.lab import Lab
from petri_core.prepare.geometric import find_dish
from petri_core.promotion.registry import champion_model, find_model
from petri_core.promotion.store import load_bundle
from petri_core.review.drift import DriftWatch, Seen
from petri_core.scoring.local import predict
from petri_core.synthetic.looks import LOOKS, ROSE
from petri_core.synthetic.oddities import draw_blank, draw_mixed
from petri_core.synthetic.plates import CLASS_NAMES, draw_look, draw_plates
from petri_flows.night import retrain_now

Rows = list[dict[str, Any]]
random = np.random.default_rng(0)


def answers(lab: Lab, folder: Path, photos: Iterable[NDArray[np.uint8]]) -> Rows:
    paths = [save(rgb, folder.parent / "asked" / f"{n}.jpg") for n, rgb in enumerate(photos)]
    return asked(lab, paths)


def asked(lab: Lab, paths: list[Path]) -> Rows:
    rows = list(predict(lab, paths))
    for row in rows:
        rgb = decode(Path(row["file"]).read_bytes()).rgb
        row["seen"] = Seen(row["label"], agar_colour(rgb, find_dish(rgb)), row["novelty"])
    return rows


def flagged(rows: Rows, reason: str = "") -> str:
    count = sum(row["needs_review"] and reason in row["review_reason"] for row in rows)
    return f"{count} of {len(rows)}"


def alarms(lab: Lab, rows: Rows, size: int) -> str:
    watch = DriftWatch(lab, champion_model(lab, "classify"))
    batches = (
        [rows[n]["seen"] for n in random.choice(len(rows), size, replace=size > len(rows))]
        for _ in range(100)
    )
    count = sum(bool(watch.warnings(batch)) for batch in batches)
    return f"{count} of 100 batches of {size}"


def other_camera(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Darker, bluer and softer."""
    shifted = np.clip((rgb / 255) ** 1.25 * 255 * (0.9, 1, 1.15), 0, 255).astype(np.uint8)
    return cv2.GaussianBlur(shifted, (0, 0), 1.3)


def drawn(classes: int, count: int) -> None:
    print(f"\n{count} drawn plates of {classes} classes")
    with scratch_lab() as (lab, bucket):
        for number, plate in enumerate(draw_plates(count, classes, seed=31)):
            save(plate.rgb, bucket / "labelled" / plate.label / f"{number}.jpg")
        print(*retrain_now(lab, "classify", ["dinov2-probe"]).notes, sep="\n")
        unseen = list(draw_plates(500, classes, seed=32))
        rows = answers(lab, bucket, (plate.rgb for plate in unseen))
        right = np.array([r["label"] == p.label for r, p in zip(rows, unseen, strict=True)])
        passed = np.array([not row["needs_review"] for row in rows])
        gap = (right - [row["confidence"] for row in rows])[
            np.argsort([r["confidence"] for r in rows])
        ]
        error = np.mean([abs(part.mean()) for part in np.array_split(gap, 10)])
        print(f"500 unseen plates: {right.mean():.1%} right; calibration error {error:.3f}")
        print(f"  unreviewed: {passed.mean():.1%}, of which right: {right[passed].mean():.1%}")
        print(f"  unfamiliar: {flagged(rows, 'unfamiliar')}")
        blank = answers(lab, bucket, (draw_blank(n, n % 4) for n in range(100)))
        pairs = [(a, b) for a in range(4) for b in range(4) if a != b]
        mixed = answers(lab, bucket, (draw_mixed(n, *pairs[n % 12]) for n in range(96)))
        print(f"To review: empty {flagged(blank)}, mixed {flagged(mixed)}")
        looks = (replace(LOOKS[CLASS_NAMES.index(p.label)], agars=(ROSE,)) for p in unseen[:100])
        medium = answers(
            lab, bucket, (draw_look(n, look, 640, 480).rgb for n, look in enumerate(looks))
        )
        print(f"Drift, unchanged: {alarms(lab, rows, 20)}; {alarms(lab, rows, 100)}")
        print(f"Drift, a new medium: {alarms(lab, medium, 50)}")
        flips(lab, bucket, classes)


def flips(lab: Lab, bucket: Path, classes: int) -> None:
    learnt = freeze(lab, "classify").part("train", "validation")
    flipped = {
        learnt[n].sha256: random.choice([c for c in CLASS_NAMES[:classes] if c != learnt[n].label])
        for n in random.permutation(len(learnt))[: round(0.05 * len(learnt))]
    }
    rows = "".join(f"-,{label},{sha256}\n" for sha256, label in flipped.items())
    (bucket / "labelled" / "flips.csv").write_text(f"file,label,sha256\n{rows}")
    retrain_now(lab, "classify", ["dinov2-probe"])
    shown = load_bundle(lab, find_model(lab, "dinov2-probe-v2")).manifest.training["suspects"]
    caught = len(flipped.keys() & {sha256 for sha256, *_ in shown})
    print(
        f"Flipped labels: {caught} of {len(flipped)} among the {len(shown)} shown, of {len(learnt)}"
    )


def proteus(plates: Path) -> None:
    files = sorted(plates.glob("proteus-swarm-strains/*/*.jpg"))
    for date in sorted({file.name.split("_")[2] for file in files}):
        with scratch_lab() as (lab, bucket):
            for file in (file for file in files if date not in file.name):
                (bucket / "labelled" / file.parent.name).mkdir(exist_ok=True)
                shutil.copyfile(file, bucket / "labelled" / file.parent.name / file.name)
            retrain_now(lab, "classify", ["dinov2-probe"])
            unseen = [file for file in files if date in file.name]
            rows, raw = asked(lab, unseen), asked(lab, sorted(plates.glob("raw-*")))
            camera = answers(
                lab, bucket, (other_camera(decode(f.read_bytes()).rgb) for f in unseen)
            )
            print(
                f"Without {date}: unfamiliar of that date {flagged(rows, 'unfamiliar')}, "
                f"of raw-* {flagged(raw, 'unfamiliar')}; "
                f"drift on that date {alarms(lab, rows, 24)}, "
                f"through another camera {alarms(lab, camera, 24)}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("set", choices=["drawn", "proteus"])
    parser.add_argument("--plates", type=Path, default=os.environ.get("PETRI_REAL_PLATES"))
    options = parser.parse_args()
    if options.set == "drawn":
        drawn(4, 150)
        drawn(16, 1000)
    elif options.plates:
        proteus(options.plates)
    else:
        parser.error("proteus needs --plates")


if __name__ == "__main__":
    main()
