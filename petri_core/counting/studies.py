"""The paper's studies of MicrobiaNet (its sections 5.1, 5.3 and 5.4), on any set of segments."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from petri_core.counting.cardinality import CLASSES, as_examples, new_network
from petri_core.counting.cardinality_course import STUDIED, Cardinality, Recipe
from petri_core.counting.segments import SIDE, Segments
from petri_core.counting.study_rows import PARTS, Row, score
from petri_core.errors import PetriError
from petri_core.models.hardware import best_device
from petri_core.models.views import logits_of
from petri_core.training.loop import teach

log = logging.getLogger(__name__)

MERGED = (*CLASSES[:3], "more colonies")
_DEAL = (0, 1, 0, 2, 0)  # 6:2:2, as indices of PARTS

Rows = NDArray[np.intp]


def run_studies(
    segments: Segments, *, epochs: int | None = None, seeds: int = 5, recipe: Recipe = STUDIED
) -> list[Row]:
    """A row for each part of each run. It trains `2 * seeds + 1` networks."""
    if seeds < 1:
        raise PetriError(f"seeds is {seeds}. Set it to 1 or more.")
    if len(segments) < len(_DEAL) or len(np.unique(segments.classes)) < 2:
        raise PetriError(
            f"The studies need at least {len(_DEAL)} segments, with two or more different counts. "
            "Add more."
        )
    recipe = recipe if epochs is None else replace(recipe, epochs=epochs)
    runs, first = range(1, seeds + 1), split(segments, 1)

    rows = []
    for seed in runs:
        rows += _run("baseline", segments, split(segments, seed), replace(recipe, seed=seed))
    for seed in runs:
        parts = balanced(segments.classes, first[0], seed), *first[1:]
        rows += _run("balanced", segments, parts, replace(recipe, seed=seed))
    rows += _run("merged", segments, first, replace(recipe, seed=1), MERGED)
    return rows + [_converted(row) for row in rows[: len(PARTS)]]


def split(segments: Segments, seed: int) -> tuple[Rows, ...]:
    """The rows of each of `PARTS`, stratified. Plates stay whole where there are five or more."""
    groups = np.arange(len(segments))
    if segments.plates is not None and len(np.unique(segments.plates)) >= len(_DEAL):
        groups = np.unique(segments.plates, return_inverse=True)[1]
    tally = np.zeros((groups.max() + 1, len(CLASSES)), int)
    np.add.at(tally, (groups, segments.classes), 1)
    order = np.random.default_rng(seed).permutation(len(tally))
    order = order[np.argsort(tally.argmax(axis=1)[order], kind="stable")]
    part_of = np.resize(_DEAL, len(order))[np.argsort(order)][groups]
    return tuple(np.flatnonzero(part_of == part) for part in range(len(PARTS)))


def balanced(classes: NDArray[np.integer], rows: Rows, seed: int) -> Rows:
    """Of `rows`, as many of each class as the rarest among them has."""
    rng = np.random.default_rng(seed)
    present, sizes = np.unique(classes[rows], return_counts=True)
    return np.concatenate(
        [rng.choice(rows[classes[rows] == one], sizes.min(), replace=False) for one in present]
    )


def _run(
    study: str,
    segments: Segments,
    parts: Sequence[Rows],
    recipe: Recipe,
    names: Sequence[str] = CLASSES,
) -> list[Row]:
    log.info("The %s study, seed %d: training on %d segments.", study, recipe.seed, len(parts[0]))
    labels = np.minimum(segments.classes, len(names) - 1)
    examples = [as_examples(segments.images[rows], labels[rows]) for rows in parts]
    network = new_network(examples[0].images, len(names), recipe.seed)
    outcome = teach(Cardinality(network, recipe, *examples[:2]))
    rows = []
    for part, shown in zip(PARTS, examples, strict=True):
        answers = logits_of(network, shown.images, SIDE, best_device()).argmax(dim=1).numpy()
        confusion = np.zeros((len(names), len(names)), int)
        np.add.at(confusion, (shown.labels, answers), 1)
        rows.append(score(study, recipe.seed, part, len(outcome.history), names, confusion))
    return rows


def _converted(row: Row) -> Row:
    """The same answers, with three colonies and more taken as one class."""
    starts = np.arange(len(MERGED))
    confusion = np.add.reduceat(np.add.reduceat(row.confusion, starts, axis=0), starts, axis=1)
    return score("converted", row.seed, row.part, row.epochs, MERGED, confusion)
