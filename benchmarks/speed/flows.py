"""Nights as Prefect runs, from the click to the last state, beside the same as commands."""

from argparse import Namespace
from functools import partial

from benchmarks.speed.clock import Run, note, timed
from benchmarks.speed.labs import cluster, lab_of
from benchmarks.speed.nights import nights

PLATES = 470


def measure(options: Namespace) -> None:
    with lab_of("served") as lab:
        commands = dict(nights(lab, PLATES))
    with lab_of("served") as lab, cluster() as prefect:
        prefect.boot()

        def as_flow(name: str) -> Run:
            return Run(timed(partial(prefect.api.run, name)), gigabytes=0)

        for work, run in nights(lab, PLATES, run=as_flow):
            beside = f"as a command, {commands[work].seconds:.1f} s"
            note(f"{PLATES} plates: {work}", f"{run.seconds:9.1f} s; {beside}")
