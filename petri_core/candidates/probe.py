"""Fits a probe: a linear head on a frozen backbone's cached features."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save

from petri_core.candidates.job import Fitted, Job, hashes_of, plates_of, recipe_of
from petri_core.checks.labels import suspects
from petri_core.models.blueprint import Blueprint
from petri_core.models.bundle import Bundle, Encoding, file_name
from petri_core.models.choices import Probe
from petri_core.models.familiarity import fit_reference
from petri_core.models.frozen import frozen_encoder
from petri_core.models.heads import linear_scores
from petri_core.models.pretrained import Pretrained
from petri_core.models.weights import to_bytes
from petri_core.scoring.classifier import Extractor
from petri_core.training.linear import fit_linear


def fit_probe(job: Job, spec: Probe) -> Bundle:
    """Validation plates train too: it is tuned and calibrated on plates left out in turn."""
    settings = job.settings
    encoder, name, weights = _backbone(
        spec.blueprint, spec.pretrained, settings.weights_folder, settings.seed
    )
    encoding = Encoding(
        recipe=recipe_of(spec, job.finder),
        blueprint=spec.blueprint,
        frozen=True,
        views=spec.views,
        weights=name,
    )
    extractor = Extractor(encoding, job.finder.read, encoder)
    features = job.photos.features(hashes_of(job.examples), extractor)
    labels, plates, widths = job.labels(job.examples), plates_of(job.examples), encoder.trunk.widths
    head = fit_linear(features[:, 0], widths, labels, plates, len(job.classes))
    tensors = {"weight": np.ascontiguousarray(head.weight), "bias": head.bias}
    fitted = Fitted(
        encoding=encoding,
        encoder_file=weights,
        head="linear",
        head_file=save(tensors),
        # The texture groups alone: layout varies too much among a lab's own plates.
        reference=fit_reference(features[..., : sum(widths[:2])], labels, plates, None),
        unseen=job.examples,
        unseen_scores=head.left_out,
        proof_scores=linear_scores(tensors, features[: len(job.proof)]),
    )
    _, left_out = job.calibrated(fitted)
    doubted = [
        (job.examples[row].sha256, job.classes[left_out[row].argmax()], float(left_out[row].max()))
        for row in suspects(left_out, labels)
    ]
    return job.bundle(fitted, suspects=doubted)


@lru_cache(maxsize=1)  # cross-validation asks for it once a fold
def _backbone(
    blueprint: Blueprint, pretrained: bool, folder: Path | None, seed: int
) -> tuple[Any, str, bytes]:
    torch.manual_seed(seed)
    encoder = frozen_encoder(blueprint, Pretrained(folder) if pretrained else None)
    encoder(torch.zeros(1, 3, blueprint.size, blueprint.size))  # shows the widths of its groups
    weights = to_bytes(encoder.state_dict())
    return encoder, file_name("encoder", weights), weights
