"""Fits the paper's scaler and balanced RBF-SVM on a fine-tuned backbone's features."""

from dataclasses import replace
from itertools import product

from safetensors.numpy import save

from petri_core.candidates.job import Fitted, Job, hashes_of, plates_of, weights_of
from petri_core.models.bundle import Bundle
from petri_core.models.familiarity import fit_reference
from petri_core.models.heads import svm_scores
from petri_core.scoring.classifier import Extractor
from petri_core.training.svm import svm_tensors

# The paper's grid. A tie goes to the earlier, so scikit-learn's defaults come first.
COSTS = (1, 5, 0.5, 10, 0.1)
GAMMAS: tuple[float | str, ...] = ("scale", 5e-4, 1e-3)


def fit_svm(job: Job) -> Bundle:
    """C and γ are chosen on validation plates. Folds of the backbone's own would flatter them."""
    (base,) = job.sources.values()
    encoding = replace(base.manifest.members[0].encoding, views=1)
    extractor = Extractor(encoding, base.read)
    training, validation, proof = (
        job.photos.compute(hashes_of(part), extractor)
        for part in (job.training, job.validation, job.proof)
    )
    labels, weights = job.labels(job.training), weights_of(job.training)
    fits = (
        (cost, gamma, svm_tensors(training, labels, weights, cost, gamma))
        for cost, gamma in product(COSTS, GAMMAS)
    )
    cost, gamma, tensors = max(
        fits, key=lambda fit: job.validation_f1(svm_scores(fit[2], validation)) or 0
    )
    fitted = Fitted(
        encoding=encoding,
        encoder_file=base.read(encoding.weights),
        head="svm",
        head_file=save(tensors),
        reference=fit_reference(training, labels, plates_of(job.training), validation),
        unseen=job.validation,
        unseen_scores=svm_scores(tensors, validation),
        proof_scores=svm_scores(tensors, proof),
    )
    return job.bundle(
        fitted,
        C=cost,
        gamma=gamma,
        support_vectors=len(tensors["vectors"]),
        used=list(job.sources),
    )
