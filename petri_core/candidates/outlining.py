"""Fits the dish segmenter on outlined photos."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from safetensors.torch import load

from petri_core.candidates.job import Job, weights_of
from petri_core.intake.decode import decode
from petri_core.intake.snapshot import Example
from petri_core.models.bundle import Bundle, Finder, Manifest, file_name
from petri_core.models.choices import SEGMENTER, Segmenter
from petri_core.models.weights import to_bytes
from petri_core.prepare import segmenter
from petri_core.prepare.dish import Dish
from petri_core.prepare.photo import FINDING_SIDE
from petri_core.promotion.outlines import corners, outline_scores, true_dish
from petri_core.synthetic.outlined import draw_outlined

DRAWN_PLATES = 2000
# How many photos a run is shown in all. From random weights, 16,000 are about the fewest that do.
PHOTOS_AFRESH, PHOTOS_TUNING = 24_000, 8_000
FEWEST_EPOCHS, MOST_EPOCHS = 3, 200


def fit_segmenter(job: Job, spec: Segmenter) -> Bundle:
    def outlined(examples: Sequence[Example]) -> Iterator[tuple[NDArray[np.uint8], Dish | None]]:
        for example in examples:
            yield decode(job.photos.original(example.sha256), FINDING_SIDE).rgb, true_dish(example)

    parent = job.parent and job.parent.manifest.finder.weights
    afresh = spec.start == "yaml" and not parent
    drawn = (
        DRAWN_PLATES * (spec.start == "yaml") if spec.drawn_plates is None else spec.drawn_plates
    )
    epochs = math.ceil((PHOTOS_AFRESH if afresh else PHOTOS_TUNING) / (len(job.training) + drawn))
    tensors = segmenter.train_segmenter(
        chain(outlined(job.training), draw_outlined(drawn, job.settings.seed)),
        outlined(job.validation),
        epochs=spec.epochs or min(max(epochs, FEWEST_EPOCHS), MOST_EPOCHS),
        size=spec.size,
        seed=job.settings.seed,
        start=spec.start,
        weights_folder=job.settings.weights_folder,
        parent=load(job.parent.read(parent)) if job.parent and parent else None,
        resume=job.resume,
        on_checkpoint=job.on_checkpoint,
    )
    weights = to_bytes(tensors)
    name = file_name("finder", weights)
    find_dish = segmenter.Segmenter(tensors, spec.size).find_dish
    proof = [corners(find_dish(rgb)) for rgb, _ in outlined(job.proof)]
    overlaps = outline_scores(
        [find_dish(rgb) for rgb, _ in outlined(job.validation)], job.validation
    )
    score = float(np.average(overlaps, weights=weights_of(job.validation))) if overlaps else None
    digest = name.removeprefix("finder-")[:12]
    manifest = Manifest(
        task="dish",
        finder=Finder(version=f"{SEGMENTER}-{digest}", weights=name, size=spec.size),
        proof={example.sha256: box for example, box in zip(job.proof, proof, strict=True)},
        training={"validation_score": score},
    )
    return Bundle(manifest, {name: weights}.__getitem__)
