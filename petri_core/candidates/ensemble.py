"""Averages the night's candidates. It is the challenger only if validation ranks it first."""

from collections.abc import Sequence

import numpy as np

from petri_core.candidates.job import Job, by_photo
from petri_core.models.bundle import Bundle, Manifest
from petri_core.promotion.metrics import Floats
from petri_core.scoring.classifier import FLOOR, softmax


def fit_ensemble(job: Job) -> Bundle:
    """Starts from the best candidate, adds the best partner, then more for as long as they help."""
    manifests = {version: source.manifest for version, source in job.sources.items()}

    def mean(versions: Sequence[str], part: str) -> Floats:
        examples = getattr(job, part)
        rows = [[getattr(manifests[v], part)[e.sha256] for e in examples] for v in versions]
        average: Floats = np.mean(rows, axis=0)
        return average.reshape(len(examples), len(job.classes))

    def merit(versions: Sequence[str]) -> float:
        return job.validation_f1(mean(versions, "validation")) or 0

    used: list[str] = []
    while others := [version for version in manifests if version not in used]:
        larger = max(([*used, other] for other in others), key=merit)
        if len(used) >= 2 and merit(larger) <= merit(used):
            break
        used = larger
    readers = {name: job.sources[v].read for v in used for name in manifests[v].files}
    logs = np.log(mean(used, "validation") + FLOOR)
    temperature = job.temperature(job.validation, logs)
    validation = softmax(logs / temperature)
    manifest = Manifest(
        task="classify",
        finder=job.finder.manifest.finder,
        classes=job.classes,
        members=[member for version in used for member in manifests[version].members],
        proof=by_photo(job.proof, softmax(np.log(mean(used, "proof") + FLOOR) / temperature)),
        temperature=temperature,
        trust=job.trust(job.validation, validation),
        validation=by_photo(job.validation, validation),
        training={"validation_score": job.validation_f1(validation), "used": used},
    )
    return Bundle(manifest, lambda name: readers[name](name))
