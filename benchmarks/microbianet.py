"""Measures MicrobiaNet: the paper's studies on drawn clusters, and counts on marked plates.

    python -m benchmarks.microbianet studies [--segments N] [--epochs N] [--recipe NAME]
    python -m benchmarks.microbianet plates FOLDER [--epochs N] [--recipe NAME]

FOLDER holds JPEG photos, each with its YOLO boxes in a .txt beside it; a photo without is an
uncountable plate. Run it from the repository's root. It needs no database and no network.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from petri_core.counting.cardinality import NIGHTLY, CardinalityCounter, count_of, train_cardinality
from petri_core.counting.cardinality_course import PAPER, STUDIED
from petri_core.counting.counts import count_error
from petri_core.counting.segments import MOST, Segments, find_segments, marks_on
from petri_core.counting.shot import Shot
from petri_core.counting.studies import run_studies
from petri_core.counting.study_rows import summarise
from petri_core.prepare.geometric import find_dish
from petri_core.synthetic.clusters import draw_clusters

RECIPES = {"paper": PAPER, "studied": STUDIED, "nightly": NIGHTLY}
FOLDS, VALIDATES_ONE_IN = 4, 6


def studies(arguments):
    segments = draw_clusters(arguments.segments, seed=0)
    recipe = RECIPES[arguments.recipe or "studied"]
    rows = run_studies(segments, epochs=arguments.epochs, seeds=arguments.seeds, recipe=recipe)
    print(f"{len(segments)} drawn clusters; epochs run: {[row.epochs for row in rows[:-3:3]]}")
    print(f"{'':22}precision  recall      F1       ±  accuracy  one off  the paper's F1")
    for part in ("training", "validation", "test"):
        for s in summarise(rows, part):
            figures = f"{s.precision:9.3f}{s.recall:8.3f}{s.f1:8.3f}{s.f1_deviation:8.3f}"
            paper = f"{s.paper_f1:16.2f}" if part == "validation" else ""
            print(
                f"{s.study:10}{part:12}{figures}{s.accuracy:10.3f}{s.neighbouring or 0:9.2f}{paper}"
            )
    print("F1 by class on split 1:", ", ".join(f"{c.name} {c.f1:.2f}" for c in rows[1].classes))


def read_plate(path):
    """The shot and its marks, which are None on an uncountable plate."""
    rgb, marks = np.asarray(Image.open(path).convert("RGB")), None
    if path.with_suffix(".txt").exists():
        _, x, y, width, height = np.loadtxt(path.with_suffix(".txt")).reshape(-1, 5).T
        radius = (width + height * rgb.shape[0] / rgb.shape[1]) / 4
        marks = np.column_stack([x, y, radius]).astype(np.float32)
    return Shot.of(rgb, find_dish(rgb)), marks


def plates(arguments):
    shots, marks = zip(*map(read_plate, sorted(arguments.folder.glob("*.jpg"))), strict=True)
    started = time.process_time()
    found = [find_segments(shot) for shot in shots]
    print(f"finding segments: {(time.process_time() - started) / len(shots):.2f} CPU s a plate")
    truths = [None if marked is None else len(marked) for marked in marks]
    labelled = {
        plate: Segments(found[plate].images, marks_on(found[plate], marked))
        for plate, marked in enumerate(marks)
        if marked is not None
    }
    held = np.concatenate([segments.colonies for segments in labelled.values()])
    print(f"{held.sum()} of {sum(filter(None, truths))} marks lie on {len(held)} segments")
    print(f"segments by class, outliers first: {np.bincount(held.clip(max=MOST)).tolist()}")
    print(f"error of one colony a segment: {error(truths, labelled, lambda p: len(found[p])):.2f}")
    best = error(truths, labelled, lambda plate: labelled[plate].colonies.sum())
    print(f"error if every segment were answered rightly: {best:.2f}")
    for seed in range(arguments.seeds):
        recipe = replace(RECIPES[arguments.recipe or "nightly"], seed=seed)
        report(truths, labelled, cross_count(found, labelled, recipe, arguments.epochs))


def cross_count(found, labelled, recipe, epochs):
    """Each plate's count by a network that saw none of its segments."""
    order, counts = np.random.default_rng(recipe.seed).permutation(len(found)), {}
    for fold in range(FOLDS):
        held_out = order[fold::FOLDS]
        rest = [plate for plate in order if plate in labelled and plate not in held_out]
        validation = rest[::VALIDATES_ONE_IN]
        parts = [plate for plate in rest if plate not in validation], validation
        parts = [Segments.of_plates([labelled[plate] for plate in part]) for part in parts]
        weights, _ = train_cardinality(*parts, epochs=epochs, seed=recipe.seed, recipe=recipe)
        counter = CardinalityCounter(weights)
        for plate in held_out:
            counts[plate] = count_of(found[plate], counter.probabilities(found[plate].images))
    return counts


def error(truths, among, answer):
    return np.mean([count_error(truths[plate], answer(plate)) for plate in among])


def report(truths, countable, counts):
    def of(among):
        return error(truths, among, lambda plate: counts[plate].colonies) if among else np.nan

    sure = [plate for plate in countable if not counts[plate].unsure]
    uncountable = [count.colonies for plate, count in counts.items() if plate not in countable]
    print(
        f"mean absolute error {of(countable):.2f} on {len(countable)} countable plates, and "
        f"{of(sure):.2f} on the {len(sure)} that are not unsure; "
        f"uncountable plates: {[answer or 'too_many' for answer in uncountable]}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(required=True)
    for measure, seeds in ((studies, 5), (plates, 1)):
        command = commands.add_parser(measure.__name__)
        command.set_defaults(measure=measure)
        command.add_argument("--epochs", type=int, help="the most to run")
        command.add_argument("--seeds", type=int, default=seeds)
        command.add_argument("--recipe", choices=RECIPES)
        if measure is studies:
            command.add_argument("--segments", type=int, default=28418)
        else:
            command.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    arguments.measure(arguments)


if __name__ == "__main__":
    main()
