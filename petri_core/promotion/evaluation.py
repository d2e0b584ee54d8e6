"""A stored model on tonight's held-out plates."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sqlalchemy import delete, select, update

from petri_core.candidates.job import hashes_of, weights_of
from petri_core.errors import PetriError, UnavailableError
from petri_core.fingerprint import fingerprint
from petri_core.intake.classes import ClassNames
from petri_core.intake.snapshot import Example, Snapshot, digest, load_snapshot
from petri_core.intake.splits import HELD_OUT, TRAIN, VALIDATION
from petri_core.lab import Lab
from petri_core.models.bundle import Bundle
from petri_core.promotion.counts import count_plates, count_proof, mean_error
from petri_core.promotion.metrics import macro_f1
from petri_core.promotion.outlines import corners, find_dishes, outline_scores
from petri_core.promotion.store import load_bundle, load_whole_bundle
from petri_core.scoring.answers import answer
from petri_core.scoring.classifier import Classifier
from petri_core.scoring.features import StoredPhotos
from petri_core.scoring.trust import MOST_EVIDENCE
from petri_core.storage.tables import Evaluation, Model
from petri_core.tasks import METRICS

# Processors and cards round differently. Wrong weights or preparing move answers much further.
PROOF_TOLERANCE = 0.1


def evaluate(lab: Lab, model: Model, snapshot: Snapshot) -> Evaluation:
    """Stored, and computed only if the model's newest evaluation was on other plates or labels."""
    examples = snapshot.part(HELD_OUT)
    own = Evaluation.version == model.version
    with lab.db.reading() as session:
        newest = session.scalar(
            select(Evaluation).where(own).order_by(Evaluation.id.desc()).limit(1)
        )
        names = ClassNames(session)
    held_out = _case(model, examples, names)
    if newest and newest.held_out == held_out:
        return newest
    bundle = load_bundle(lab, model)
    answers, confidences = answers_for(StoredPhotos(lab, bundle.read), bundle, examples, names)
    evaluation = Evaluation(
        version=model.version,
        held_out=held_out,
        metric=METRICS[model.task].key,
        value=task_score(model.task, examples, answers),
        held_out_plates=len({example.plate for example in examples}),
        answers=answers,
        confidences=confidences,
    )
    with lab.db.writing() as session:
        session.execute(delete(Evaluation).where(own, Evaluation.held_out == held_out))
        session.add(evaluation)
    return evaluation


def gather_evidence(lab: Lab, model: Model, snapshot: Snapshot) -> None:
    """Tries a champion on the plates labelled since it was trained.

    On an easy task every challenger ties, and the first champion would never earn any trust.
    """
    try:
        fitted = load_snapshot(lab, model.snapshot or "").part(TRAIN, VALIDATION)
    except UnavailableError:
        raise
    except PetriError:
        return
    photos = {example.sha256 for example in fitted}
    seen = {example.plate for example in snapshot.examples if example.sha256 in photos}
    seen |= {example.plate for example in fitted}
    later = [e for e in snapshot.part(TRAIN, VALIDATION) if e.plate not in seen][:MOST_EVIDENCE]
    with lab.db.reading() as session:
        names = ClassNames(session)
    if (case := _case(model, later, names)) == model.evidence_of or not (later or model.evidence):
        return
    model.evidence, model.evidence_of = [], case
    if later:
        bundle = load_bundle(lab, model)
        said, confidences = answers_for(StoredPhotos(lab, bundle.read), bundle, later, names)
        right = [label == example.label for label, example in zip(said, later, strict=True)]
        model.evidence = np.column_stack([confidences, right, weights_of(later)]).tolist()
    with lab.db.writing() as session:
        own = update(Model).where(Model.version == model.version)
        session.execute(own.values(evidence=model.evidence, evidence_of=case))


def _case(model: Model, examples: Sequence[Example], names: ClassNames) -> str:
    """Merging classes changes a model's answers, even where it changes none of these labels."""
    return fingerprint(digest(examples), [names.name(name) for name in model.classes])


def answers_for(
    photos: StoredPhotos, bundle: Bundle, examples: Sequence[Example], names: ClassNames
) -> tuple[list[Any], list[float]]:
    """Each photo's label, IoU or count, and its confidence (0 if it is odd or doubtful)."""
    hashes = hashes_of(examples)
    if bundle.manifest.task == "dish":
        return outline_scores(find_dishes(photos, bundle, hashes), examples), []
    if bundle.manifest.task == "count":
        counts = count_plates(photos, bundle, hashes)
        return [count.colonies for count in counts], [float(not count.unsure) for count in counts]
    opinions = Classifier(bundle).opinions(partial(photos.features, hashes))
    given = [answer(opinion, names, [], 0) for opinion in opinions]
    doubted = [opinion.fits_no_class or opinion.novelty > 1 for opinion in opinions]
    confidences = [0 if doubt else a.confidence for a, doubt in zip(given, doubted, strict=True)]
    return [a.label for a in given], confidences


def task_score(task: str, examples: Sequence[Example], answers: Sequence[Any]) -> float:
    if task == "dish":
        return float(np.average(answers, weights=weights_of(examples)))
    if task == "count":
        return mean_error(examples, answers)
    return macro_f1([example.label for example in examples], answers, weights_of(examples))


def reproduces(lab: Lab, model: Model) -> bool:
    """Whether the bundle in the bucket gives what the model gave. No cached feature is used."""
    bundle = load_whole_bundle(lab, model)
    photos, proof = StoredPhotos(lab, bundle.read), bundle.manifest.proof
    again: Any
    if model.task == "dish":
        again = [corners(dish) for dish in find_dishes(photos, bundle, list(proof))]
    elif model.task == "count":
        again = [count_proof(count) for count in count_plates(photos, bundle, list(proof))]
    else:
        opinions = Classifier(bundle).opinions(partial(photos.compute, list(proof)))
        again = [list(opinion.probabilities.values()) for opinion in opinions]
    return bool(np.allclose(again, list(proof.values()), rtol=0, atol=PROOF_TOLERANCE))
