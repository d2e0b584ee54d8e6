"""Count marked plates with the starter, a retrained counter and OpenCFU, as a user would.

python -m benchmarks.counting FOLDER [--no-retraining]

FOLDER holds photos, their labels as for `colonies/`, and `counts.csv` (file,count; a blank count
is an uncountable plate).
"""

import argparse
import csv
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmarks.scratch import scratch_lab
from petri_core.counting.counts import count_error
from petri_core.progress import cores

OPENCFU_SIDE = 1200
OPENCFU_OPTIONS = ("-d", "bil", "-t", "5", "-r", "4", "-R", "30")
Counts = dict[Path, int | None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-retraining", action="store_true")
    options = parser.parse_args()
    with (options.folder / "counts.csv").open(newline="") as sheet:
        truths = {
            (options.folder / row["file"]).resolve(): int(row["count"]) if row["count"] else None
            for row in csv.DictReader(sheet)
        }
    countable = [photo for photo, truth in truths.items() if truth is not None]
    print(f"{len(countable)} countable plates of {len(truths)}, on {cores()} cores")
    print(f"{'':12}{'mean error':>12}{'median %':>10}{'s a plate':>11}  uncountable plates")

    with scratch_lab() as (_, bucket):
        report("OpenCFU", truths, *with_opencfu(list(truths), bucket.parent))
        started = time.perf_counter()
        petri("count", countable[0], "--json")
        one = time.perf_counter() - started
        rows = json.loads(petri("count", *truths, "--json"))
        whole = time.perf_counter() - started - one
        answers = {photo: row["count"] for photo, row in zip(truths, rows, strict=True)}
        report("starter", truths, answers, whole)
        further = (whole - one) / max(1, len(truths) - 1)
        print(f"That includes starting petri; each further plate takes {further:.2f} s.")
        report_review(truths, rows)
        if not options.no_retraining:
            petri("add", "colonies", options.folder)
            folds = "--task", "count", "--model", "density", "--folds", 4, "--repeats", 1
            (row,) = json.loads(petri("crossval", *folds, "--json"))
            print(f"{'retrained':12}{row['mean']:12.2f}  ({row['seconds_a_fit']:.0f} s a fold)")


def petri(*arguments: object) -> str:
    command = [sys.executable, "-m", "petri_cli", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def with_opencfu(photos: list[Path], scratch: Path) -> tuple[Counts, float]:
    """The counts, and the seconds for all of them with a plate to each core, without reducing."""
    if not (program := shutil.which("opencfu")):
        sys.exit("Install OpenCFU to compare with: apt install opencfu")
    reduced = [scratch / f"{number}.png" for number in range(len(photos))]
    for photo, small in zip(photos, reduced, strict=True):
        image = ImageOps.exif_transpose(Image.open(photo)).convert("RGB")
        image.thumbnail((OPENCFU_SIDE, OPENCFU_SIDE))
        image.save(small, compress_level=1)

    def count(path: Path) -> int:
        table = subprocess.check_output(
            [program, "-i", path, *OPENCFU_OPTIONS],
            cwd=Path(program).parents[1] / "share/opencfu",  # where its classifiers are
            text=True,
        )
        return sum(line.startswith("1,") for line in table.splitlines())

    started = time.perf_counter()
    with ThreadPoolExecutor(cores()) as pool:
        counts: Counts = dict(zip(photos, pool.map(count, reduced), strict=True))
    return counts, time.perf_counter() - started


def report(name: str, truths: Counts, answers: Counts, seconds: float) -> None:
    known = {photo: truth for photo, truth in truths.items() if truth is not None}
    errors = np.array([count_error(truth, answers[photo]) for photo, truth in known.items()])
    relative = 100 * np.median(errors / np.maximum(list(known.values()), 1))
    rest = [
        str(answers[p] if answers[p] is not None else "too many") for p in truths if p not in known
    ]
    each = seconds / len(truths)
    print(f"{name:12}{errors.mean():12.2f}{relative:10.1f}{each:11.2f}  {', '.join(rest)}")


def report_review(truths: Counts, rows: list[dict[str, Any]]) -> None:
    for flagged, name in ((True, "unsure"), (False, "not unsure")):
        errors = [
            count_error(truth, row["count"])
            for truth, row in zip(truths.values(), rows, strict=True)
            if truth is not None and ("unsure" in (row["review_reason"] or "")) == flagged
        ]
        if errors:
            print(f"{len(errors)} plates are {name}, with a mean error of {np.mean(errors):.2f}.")


if __name__ == "__main__":
    main()
