"""Nights of the default model for a processor, and the commands of the day after, by size."""

import os
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from itertools import pairwise
from unittest.mock import patch

from benchmarks.speed.clock import Run, faster, note, petri, within
from benchmarks.speed.labs import SMALL, drawn, lab_of, upload
from petri_core.lab import Lab

CLASSES, PAPERS_SIZE, MOST_GIGABYTES = 16, 4695, 4

Runs = Iterator[tuple[str, Run]]


def nights(
    lab: Lab, plates: int, size: tuple[int, int] = SMALL, run: Callable[[str], Run] = petri
) -> Runs:
    """`run` is given `retrain` or `score`."""
    upload(lab, "labelled", drawn(plates, CLASSES, 1, size))
    yield "first night", run("retrain")
    yield "nothing new", run("retrain")
    upload(lab, "labelled", drawn(max(1, round(plates / 100)), 4, 2, size))
    yield "1% new", run("retrain")
    upload(lab, "unlabelled", drawn(plates // 10, 4, 3, size))
    yield "scoring a tenth as many", run("score")


def the_day_after(lab: Lab, plates: int) -> Runs:
    upload(lab, "labelled", drawn(max(1, round(plates / 100)), 4, 4))
    with patch.dict(os.environ, PETRI_REPORT="true"):
        yield "1% new, with the report", petri("retrain")
    ((key, photo),) = drawn(1, 1, 3).items()
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "status": [],
            "predict": [photo],
            "count": [photo],
            "crop": [photo, "--out", folder],
            "explain": [photo, "--out", folder],
            "add unlabelled": [*drawn(1, 1, 5).values()],
            "correct": [f"unlabelled/{key}", photo.parent.name],
            "export review": ["--out", f"{folder}/review.xlsx"],
            "export labels": ["--out", f"{folder}/labels.csv"],
            "tidy": [],
            "backup": [f"{folder}/backup"],
        }
        for command, arguments in commands.items():
            yield f"petri {command}", petri(*command.split(), *arguments)


def shown(title: str, runs: Runs) -> dict[str, float]:
    """Prints each as it ends, and returns their seconds."""
    seconds = {}
    for work, run in runs:
        over = "  MISSED" * (run.gigabytes >= MOST_GIGABYTES)
        note(f"{title}: {work}", f"{run.seconds:9.1f} s, {run.gigabytes:.2f} GB{over}")
        seconds[work] = run.seconds
    return seconds


def measure(options: Namespace) -> None:
    for set_up in options.set_up:
        by_size = {}
        for plates in sorted(options.plates):
            with lab_of(set_up) as lab:
                title = f"{plates:,} plates, {set_up}"
                by_size[plates] = shown(title, nights(lab, plates))
                by_size[plates] |= shown(title, the_day_after(lab, plates))
        for fewer, more in pairwise(by_size):
            for work in by_size[more]:
                times = by_size[more][work], by_size[fewer][work]
                within(f"{more:,} beside {fewer:,}: {work}", *times, round(1.1 * more / fewer, 1))
        if seconds := by_size.get(PAPERS_SIZE):
            # A run with nothing to do is little but the start of Python and Prefect.
            times = (seconds[work] - seconds["nothing new"] for work in ("1% new", "first night"))
            faster(f"1% new beside the first night, {set_up}", *times, 20)
