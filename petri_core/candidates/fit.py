"""Fits any kind of model. Each kind's libraries are imported only when it is asked for."""

from petri_core.candidates.job import Job
from petri_core.models.bundle import Bundle
from petri_core.models.choices import (
    Cardinality,
    Density,
    Ensemble,
    Probe,
    Segmenter,
    Spec,
    Svm,
    Trained,
)


def fit(job: Job, spec: Spec) -> Bundle:
    match spec:
        case Probe():
            from petri_core.candidates.probe import fit_probe

            return fit_probe(job, spec)
        case Trained():
            from petri_core.candidates.finetune import fit_network

            return fit_network(job, spec)
        case Svm():
            from petri_core.candidates.svm import fit_svm

            return fit_svm(job)
        case Ensemble():
            from petri_core.candidates.ensemble import fit_ensemble

            return fit_ensemble(job)
        case Segmenter():
            from petri_core.candidates.outlining import fit_segmenter

            return fit_segmenter(job, spec)
        case Density():
            from petri_core.candidates.counters import fit_density

            return fit_density(job, spec)
        case Cardinality():
            from petri_core.candidates.counters import fit_cardinality

            return fit_cardinality(job, spec)
