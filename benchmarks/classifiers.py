"""Macro F1 and training time of the classifiers, in a temporary home.

    python -m benchmarks.classifiers doses --plates FOLDER [--model NAME]...
    python -m benchmarks.classifiers drawn [--model NAME]...

`doses` is `petri crossval` on the Proteus swarms labelled by copper dose. `drawn` is one night on
drawn plates of 16 classes, scored on its held-out plates. PETRI_* variables apply as usual.
"""

import argparse
import os
import shutil
from pathlib import Path

from benchmarks.scratch import save, scratch_lab
from petri_core.candidates.candidate import train_candidate
from petri_core.candidates.crossval import crossval
from petri_core.candidates.lineup import choose, waves
from petri_core.candidates.orders import Candidate, order_wave
from petri_core.candidates.preparing import prepare
from petri_core.intake.catalogue import take_in
from petri_core.intake.snapshot import freeze
from petri_core.lab import Lab
from petri_core.promotion.evaluation import evaluate
from petri_core.synthetic.plates import draw_plates


def doses(lab: Lab, folder: Path, names: list[str], options: argparse.Namespace) -> None:
    ignore = shutil.ignore_patterns("*.csv")
    source = options.plates / "proteus-swarm-strains"
    shutil.copytree(source, folder / "proteus", ignore=ignore, copy_function=shutil.copyfile)
    shutil.copyfile(options.plates / "proteus-doses.csv", folder / "doses.csv")
    take_in(lab)
    for result in crossval(lab, "classify", names, folds=4, repeats=options.repeats):
        figures = result.problem or (
            f"macro F1 {result.mean:.3f} ± {result.std:.3f}, {result.seconds_a_fit:.1f} s a fit"
        )
        print(f"doses  {result.model:20} {figures}", flush=True)


def drawn(lab: Lab, folder: Path, names: list[str], options: argparse.Namespace) -> None:
    for number, plate in enumerate(draw_plates(options.count, 16, seed=2027)):
        save(plate.rgb, folder / plate.label / f"{number}.jpg")
    take_in(lab)
    prepare(lab, names)
    snapshot = freeze(lab, "classify")
    candidates: list[Candidate] = []
    for wave in waves(lab.settings, "classify", names):
        orders, _ = order_wave(lab, snapshot, wave, names, candidates, from_scratch=True)
        for order in orders:
            model = train_candidate(lab, order)
            candidates.append(Candidate(order.model, model))
            print(
                f"drawn  {order.model:20} macro F1 {evaluate(lab, model, snapshot).value:.3f} held "
                f"out, {model.validation_score:.3f} on validation, {model.seconds:.0f} s",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("set", choices=["doses", "drawn"])
    parser.add_argument("--plates", type=Path, default=os.environ.get("PETRI_REAL_PLATES"))
    parser.add_argument("--model", action="append", default=[])
    parser.add_argument("--repeats", type=int)
    parser.add_argument("--count", type=int, default=800, help="drawn plates")
    options = parser.parse_args()
    if options.set == "doses" and options.plates is None:
        parser.error("doses needs --plates")
    with scratch_lab() as (lab, bucket):
        names = choose(lab.settings, "classify", options.model, card=False)
        measure = doses if options.set == "doses" else drawn
        measure(lab, bucket / "labelled", names, options)


if __name__ == "__main__":
    main()
