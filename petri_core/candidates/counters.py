"""Fits the two colony counters on marked plates and segments."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial

from safetensors.torch import load
from torch import Tensor

from petri_core.candidates.job import Job
from petri_core.candidates.marked import marked_plates, segments_of
from petri_core.counting import starter
from petri_core.errors import PetriError
from petri_core.intake.colonies import SEGMENT
from petri_core.intake.snapshot import Example
from petri_core.intake.splits import TRAIN
from petri_core.models.bundle import Bundle, Counting, CountingKind, Manifest, file_name, with_files
from petri_core.models.choices import Cardinality, Density
from petri_core.models.weights import to_bytes
from petri_core.promotion.counts import count_plates, count_proof, mean_error
from petri_core.training.progress import Outcome

# Of segments that come without their plates, this share validates, as in the paper.
ONE_SEGMENT_IN = 5


def fit_density(job: Job, spec: Density) -> Bundle:
    from petri_core.counting.density_training import train_density

    plates = partial(marked_plates, job.photos, job.finder)
    if not (training := plates(job.training)):
        raise PetriError("It learns from boxes or points, and no training plate has any.")
    parent = _weights(job.parent)
    tensors, outcome = train_density(
        parent or load(starter.weights()),
        training,
        plates(job.validation),
        steps=spec.steps,
        continuing=parent is not None,
        seed=job.settings.seed,
        resume=job.resume,
        on_checkpoint=job.on_checkpoint,
    )
    return _bundle(job, "density", tensors, outcome)


def fit_cardinality(job: Job, spec: Cardinality) -> Bundle:
    from petri_core.counting.cardinality import train_cardinality

    training, validation = split_segments(job.examples)
    segments = partial(segments_of, job.photos, job.finder)
    if not (taught := segments(training)):
        raise PetriError("It learns from segments, and none was found on the training plates.")
    tensors, outcome = train_cardinality(
        taught,
        segments(validation),
        epochs=spec.epochs,
        seed=job.settings.seed,
        parent=_weights(job.parent),
        resume=job.resume,
        on_checkpoint=job.on_checkpoint,
    )
    return _bundle(job, "microbianet", tensors, outcome)


def split_segments(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Plates keep their split. A loose segment's follows from its hash, so it never changes."""
    training: list[Example] = []
    validation: list[Example] = []
    for example in examples:
        validates = example.split != TRAIN
        if example.label == SEGMENT:
            validates = int(example.sha256[:8], 16) % ONE_SEGMENT_IN == 0
        (validation if validates else training).append(example)
    return training, validation


def _weights(bundle: Bundle | None) -> dict[str, Tensor] | None:
    stored = bundle and bundle.manifest.counter
    return load(bundle.read(stored.weights)) if bundle and stored else None


def _bundle(
    job: Job, kind: CountingKind, tensors: Mapping[str, Tensor], outcome: Outcome
) -> Bundle:
    weights = to_bytes(dict(tensors))
    counter = Counting(kind=kind, weights=file_name("counter", weights))
    manifest = Manifest(task="count", finder=job.finder.manifest.finder, counter=counter, proof={})
    read = with_files({counter.weights: weights}, job.finder.read)
    validation = [example for example in job.validation if example.label != SEGMENT]
    # Segments alone can train a MicrobiaNet, and then they have to do as its proof.
    proof = (validation or job.examples)[: len(job.proof)]
    hashes = list(dict.fromkeys(example.sha256 for example in (*validation, *proof)))
    counts = dict(
        zip(hashes, count_plates(job.photos, Bundle(manifest, read), hashes), strict=True)
    )
    answers = [counts[example.sha256].colonies for example in validation]
    score = mean_error(validation, answers) if validation else None
    manifest = replace(
        manifest,
        proof={example.sha256: count_proof(counts[example.sha256]) for example in proof},
        training={"validation_score": score, **asdict(outcome)},
    )
    return Bundle(manifest, read)
