"""Nights of 12 MP photos."""

from argparse import Namespace

from benchmarks.speed.labs import LARGE, lab_of
from benchmarks.speed.nights import nights, shown

PLATES = 470


def measure(options: Namespace) -> None:
    for set_up in options.set_up:
        with lab_of(set_up) as lab:
            shown(f"{PLATES} plates, {set_up}", nights(lab, PLATES, LARGE))
