"""Repeated cross-validation by plate: a steadier figure than a small held-out set can give."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from petri_core.candidates.fit import fit
from petri_core.candidates.job import Job
from petri_core.candidates.lineup import builds_on, specs, waves
from petri_core.errors import PetriError, UnavailableError
from petri_core.intake.classes import ClassNames
from petri_core.intake.colonies import SEGMENT
from petri_core.intake.snapshot import Example, current_examples
from petri_core.intake.splits import TRAIN, VALIDATION
from petri_core.lab import Lab
from petri_core.models.bundle import Bundle
from petri_core.models.choices import Probe
from petri_core.promotion.evaluation import answers_for, task_score
from petri_core.promotion.registry import dish_finder
from petri_core.scoring.features import StoredPhotos
from petri_core.tasks import Task

log = logging.getLogger(__name__)

# Validation is a tenth of all plates where training is seven tenths.
INNER_FOLDS = 8
PROBE_REPEATS, TRAINED_REPEATS = 8, 2


@dataclass(frozen=True)
class Result:
    model: str
    mean: float | None
    std: float | None
    """Between repeats, each of which scores every plate once."""
    seconds_a_fit: float | None = None
    problem: str | None = None


def crossval(
    lab: Lab, task: Task, names: Sequence[str], *, folds: int, repeats: int | None
) -> list[Result]:
    known = specs(lab.settings, task)
    with lab.db.reading() as session:
        examples, class_names = current_examples(session, task), ClassNames(session)
    _check_enough(task, examples, folds)
    finder = dish_finder(lab)
    # Only frozen features outlive a fold, so only they are cached.
    photos = StoredPhotos(lab, finder.read, cache_trained=False)
    quick = all(isinstance(known[name], Probe) for name in names)
    repeats = repeats or (PROBE_REPEATS if quick else TRAINED_REPEATS)
    scores, seconds = defaultdict(list), defaultdict(list)
    problems: dict[str, str] = {}
    for repeat in range(repeats):
        random = np.random.default_rng([lab.settings.seed, repeat])
        fold_of = deal([e for e in examples if e.split != TRAIN], folds, random)
        asked: list[Example] = []
        answers: dict[str, list[Any]] = defaultdict(list)
        for fold in range(folds):
            log.log(
                logging.DEBUG if quick else logging.INFO, f"Repeat {repeat + 1}, fold {fold + 1}"
            )
            outside = [e for e in examples if fold_of.get(e.plate) == fold]
            inside = _with_validation([e for e in examples if fold_of.get(e.plate) != fold], random)
            job = Job(settings=lab.settings, photos=photos, finder=finder, examples=inside)
            asked += outside
            fitted: dict[str, Bundle] = {}
            for name in (name for wave in waves(lab.settings, task, names) for name in wave):
                wanted = builds_on(known[name], names)
                if failed := [other for other in (name, *wanted) if other in problems]:
                    problems[name] = problems[failed[0]]
                    continue
                started = time.monotonic()
                try:
                    fitted[name] = fit(
                        replace(job, sources={n: fitted[n] for n in wanted}), known[name]
                    )
                except UnavailableError:
                    raise
                except PetriError as error:
                    problems[name] = str(error)
                    continue
                seconds[name].append(time.monotonic() - started)
                if name in names:
                    answers[name] += answers_for(photos, fitted[name], outside, class_names)[0]
        for name in set(names) - set(problems):
            scores[name].append(task_score(task, asked, answers[name]))
    return [
        Result(name, None, None, problem=problems[name])
        if name in problems
        else Result(
            name,
            float(np.mean(scores[name])),
            float(np.std(scores[name])),
            float(np.median(seconds[name])),
        )
        for name in names
    ]


def deal(examples: Sequence[Example], folds: int, random: np.random.Generator) -> dict[str, int]:
    """A fold for each plate, dealt like cards so that each class is spread evenly."""
    sizes = Counter(example.label for example in examples)
    commonest_first = sorted(examples, key=lambda example: -sizes[example.label])
    rarest = {example.plate: example.label for example in commonest_first}
    plates = sorted(random.permutation(sorted(rarest)).tolist(), key=rarest.__getitem__)
    start = int(random.integers(folds))
    return {plate: (start + place) % folds for place, plate in enumerate(plates)}


def _with_validation(examples: Sequence[Example], random: np.random.Generator) -> list[Example]:
    fold_of = deal(examples, INNER_FOLDS, random)
    trainable = {example.label for example in examples if fold_of[example.plate]}
    needed = {example.plate for example in examples if example.label not in trainable}
    needed |= {example.plate for example in examples if example.label == SEGMENT}
    return [
        replace(e, split=TRAIN if fold_of[e.plate] or e.plate in needed else VALIDATION)
        for e in examples
    ]


def _check_enough(task: Task, examples: Sequence[Example], folds: int) -> None:
    testable = {(example.label, example.plate) for example in examples if example.split != TRAIN}
    plates = len({plate for _, plate in testable})
    if plates < folds:
        raise PetriError(f"{folds} folds need {folds} labelled plates, and there are {plates}.")
    sizes = Counter(label for label, _ in testable)
    if task == "classify" and sum(size >= 2 for size in sizes.values()) < 2:
        raise PetriError("Cross-validation needs at least 2 classes with 2 plates each.")
