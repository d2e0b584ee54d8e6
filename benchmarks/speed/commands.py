"""The quick commands, beside importing torch."""

import subprocess
import sys
from argparse import Namespace

from benchmarks.speed.clock import petri, timed, within
from benchmarks.speed.labs import drawn, lab_of, upload


def measure(options: Namespace) -> None:
    torch = timed(lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True), 7)
    within("petri --help", timed(lambda: petri("--help"), 7), torch, 0.5)
    for set_up in options.set_up:
        with lab_of(set_up) as lab:
            upload(lab, "labelled", drawn(60, 4, 1))
            petri("retrain")
            within(f"petri status, {set_up}", timed(lambda: petri("status"), 7), torch, 0.5)
