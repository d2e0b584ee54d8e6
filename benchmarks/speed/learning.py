"""Continuing a model beside training it afresh, and scoring beside float32 with 8 views."""

import os
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.speed.clock import faster, note, petri, timed
from benchmarks.speed.labs import drawn, lab_of, upload
from petri_core.lab import Lab
from petri_core.models import hardware
from petri_core.models.bundle import Bundle
from petri_core.prepare.photo import Preparer
from petri_core.progress import in_threads
from petri_core.promotion.metrics import macro_f1
from petri_core.promotion.registry import find_model
from petri_core.promotion.store import load_bundle
from petri_core.scoring.answers import likeliest
from petri_core.scoring.classifier import Classifier

# Small enough for a processor. BENCH_MODEL names a built-in one instead, for a card.
SMALL = "[model.small]\nbackbone = 'resnet18.a1_in1k'\nsize = 128"
MODEL = os.environ.get("BENCH_MODEL", "small")
PLATES, CLASSES, TESTED = 600, 8, 60


def stored(lab: Lab, version: str) -> Bundle:
    return load_bundle(lab, find_model(lab, version))


def even_plates(classes: int, each: int) -> dict[str, Path]:
    """Unseen ones. A lab's held-out fifth has too few of the rare classes to show one point."""
    photos = drawn(2 * classes, classes, 100)
    for seed in range(101, 100 + each // 2):
        photos |= drawn(2 * classes, classes, seed)
    return photos


def tested(bundle: Bundle, photos: Mapping[str, Path]) -> tuple[float, float]:
    """Macro F1, and the seconds from prepared images to answers."""
    classifier, preparer = Classifier(bundle), Preparer(bundle.manifest.finder, bundle.read)
    prepare = partial(preparer.prepare, recipe=classifier.recipes[0])
    images = np.stack(in_threads(lambda path: prepare(path.read_bytes()).image, photos.values()))
    opinions = classifier.opinions(lambda extractor: extractor(images[:8]))  # loads the weights

    def score() -> None:
        opinions[:] = classifier.opinions(lambda extractor: extractor.sparingly(images))

    seconds = timed(score)
    said = [likeliest(opinion.probabilities) for opinion in opinions]
    return macro_f1([name.split("/")[0] for name in photos], said, np.ones(len(said))), seconds


def scoring(name: str, bundle: Bundle, photos: Mapping[str, Path]) -> None:
    (member,) = bundle.manifest.members
    plain = replace(member, sure_lead=None, encoding=replace(member.encoding, views=8))
    f1, seconds = tested(bundle, photos)
    with patch.object(hardware, "has_bfloat16", return_value=False):
        plain_f1, plain_seconds = tested(
            Bundle(replace(bundle.manifest, members=[plain]), bundle.read), photos
        )
    faster(f"scoring with {name}", seconds, plain_seconds, 3)
    note("  macro F1", f"{f1:.3f} beside {plain_f1:.3f}{'  MISSED' * (f1 < plain_f1 - 0.005)}")


def measure(options: Namespace) -> None:
    unseen, photos = even_plates(CLASSES, TESTED), drawn(PLATES, CLASSES, 1)
    last_class = list(photos)[-1].split("/")[0]
    old = {name: path for name, path in photos.items() if not name.startswith(f"{last_class}/")}
    later = list(old)[:: len(old) // (PLATES // 20 - (len(photos) - len(old)))]
    with lab_of("embedded", SMALL) as lab:
        upload(lab, "labelled", {name: old[name] for name in old.keys() - later})
        petri("retrain", "--model", MODEL)
        upload(lab, "labelled", {name: photos[name] for name in [*later, *photos.keys() - old]})
        petri("retrain", "--model", MODEL)
        petri("retrain", "--model", MODEL, "--from-scratch")
        petri("retrain", "--model", "dinov2-probe")
        continued, afresh = stored(lab, f"{MODEL}-v2"), stored(lab, f"{MODEL}-v3")
        steps = (bundle.manifest.training["steps"] for bundle in (continued, afresh))
        faster("5% new plates and a new class", *steps, 5, "steps")
        f1, fresh_f1 = (tested(bundle, unseen)[0] for bundle in (continued, afresh))
        note("  macro F1", f"{f1:.3f} beside {fresh_f1:.3f}{'  MISSED' * (f1 < fresh_f1 - 0.01)}")
        scoring(MODEL, afresh, unseen)
        scoring("dinov2-probe", stored(lab, "dinov2-probe-v4"), dict(list(unseen.items())[:240]))
