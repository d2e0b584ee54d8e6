"""Nights of the default model for a processor, through the command, at several sizes."""

from argparse import Namespace
from itertools import pairwise

from benchmarks.speed.clock import Run, faster, note, petri, within
from benchmarks.speed.labs import drawn, lab_of, upload

CLASSES, PAPERS_SIZE, MOST_GIGABYTES = 16, 4695, 4


def nights(set_up: str, plates: int) -> dict[str, Run]:
    with lab_of(set_up) as lab:
        upload(lab, "labelled", drawn(plates, CLASSES, 1))
        runs = {"first night": petri("retrain"), "nothing new": petri("retrain")}
        upload(lab, "labelled", drawn(max(1, round(plates / 100)), 4, 2))
        runs["1% new"] = petri("retrain")
        upload(lab, "unlabelled", drawn(plates // 10, 4, 3))
        runs["scoring 10% as many"] = petri("score")
    for work, run in runs.items():
        over = "  MISSED" * (run.gigabytes >= MOST_GIGABYTES)
        note(
            f"{plates:,} plates, {set_up}: {work}",
            f"{run.seconds:9.1f} s, {run.gigabytes:.2f} GB{over}",
        )
    return runs


def measure(options: Namespace) -> None:
    for set_up in options.set_up:
        by_size = {plates: nights(set_up, plates) for plates in sorted(options.plates)}
        for fewer, more in pairwise(by_size):
            for work in by_size[more]:
                times = by_size[more][work].seconds, by_size[fewer][work].seconds
                within(f"{more:,} beside {fewer:,}: {work}", *times, round(1.1 * more / fewer, 1))
        if runs := by_size.get(PAPERS_SIZE):
            # A run with nothing to do is little but the start of Python and Prefect.
            start = runs["nothing new"].seconds
            times = (runs[work].seconds - start for work in ("1% new", "first night"))
            faster(f"1% new beside the first night, {set_up}", *times, 20)
